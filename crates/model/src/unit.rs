//! The units in which YARN writes amounts of custom resources.

/// How many base units one of YARN's units is. The empty text is the base unit itself.
pub fn unit_size(unit: &str) -> Option<u64> {
    let size = |base: u64, units: [&str; 6]| {
        units.iter().zip(0..).find(|(known, _)| **known == unit).map(|(_, power)| base.pow(power))
    };
    size(1000, ["", "k", "M", "G", "T", "P"]).or_else(|| size(1024, ["", "Ki", "Mi", "Gi", "Ti", "Pi"]))
}
