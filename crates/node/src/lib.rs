//! The NodeManager daemon.
