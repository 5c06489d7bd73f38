//! Ids, resources, states, settings and records shared by all of Heddle.
