//! The application tag that asks for a gang.

use std::time::Duration;

use crate::{Refusal, RefusalKind};

/// The first `size` containers of an attempt, its master aside, are granted together or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gang {
    pub size: u32,
    /// Counted from the attempt's first ask, in whole seconds.
    pub timeout: Duration,
}

impl Gang {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
    pub const MAXIMUM_SIZE: u32 = 10_000;
    const PREFIX: &str = "heddle.gang:";

    /// `heddle.gang:SIZE:SECONDS`. It has no comma or capital, since clients split and fold tags.
    pub fn tag(self) -> String {
        format!("{}{}:{}", Self::PREFIX, self.size, self.timeout.as_secs())
    }

    /// Finds `heddle.gang:SIZE` or `heddle.gang:SIZE:SECONDS` among an application's tags.
    pub fn from_tags(tags: &[String]) -> Result<Option<Self>, Refusal> {
        let mut tags = tags.iter().map(|tag| tag.trim().to_lowercase()).filter(|tag| tag.starts_with("heddle.gang"));
        let Some(tag) = tags.next() else { return Ok(None) };
        if let Some(other) = tags.next() {
            return Err(RefusalKind::Invalid.because(format!("tags {tag:?} and {other:?} both describe the gang")));
        }
        Self::parse(&tag).map(Some).ok_or_else(|| {
            RefusalKind::Invalid.because(format!(
                "tag {tag:?} is not heddle.gang:SIZE or heddle.gang:SIZE:SECONDS, with a size from 1 to {} and at \
                 least 1 second",
                Self::MAXIMUM_SIZE
            ))
        })
    }

    fn parse(tag: &str) -> Option<Self> {
        let numbers = tag.strip_prefix(Self::PREFIX)?;
        let (size, timeout) = match numbers.split_once(':') {
            Some((size, seconds)) => (size.parse().ok()?, Duration::from_secs(seconds.parse().ok()?)),
            None => (numbers.parse().ok()?, Self::DEFAULT_TIMEOUT),
        };
        ((1..=Self::MAXIMUM_SIZE).contains(&size) && !timeout.is_zero()).then_some(Self { size, timeout })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tag: &str) -> Result<Option<Gang>, Refusal> {
        Gang::from_tags(&["etl".to_owned(), tag.to_owned()])
    }

    #[test]
    fn a_tag_reads_back_however_it_is_typed() {
        let gang = Gang { size: 8, timeout: Duration::from_secs(30) };
        assert_eq!(read(&gang.tag()), Ok(Some(gang)));
        assert_eq!(read(" Heddle.Gang:8"), Ok(Some(Gang { timeout: Gang::DEFAULT_TIMEOUT, ..gang })));
        assert_eq!(read("gang"), Ok(None));
    }

    #[test]
    fn a_near_miss_is_refused_rather_than_run_without_a_gang() {
        for tag in ["heddle.gang", "heddle.gang=8", "heddle.gang:0", "heddle.gang:8:0", "heddle.gang:10001"] {
            assert!(read(tag).unwrap_err().message.contains("heddle.gang:SIZE"), "{tag}");
        }
    }
}
