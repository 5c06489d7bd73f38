//! Bringing a container's files to the node.

pub mod cache;
pub mod fetch;
#[cfg(test)]
mod tests;
pub mod unpack;
