//! Stock Hadoop and its workloads against the built binary.

mod harness;
