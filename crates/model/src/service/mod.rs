//! Long-running services.

mod extras;

pub use extras::*;
