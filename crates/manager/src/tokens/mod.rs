//! Delegation tokens: those that the manager issues, and those that applications bring.

mod issued;
mod lease;
mod renewer;

pub(crate) use renewer::Renewer;
