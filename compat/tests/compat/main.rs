//! Stock Hadoop and its workloads against the built binary.

mod administration;
mod distributed_shell;
mod flink;
mod harness;
mod listing;
mod mixed;
mod spark;
mod startup;
