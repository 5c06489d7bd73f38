//! The data structures that keep each decision logarithmic.

mod arena;
mod lookup;
mod ranking;
mod room;

pub(crate) use arena::{Arena, Key};
pub(crate) use lookup::Lookup;
pub(crate) use ranking::{Rank, Ranking, Rankings, Summary, descending};
pub(crate) use room::RoomIndex;
