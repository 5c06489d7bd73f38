//! Fuzz targets. Each hands bytes to a parser of Heddle's, and what it accepts to the code that uses it.
//!
//! A panic, an overflow, a broken invariant, a hang or a runaway allocation is a finding.

mod calls;
mod configuration;
mod files;
mod frames;
mod logins;
mod specs;
mod world;

use std::path::PathBuf;
use std::sync::LazyLock;

pub struct Target {
    pub name: &'static str,
    /// True if the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Good inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    calls::TARGET,
    configuration::TARGET,
    files::INDEX,
    files::LOGS,
    frames::TARGET,
    logins::SASL,
    logins::TOKENS,
    specs::TARGET,
];

/// The one that `HEDDLE_FUZZ_TARGET` names.
pub fn chosen() -> &'static Target {
    static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
        let name = std::env::var("HEDDLE_FUZZ_TARGET").unwrap_or_default();
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("{name:?} is not one of {names:?}"))
    });
    &CHOSEN
}

impl Target {
    /// Into the folder `corpus`, in the working folder.
    pub fn write_seeds(&self) {
        for (number, seed) in (self.seeds)().iter().enumerate() {
            std::fs::write(PathBuf::from(format!("corpus/seed-{number}")), seed).expect("the corpus can be written");
        }
    }
}

/// Cuts an input into parts, each of which is a kind, two bytes of length and its content.
fn parts(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[kind, high, low], rest) = input.split_first_chunk()?;
        let content;
        (content, input) = rest.split_at(rest.len().min(u16::from_be_bytes([high, low]).into()));
        Some((kind, content))
    })
}

fn part(kind: u8, content: &[u8]) -> Vec<u8> {
    let length = u16::try_from(content.len()).expect("seeds are small");
    [&[kind][..], &length.to_be_bytes(), content].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_accepts_its_seeds_and_survives_damage_to_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for target in TARGETS {
            for (number, seed) in (target.seeds)().into_iter().enumerate() {
                assert!((target.run)(&seed), "seed {number} of {} is refused", target.name);
                for _ in 0..50 {
                    let mut damaged = seed.clone();
                    damaged[random.usize(..seed.len())] = random.u8(..);
                    (target.run)(&damaged);
                }
            }
        }
    }
}
