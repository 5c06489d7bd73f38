//! Conversions between messages and the model.
//!
//! Most are `TryFrom<message>`, which validates, and `From<&model>`. The functions here are for those that need more
//! than one value. Writers fill every field that stock clients read without checking for null.

mod admin;
mod asks;
mod basics;
mod client;
mod containers;
mod launch;
mod master;
mod queues;
mod reports;
mod status;
mod submission;
mod tracker;

use std::sync::Arc;

pub use admin::NodeLabel;
pub use basics::resource_types;
pub use client::ApplicationFilter;
use heddle_model::{Refusal, RefusalKind};
pub(crate) use master::{allocation, welcome};
pub use queues::{queue_info, queue_rights};
pub use reports::{ReportContext, cluster_metrics};
pub use status::read_status;
pub(crate) use status::write_status;
pub(crate) use tracker::{admission, orders, read_admission, read_orders};

/// Converts a field that must be present. `what` names it in the refusal.
pub fn required<M, T: TryFrom<M, Error = Refusal>>(field: Option<M>, what: &str) -> Result<T, Refusal> {
    present(field, what)?.try_into()
}

/// Converts a list, and refuses it whole if one item is bad.
pub fn all<M, T: TryFrom<M, Error = Refusal>>(items: Vec<M>) -> Result<Vec<T>, Refusal> {
    let mut converted = Vec::with_capacity(items.len());
    for item in items {
        converted.push(item.try_into()?);
    }
    Ok(converted)
}

pub fn present<T>(field: Option<T>, what: &str) -> Result<T, Refusal> {
    field.ok_or_else(|| invalid(format!("the {what} is missing")))
}

fn optional<M, T: TryFrom<M, Error = Refusal>>(field: Option<M>) -> Result<Option<T>, Refusal> {
    field.map(T::try_from).transpose()
}

fn each<I: IntoIterator<Item: Into<T>>, T>(items: I) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

fn invalid(message: impl Into<String>) -> Refusal {
    RefusalKind::Invalid.because(message)
}

/// A number that must fit its model type.
fn in_range<N: Copy + std::fmt::Display, T: TryFrom<N>>(number: N, what: &str) -> Result<T, Refusal> {
    number.try_into().map_err(|_| invalid(format!("the {what} cannot be {number}")))
}

/// An enumeration's value that must be present and known. Generated getters would quietly give the first one.
fn known<E: TryFrom<i32>>(value: Option<i32>, what: &str) -> Result<E, Refusal> {
    in_range(present(value, what)?, what)
}

/// For times and counts in which a negative number means none.
pub(crate) fn unsigned<T: Default + TryFrom<i64>>(number: impl Into<i64>) -> T {
    number.into().try_into().unwrap_or_default()
}

pub(crate) trait Signed: TryFrom<u64> {
    const MAXIMUM: Self;
}

impl Signed for i32 {
    const MAXIMUM: Self = Self::MAX;
}

impl Signed for i64 {
    const MAXIMUM: Self = Self::MAX;
}

/// Saturates, since Java would read an amount that does not fit as negative.
pub(crate) fn signed<T: Signed>(number: impl Into<u64>) -> T {
    number.into().try_into().unwrap_or(T::MAXIMUM)
}

fn milliseconds(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// `None` for the default partition.
pub(crate) fn partition(label: &str) -> Option<Arc<str>> {
    (!label.is_empty()).then(|| label.into())
}

pub(crate) fn texts(strings: Vec<String>) -> Vec<Arc<str>> {
    each(strings)
}

pub(crate) fn strings(texts: &[Arc<str>]) -> Vec<String> {
    texts.iter().map(|text| String::from(&**text)).collect()
}

/// Implements `From` both ways between a model enumeration and the message's.
macro_rules! same_variants {
    ($model:ty, $message:ty, $($variant:ident)|+) => {
        same_variants!($model => $message, $($variant)|+);
        same_variants!($message => $model, $($variant)|+);
    };
    ($from:ty => $to:ty, $($variant:ident)|+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $(<$from>::$variant => Self::$variant,)+
                }
            }
        }
    };
}
use same_variants;

/// The number on the wire of a model enumeration's value.
fn number<E: Into<i32>>(value: impl Into<E>) -> Option<i32> {
    Some(value.into().into())
}
