//! The manager's deterministic core: applications, attempts, nodes and services.
