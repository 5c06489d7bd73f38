//! Resource types, and amounts of them. Memory counts in megabytes and every other type in its base unit.

use std::collections::BTreeMap;

use heddle_model::settings::format::{AMOUNT, Format, MEGABYTES, NAMES, number_and_unit};
use heddle_model::{Resource, settings, unit_size};

use crate::finding::quoted;
use crate::reader::Reader;

pub const TYPES_KEY: &str = "yarn.resource-types";

settings! {
    /// What may be asked for.
    pub struct TypeKeys {
        /// Resource types besides memory and vcores. Each may have `yarn.resource-types.TYPE.units`,
        /// `.minimum-allocation` and `.maximum-allocation`.
        names: Vec<String> = NAMES("yarn.resource-types", ""),
    }
}

const UNIT: Format<u64> =
    Format::new("one of the units k, M, G, T, P, Ki, Mi, Gi, Ti and Pi", |text| unit_size(text.trim()));

/// An amount in base units, unless it names a unit.
pub const QUANTITY: Format<u64> = Format::new("a whole number, with a unit such as G or Gi if need be", |text| {
    number_and_unit(text).and_then(|(count, unit)| count.checked_mul(unit_size(unit)?))
});

/// The custom types, each with the size of the unit that its bare amounts are in.
#[derive(Default)]
pub struct ResourceTypes {
    units: BTreeMap<String, u64>,
    /// In the order of declaration.
    pub names: Vec<String>,
}

impl ResourceTypes {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let mut types = Self::default();
        for name in TypeKeys::read(reader).names {
            let is_name = name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
            if ["memory", Resource::MEMORY, Resource::VCORES].contains(&name.as_str()) {
                reader.refuse(TYPES_KEY, format!("{name} is always a resource type, and may not be listed"));
            } else if !is_name {
                reader.refuse(TYPES_KEY, format!("{} is not a name of letters, digits and `-_./`", quoted(&name)));
            } else if !types.units.contains_key(&name) {
                let unit = reader.get(&format!("{TYPES_KEY}.{name}.units"), &UNIT).unwrap_or(1);
                types.units.insert(name.clone(), unit);
                types.names.push(name);
            }
        }
        types
    }

    /// Reads `yarn.resource-types.TYPE.<bound>` of each type into `allocation`.
    pub fn read_bound(&self, reader: &mut Reader<'_>, bound: &str, allocation: &mut Resource) {
        for name in [Resource::MEMORY, Resource::VCORES].into_iter().chain(self.names.iter().map(String::as_str)) {
            let format = if name == Resource::MEMORY { &MEGABYTES } else { &AMOUNT };
            if let Some(count) = reader.get(&format!("{TYPES_KEY}.{name}.{bound}"), format) {
                allocation.set(name, count.saturating_mul(self.units.get(name).copied().unwrap_or(1)));
            }
        }
    }

    /// The name by which the model knows a type that a queue's setting names.
    pub fn canonical<'name>(&self, name: &'name str) -> Result<&'name str, String> {
        match name {
            "memory" | Resource::MEMORY => Ok(Resource::MEMORY),
            _ if name == Resource::VCORES || self.units.contains_key(name) => Ok(name),
            _ => Err(format!("{} is not memory, vcores or a type listed in {TYPES_KEY}", quoted(name))),
        }
    }

    /// An amount of the type `name`, such as `4096` or `4Gi`.
    pub fn amount(&self, name: &str, text: &str) -> Option<u64> {
        match (number_and_unit(text)?, name) {
            ((count, ""), _) => count.checked_mul(self.units.get(name).copied().unwrap_or(1)),
            (_, Resource::MEMORY) => Some((QUANTITY.parse)(text)? >> 20),
            _ => (QUANTITY.parse)(text),
        }
    }
}
