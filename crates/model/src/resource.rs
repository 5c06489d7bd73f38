//! Amounts of memory, CPU and custom resources.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, AddAssign};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Cheap to clone. Arithmetic saturates, so no amount is ever negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Resource {
    pub memory_mb: u64,
    pub vcores: u64,
    /// Never empty and never holds a zero, so that equal amounts compare equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, u64>>)]
    custom: Option<Arc<BTreeMap<Arc<str>, u64>>>,
}

impl Resource {
    pub const MEMORY: &str = "memory-mb";
    pub const VCORES: &str = "vcores";

    pub const fn new(memory_mb: u64, vcores: u64) -> Self {
        Self { memory_mb, vcores, custom: None }
    }

    /// The amount of the type with this YARN name. Custom types count in their base unit.
    pub fn get(&self, name: &str) -> u64 {
        match name {
            Self::MEMORY => self.memory_mb,
            Self::VCORES => self.vcores,
            _ => self.custom.as_ref().and_then(|custom| custom.get(name).copied()).unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: u64) {
        match name {
            Self::MEMORY => self.memory_mb = amount,
            Self::VCORES => self.vcores = amount,
            _ if amount == self.get(name) => {}
            _ => {
                let mut custom = self.custom.take().map(Arc::unwrap_or_clone).unwrap_or_default();
                match amount {
                    0 => custom.remove(name),
                    _ => custom.insert(name.into(), amount),
                };
                self.custom = (!custom.is_empty()).then(|| Arc::new(custom));
            }
        }
    }

    #[must_use]
    pub fn with(mut self, name: &str, amount: u64) -> Self {
        self.set(name, amount);
        self
    }

    /// The non-zero custom types, by name.
    pub fn custom(&self) -> impl Iterator<Item = (&str, u64)> {
        self.custom.iter().flat_map(|custom| custom.iter()).map(|(name, amount)| (&**name, *amount))
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// True if no type exceeds its amount in `room`.
    pub fn fits_in(&self, room: &Resource) -> bool {
        self.memory_mb <= room.memory_mb
            && self.vcores <= room.vcores
            && self.custom().all(|(name, amount)| amount <= room.get(name))
    }

    #[must_use]
    pub fn saturating_sub(&self, other: &Resource) -> Resource {
        self.combine(other, u64::saturating_sub)
    }

    /// Applies `operation` to the two amounts of each type.
    #[must_use]
    pub fn combine(&self, other: &Resource, operation: impl Fn(u64, u64) -> u64) -> Resource {
        let mut result = Self::new(operation(self.memory_mb, other.memory_mb), operation(self.vcores, other.vcores));
        if self.custom.is_some() || other.custom.is_some() {
            for (name, _) in self.custom().chain(other.custom()) {
                result.set(name, operation(self.get(name), other.get(name)));
            }
        }
        result
    }

    #[must_use]
    pub fn times(&self, count: u64) -> Resource {
        self.combine(self, |amount, _| amount.saturating_mul(count))
    }
}

impl Add<&Resource> for Resource {
    type Output = Resource;

    fn add(self, other: &Resource) -> Resource {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign<&Resource> for Resource {
    fn add_assign(&mut self, other: &Resource) {
        *self = self.combine(other, u64::saturating_add);
    }
}

impl<'a> std::iter::Sum<&'a Resource> for Resource {
    fn sum<I: Iterator<Item = &'a Resource>>(amounts: I) -> Resource {
        amounts.fold(Resource::default(), Add::add)
    }
}

/// YARN's form: `<memory:1024, vCores:1, yarn.io/gpu: 1>`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<memory:{}, vCores:{}", self.memory_mb, self.vcores)?;
        self.custom().try_for_each(|(name, amount)| write!(f, ", {name}: {amount}"))?;
        f.write_str(">")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPU: &str = "yarn.io/gpu";

    #[test]
    fn a_custom_type_that_reaches_zero_leaves_no_trace() {
        let size = Resource::new(1024, 1).with(GPU, 2);
        assert_eq!(size.saturating_sub(&Resource::default().with(GPU, 5)), Resource::new(1024, 1));
        assert_eq!((size.clone() + &size).to_string(), "<memory:2048, vCores:2, yarn.io/gpu: 4>");
    }

    #[test]
    fn every_type_must_fit() {
        let room = Resource::new(2048, 2);
        assert!(Resource::new(2048, 2).fits_in(&room));
        assert!(!Resource::new(1, 3).fits_in(&room));
        assert!(!Resource::new(1, 1).with(GPU, 1).fits_in(&room));
    }
}
