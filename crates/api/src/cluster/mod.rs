//! `/ws/v1/cluster`. Each `...Reply` is a whole body.

mod application;
mod attempt;
mod labels;
mod node;
mod queue;
mod submission;
mod summary;
mod token;

pub use application::*;
pub use attempt::*;
pub use labels::*;
pub use node::*;
pub use queue::*;
pub use submission::*;
pub use summary::*;
pub use token::*;
