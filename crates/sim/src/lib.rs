//! Drives the cluster core in simulated time, with faults.
