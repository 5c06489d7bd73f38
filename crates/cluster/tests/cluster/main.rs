//! The core, driven by hand. `sim` drives it at random.
#![cfg(test)]

mod attempts;
mod delegation;
mod durability;
mod masters;
mod nodes;
mod readers;
mod recovery;
mod rig;
mod services;
