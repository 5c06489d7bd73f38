//! Resources as fixed arrays, which are copied and compared without allocation.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use heddle_model::Resource;
use heddle_model::queue::{Calculator, SchedulerSettings};

use crate::MAXIMUM_CUSTOM_TYPES;

pub(crate) const DIMENSIONS: usize = 2 + MAXIMUM_CUSTOM_TYPES;

/// The most of one type that a node or an ask has. A quarter of a million such nodes still add up within 64 bits.
pub(crate) const LARGEST_AMOUNT: u64 = 1 << 46;

/// Memory, vcores, then the custom types. `+` and `-` wrap, so that a running total is exact again once an absurd ask
/// is withdrawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Vector(pub [u64; DIMENSIONS]);

impl Vector {
    pub const ZERO: Self = Self([0; DIMENSIONS]);
    pub const UNLIMITED: Self = Self([u64::MAX; DIMENSIONS]);

    pub fn memory(&self) -> u64 {
        self.0[0]
    }

    pub fn fits(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).all(|(amount, room)| amount <= room)
    }

    pub fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|dimension| operation(self.0[dimension], other.0[dimension])))
    }

    /// What is left of `self` after `other`, and never less than nothing.
    pub fn less(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    pub fn least(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    pub fn most(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.map(|amount| amount.wrapping_mul(count)))
    }

    /// Rounds down.
    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|amount| whole(amount as f64 * factor)))
    }

    /// Rounds up.
    pub fn scaled_up(self, factor: f64) -> Self {
        Self(self.0.map(|amount| {
            let exact = amount as f64 * factor;
            whole(exact) + u64::from(exact - whole(exact) as f64 > SLACK)
        }))
    }
}

/// Keeps 30% of 10,240 from coming out as 3,071.
const SLACK: f64 = 1e-6;

/// The whole number at or below `amount`.
pub(crate) fn whole(amount: f64) -> u64 {
    ((amount + SLACK) as u64).min(u64::MAX / 2)
}

impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_add)
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_sub)
    }
}

impl AddAssign for Vector {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Vector {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// The cluster's resource types, which of them are scheduled, and the steps in which they are handed out.
#[derive(Debug, PartialEq)]
pub(crate) struct Measure {
    names: Vec<String>,
    /// The first so many types limit what is granted. The rest are only counted.
    scheduled: usize,
    pub minimum: Vector,
}

impl Measure {
    /// There must be at most [`MAXIMUM_CUSTOM_TYPES`] custom types.
    pub fn new(settings: &SchedulerSettings) -> Self {
        let mut names = vec![Resource::MEMORY.to_owned(), Resource::VCORES.to_owned()];
        names.extend(settings.resource_types.iter().cloned());
        let scheduled = if settings.calculator == Calculator::Memory { 1 } else { names.len() };
        let mut measure = Self { names, scheduled, minimum: Vector::ZERO };
        measure.minimum = measure.vector(&settings.minimum_allocation);
        measure
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn dimension(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known == name)
    }

    /// Types that the cluster does not declare are left out.
    pub fn vector(&self, resource: &Resource) -> Vector {
        let mut vector = Vector::ZERO;
        (vector.0[0], vector.0[1]) = (resource.memory_mb, resource.vcores);
        for (amount, name) in vector.0.iter_mut().zip(&self.names).skip(2) {
            *amount = resource.get(name);
        }
        vector.least(Vector([LARGEST_AMOUNT; DIMENSIONS]))
    }

    pub fn resource(&self, vector: Vector) -> Resource {
        let custom = self.names.iter().zip(vector.0).skip(2);
        custom.fold(Resource::new(vector.0[0], vector.0[1]), |resource, (name, amount)| resource.with(name, amount))
    }

    /// The part of `size` that has to fit.
    pub fn need(&self, size: Vector) -> Vector {
        Vector(std::array::from_fn(|dimension| if dimension < self.scheduled { size.0[dimension] } else { 0 }))
    }

    pub fn scheduled(&self) -> usize {
        self.scheduled
    }

    /// The largest fraction of `total` that `part` has of any scheduled type.
    pub fn share(&self, part: &Vector, total: &Vector) -> f64 {
        let pairs = part.0.iter().zip(&total.0).take(self.scheduled);
        pairs.filter(|(_, total)| **total > 0).fold(0.0, |most, (part, total)| most.max(*part as f64 / *total as f64))
    }

    /// To a multiple of the minimum allocation.
    pub fn round_up(&self, vector: Vector) -> Vector {
        vector.zip(self.minimum, |amount, step| if step > 1 { amount.next_multiple_of(step) } else { amount })
    }

    pub fn round_down(&self, vector: Vector) -> Vector {
        vector.zip(self.minimum, |amount, step| if step > 1 { amount - amount % step } else { amount })
    }
}
