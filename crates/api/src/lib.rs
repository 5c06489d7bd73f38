//! REST types and their client.
//!
//! [`cluster`] and [`node`] have the exact JSON shapes of YARN's `/ws/v1` APIs, quirks included, since scripts depend
//! on them. [`own`] has the endpoints that YARN lacks.

mod client;
pub mod cluster;
mod managers;
pub mod monitoring;
pub mod node;
pub mod openapi;
pub mod own;
pub mod service;
mod shapes;
pub mod words;

pub use client::{Client, ClientError, Method};
pub use heddle_model::escaped;
pub use shapes::{Entries, Entry, ResourceInfo, Versions, YARN_VERSION, calendar_time};
