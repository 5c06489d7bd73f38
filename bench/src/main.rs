//! Measures Heddle beside stock YARN.

fn main() {}
