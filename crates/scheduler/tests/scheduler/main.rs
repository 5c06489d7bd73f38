//! The scheduler, driven through its public interface. Every step is followed by its audit of invariants.

#![cfg(test)]

mod admission;
mod asks;
mod churn;
mod constraints;
mod gangs;
mod harness;
mod limits;
mod placement;
mod preemption;
mod queues;
mod reference;
mod reservations;
