//! REST types and their client.
