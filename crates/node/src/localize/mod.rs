//! Bringing a container's files to the node.

pub mod cache;
mod entries;
pub mod fetch;
#[cfg(test)]
mod tests;
pub mod unpack;
