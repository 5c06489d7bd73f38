//! Stock Hadoop and its workloads against the built binary.

mod access;
mod administration;
mod bad_rpc;
mod descriptors;
mod distributed_shell;
mod failover;
mod faults;
mod flink;
mod harness;
mod installed;
mod kerberos;
mod launch;
mod listing;
mod manager;
mod mixed;
mod node;
mod on_hdfs;
mod services;
mod shares;
mod shuffle;
mod simulated;
mod spark;
mod startup;
mod tls;
mod up;
mod web;
