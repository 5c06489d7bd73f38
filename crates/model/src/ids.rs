//! Identifiers, in the text forms that YARN's tools print and parse.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseIdError {
    text: String,
    expected: &'static str,
}

/// Gives a type with `Display` and `parse_text` its `FromStr`, `Debug` and serde forms, and its schema.
macro_rules! text_id {
    ($name:ident, $expected:literal) => {
        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                Self::parse_text(text).ok_or_else(|| ParseIdError { text: text.to_owned(), expected: $expected })
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::Object::builder()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($expected))
                    .into()
            }
        }

        impl utoipa::ToSchema for $name {}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// The `N` unsigned numbers of `1_2_3`.
fn numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    let mut parts = text.split('_');
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = parts.next().filter(|part| part.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    /// When the manager that minted the id started, in milliseconds.
    pub cluster_timestamp: u64,
    pub sequence: u32,
}

impl ApplicationId {
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { application: self, number }
    }

    /// The path beneath which the manager's proxy serves the application's own pages.
    pub fn proxy_path(self) -> String {
        format!("/proxy/{self}")
    }

    fn from_numbers(cluster_timestamp: u64, sequence: u64) -> Option<Self> {
        Some(Self { cluster_timestamp, sequence: sequence.try_into().ok()? })
    }

    fn parse_text(text: &str) -> Option<Self> {
        let [timestamp, sequence] = numbers(text.strip_prefix("application_")?)?;
        Self::from_numbers(timestamp, sequence)
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.sequence)
    }
}

text_id!(ApplicationId, "an application id, such as application_1700000000000_0001");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub application: ApplicationId,
    /// Counts from 1.
    pub number: u32,
}

impl AttemptId {
    fn from_numbers(cluster_timestamp: u64, sequence: u64, number: u64) -> Option<Self> {
        Some(ApplicationId::from_numbers(cluster_timestamp, sequence)?.attempt(number.try_into().ok()?))
    }

    fn parse_text(text: &str) -> Option<Self> {
        let [timestamp, sequence, number] = numbers(text.strip_prefix("appattempt_")?)?;
        Self::from_numbers(timestamp, sequence, number)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId { cluster_timestamp, sequence } = self.application;
        write!(f, "appattempt_{cluster_timestamp}_{sequence:04}_{:06}", self.number)
    }
}

text_id!(AttemptId, "an attempt id, such as appattempt_1700000000000_0001_000001");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// The manager's epoch above 40 bits of sequence, as on the wire.
    pub serial: u64,
}

impl ContainerId {
    const SEQUENCE_BITS: u32 = 40;

    /// `epoch` counts the manager's restarts, so that no id is minted twice. `sequence` counts from 1.
    pub fn new(attempt: AttemptId, epoch: u32, sequence: u64) -> Self {
        Self { attempt, serial: u64::from(epoch) << Self::SEQUENCE_BITS | sequence }
    }

    pub fn application(self) -> ApplicationId {
        self.attempt.application
    }

    pub fn epoch(self) -> u32 {
        (self.serial >> Self::SEQUENCE_BITS) as u32
    }

    pub fn sequence(self) -> u64 {
        self.serial & ((1 << Self::SEQUENCE_BITS) - 1)
    }

    fn parse_text(text: &str) -> Option<Self> {
        let text = text.strip_prefix("container_")?;
        let [epoch, timestamp, application, attempt, sequence] = match text.strip_prefix('e') {
            Some(text) => numbers(text)?,
            None => numbers(text).map(|[a, b, c, d]| [0, a, b, c, d])?,
        };
        let fits = epoch >> (64 - Self::SEQUENCE_BITS) == 0 && sequence >> Self::SEQUENCE_BITS == 0;
        let attempt = AttemptId::from_numbers(timestamp, application, attempt)?;
        fits.then(|| Self::new(attempt, epoch as u32, sequence))
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        let ApplicationId { cluster_timestamp, sequence } = self.application();
        write!(f, "{cluster_timestamp}_{sequence:04}_{:02}_{:06}", self.attempt.number, self.sequence())
    }
}

text_id!(ContainerId, "a container id, such as container_1700000000000_0001_01_000001");

/// A node's container-management address, which is also its name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Arc<str>,
    pub port: u16,
}

impl NodeId {
    pub fn new(host: impl Into<Arc<str>>, port: u16) -> Self {
        Self { host: host.into(), port }
    }

    fn parse_text(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
        Some(Self::new(host, port.parse().ok()?))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

text_id!(NodeId, "a node id, such as worker1:45454");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ids_print_as_yarn_prints_them() {
        let attempt = ApplicationId { cluster_timestamp: 1700000000000, sequence: 7 }.attempt(1);
        assert_eq!(attempt.application.to_string(), "application_1700000000000_0007");
        assert_eq!(attempt.to_string(), "appattempt_1700000000000_0007_000001");
        assert_eq!(ContainerId::new(attempt, 0, 2).to_string(), "container_1700000000000_0007_01_000002");
        assert_eq!(ContainerId::new(attempt, 3, 2).to_string(), "container_e03_1700000000000_0007_01_000002");
    }

    #[test]
    fn near_misses_are_refused_with_an_example() {
        for text in ["application_1_", "application_1_+2", "application_1_2_3", "application_1_4294967296", ""] {
            let error = text.parse::<ApplicationId>().unwrap_err().to_string();
            assert!(error.contains("such as application_"), "{error}");
        }
        assert!("container_1_1_1_1099511627776".parse::<ContainerId>().is_err());
        assert!(":80".parse::<NodeId>().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_round_trips(timestamp: u64, sequence: u32, number: u32, serial: u64) {
            let attempt = ApplicationId { cluster_timestamp: timestamp, sequence }.attempt(number);
            let container = ContainerId { attempt, serial };
            prop_assert_eq!(attempt.application.to_string().parse(), Ok(attempt.application));
            prop_assert_eq!(attempt.to_string().parse(), Ok(attempt));
            prop_assert_eq!(container.to_string().parse(), Ok(container));
        }
    }
}
