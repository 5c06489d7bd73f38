//! The ResourceManager daemon.
