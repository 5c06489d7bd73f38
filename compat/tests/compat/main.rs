//! Stock Hadoop and its workloads against the built binary.

mod administration;
mod distributed_shell;
mod harness;
mod listing;
mod spark;
mod startup;
