//! YARN and Slider in one binary.

fn main() {}
