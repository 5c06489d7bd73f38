//! Runs stock Hadoop and its workloads against the Heddle binary.
