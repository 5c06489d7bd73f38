//! Long-running services: the Yarnfile, its checked form, launches, stored records and reports.
//!
//! A [`ServiceSpec`] is what a user wrote. [`Definition::check`] turns it into a [`Definition`] or names the wrong
//! field, and a [`Scope`] renders the launch of one instance from that.

mod command;
mod component;
mod definition;
mod extras;
mod fault;
mod files;
mod lenient;
mod options;
mod placement;
mod policy;
mod probe;
mod record;
mod render;
mod report;
mod run;
mod spec;
#[cfg(test)]
mod tests;
mod text;
mod variables;

pub use command::*;
pub use component::*;
pub use definition::*;
pub use extras::*;
pub use fault::*;
pub use files::*;
pub use placement::*;
pub use policy::*;
pub use probe::*;
pub use record::*;
pub use render::*;
pub use report::*;
pub use run::*;
pub use spec::*;
pub use text::*;
pub use variables::*;
