//! Shapes that both of YARN's APIs use.

use std::sync::LazyLock;

use heddle_model::{Resource, Timestamp};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// The release whose API Heddle serves. Clients choose features by it.
pub const YARN_VERSION: &str = "3.5.0";

/// The versions in either daemon's `info`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Versions {
    pub hadoop_version: String,
    pub hadoop_build_version: String,
    pub hadoop_version_built_on: String,
}

impl Versions {
    /// Builds are reproducible, so there is no build date.
    pub fn current() -> Self {
        Self {
            hadoop_version: YARN_VERSION.to_owned(),
            hadoop_build_version: format!("{YARN_VERSION} from Heddle {}", env!("CARGO_PKG_VERSION")),
            hadoop_version_built_on: String::new(),
        }
    }
}

/// The same moment, for formatting. Times past the calendar's end become its end.
pub fn calendar_time(time: Timestamp) -> jiff::Timestamp {
    let milliseconds = i64::try_from(time.0).ok();
    milliseconds.and_then(|count| jiff::Timestamp::from_millisecond(count).ok()).unwrap_or(jiff::Timestamp::MAX)
}

/// A map, as Java's XML binding writes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entries<Key, Value> {
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty", deserialize_with = "lenient::list")]
    #[serde(bound(deserialize = "Key: serde::de::DeserializeOwned, Value: serde::de::DeserializeOwned"))]
    pub entry: Vec<Entry<Key, Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry<Key, Value> {
    pub key: Key,
    pub value: Value,
}

impl<Key, Value> Entries<Key, Value> {
    pub fn is_empty(&self) -> bool {
        self.entry.is_empty()
    }

    pub fn into_pairs(self) -> impl Iterator<Item = (Key, Value)> {
        self.entry.into_iter().map(|Entry { key, value }| (key, value))
    }
}

impl<Key, Value> Default for Entries<Key, Value> {
    fn default() -> Self {
        Self { entry: Vec::new() }
    }
}

impl<Key, Value> FromIterator<(Key, Value)> for Entries<Key, Value> {
    fn from_iter<Pairs: IntoIterator<Item = (Key, Value)>>(pairs: Pairs) -> Self {
        Self { entry: pairs.into_iter().map(|(key, value)| Entry { key, value }).collect() }
    }
}

/// An amount of each type, with memory and cores given a second time under names of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceInfo(pub Resource);

impl From<&Resource> for ResourceInfo {
    fn from(resource: &Resource) -> Self {
        Self(resource.clone())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Informations<List> {
    resource_information: List,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Information<'a> {
    maximum_allocation: i64,
    minimum_allocation: i64,
    name: &'a str,
    resource_type: &'static str,
    units: &'static str,
    value: u64,
}

struct EveryType<'a>(&'a Resource);

impl Serialize for EveryType<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let standard = [(Resource::MEMORY, self.0.memory_mb), (Resource::VCORES, self.0.vcores)];
        serializer.collect_seq(standard.into_iter().chain(self.0.custom()).map(|(name, value)| Information {
            maximum_allocation: i64::MAX,
            minimum_allocation: 0,
            name,
            resource_type: "COUNTABLE",
            units: if name == Resource::MEMORY { "Mi" } else { "" },
            value: value.min(i64::MAX as u64),
        }))
    }
}

impl Serialize for ResourceInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Half of the text of a long listing is this one value.
        static NOTHING: LazyLock<Box<RawValue>> =
            LazyLock::new(|| serde_json::value::to_raw_value(&AllFields(&Resource::default())).expect("it is JSON"));
        if self.0.is_zero() { NOTHING.serialize(serializer) } else { AllFields(&self.0).serialize(serializer) }
    }
}

struct AllFields<'a>(&'a Resource);

impl Serialize for AllFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("ResourceInfo", 3)?;
        fields.serialize_field("memory", &self.0.memory_mb)?;
        fields.serialize_field("vCores", &self.0.vcores)?;
        fields.serialize_field("resourceInformations", &Informations { resource_information: EveryType(self.0) })?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for ResourceInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Amount {
            name: String,
            #[serde(deserialize_with = "lenient::value")]
            value: Option<u64>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Amounts {
            #[serde(deserialize_with = "lenient::list")]
            resource_information: Vec<Amount>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Written {
            #[serde(default, deserialize_with = "lenient::value")]
            memory: Option<u64>,
            #[serde(default, deserialize_with = "lenient::value")]
            v_cores: Option<u64>,
            #[serde(default)]
            resource_informations: Amounts,
        }
        let written = Written::deserialize(deserializer)?;
        let mut resource = Resource::default();
        for Amount { name, value } in written.resource_informations.resource_information {
            resource.set(&name, value.unwrap_or(0));
        }
        resource.memory_mb = written.memory.unwrap_or(resource.memory_mb);
        resource.vcores = written.v_cores.unwrap_or(resource.vcores);
        Ok(Self(resource))
    }
}

/// YARN reads JSON by way of XML, where everything is text and a list of one is no list. Clients rely on both.
pub(crate) mod lenient {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::{DeserializeOwned, Error};
    use serde::{Deserialize, Deserializer};
    use serde_json::Value;

    /// A number, flag or text, with or without quotes.
    pub(crate) fn value<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(from: D) -> Result<Option<T>, D::Error> {
        let text = match Value::deserialize(from)? {
            Value::Null => return Ok(None),
            Value::String(text) => text,
            Value::Array(_) | Value::Object(_) => return Err(Error::custom("expected a single value")),
            other => other.to_string(),
        };
        text.parse().map(Some).map_err(|error| Error::custom(format!("{text:?}: {error}")))
    }

    /// A list, or its only item.
    pub(crate) fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Vec<T>, D::Error> {
        let items = match Value::deserialize(from)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            only => vec![only],
        };
        items.into_iter().map(|item| T::deserialize(item).map_err(Error::custom)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_survives_its_json_and_may_be_written_with_quotes() {
        let resource = ResourceInfo(Resource::new(2048, 2).with("yarn.io/gpu", 1));
        let text = serde_json::to_string(&resource).unwrap();
        assert_eq!(serde_json::from_str::<ResourceInfo>(&text).unwrap(), resource);
        let quoted: ResourceInfo = serde_json::from_str(r#"{"memory": "512", "vCores": 1}"#).unwrap();
        assert_eq!(quoted.0, Resource::new(512, 1));
        assert!(serde_json::from_str::<ResourceInfo>(r#"{"memory": -1}"#).is_err());
    }
}
