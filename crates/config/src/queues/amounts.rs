//! Capacities (`12.5`, `2w`, `[memory=4Gi,vcores=50%]`) and sizes (`memory-mb=4096,vcores=4`).

use std::collections::BTreeMap;

use heddle_model::Resource;
use heddle_model::queue::{Amount, Capacity};
use heddle_model::settings::format::decimal;

use crate::finding::quoted;
use crate::resources::ResourceTypes;

pub const CAPACITY_FORM: &str = "a percentage, a weight such as 2w, or [memory=4096,vcores=4]";
pub const SIZE_FORM: &str = "TYPE=AMOUNT, comma-separated";

/// `None` for -1 and blanks, which mean "not set".
pub fn capacity(types: &ResourceTypes, text: &str) -> Result<Option<Capacity>, String> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let amount = |name: &str, text: &str| match (text.strip_suffix('%'), text.strip_suffix('w')) {
            (Some(percent), _) => decimal(percent).map(Amount::Percent),
            (_, Some(weight)) => decimal(weight).map(Amount::Weight),
            _ => types.amount(name, text).map(Amount::Absolute),
        };
        return by_type(types, inner, amount).map(|amounts| Some(Capacity::ByType(amounts)));
    }
    let (number, kind): (_, fn(f64) -> Amount) = match text.strip_suffix('w') {
        Some(weight) => (weight, Amount::Weight),
        None => (text.strip_suffix('%').unwrap_or(text), Amount::Percent),
    };
    let number = decimal(number).ok_or_else(|| format!("expected {CAPACITY_FORM}, found {}", quoted(text)))?;
    Ok((number != -1.0).then(|| Capacity::Uniform(kind(number))))
}

/// A queue's `maximum-allocation`. Here, unlike in a capacity, YARN reads memory's `M` and `G` as powers of two.
pub fn size(types: &ResourceTypes, text: &str) -> Result<BTreeMap<String, u64>, String> {
    let text = text.trim().trim_start_matches('[').trim_end_matches(']');
    if text.is_empty() {
        return Ok(BTreeMap::new());
    }
    by_type(types, text, |name, text| match name == Resource::MEMORY && text.ends_with(['m', 'M', 'g', 'G']) {
        true => types.amount(name, &format!("{}i", text.to_ascii_uppercase())),
        false => types.amount(name, text),
    })
}

fn by_type<T>(
    types: &ResourceTypes,
    text: &str,
    amount: impl Fn(&str, &str) -> Option<T>,
) -> Result<BTreeMap<String, T>, String> {
    let mut amounts = BTreeMap::new();
    for item in text.split(',') {
        let wrong = || format!("expected TYPE=AMOUNT, found {}", quoted(item));
        let (name, value) = item.split_once('=').ok_or_else(wrong)?;
        let name = types.canonical(name.trim())?;
        if amounts.insert(name.to_owned(), amount(name, value.trim()).ok_or_else(wrong)?).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    Ok(amounts)
}
