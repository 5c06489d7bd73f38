//! Services and runs: reading a Yarnfile's JSON, and the calls of `heddle service` and `heddle run`.

use std::fmt;
use std::io::{BufRead, BufReader};

use heddle_model::ApplicationId;
use heddle_model::service::{
    RunEvent, RunRequest, ServiceCommand, ServicePlan, ServiceReport, ServiceSpec, ServiceSummary, suggestion,
};
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Client, ClientError, Method, escaped};

/// The largest Yarnfile. Ten revisions of one are stored together.
pub const LARGEST_YARNFILE: usize = 1 << 20;
/// A Yarnfile nests seven deep.
const DEEPEST_NESTING: usize = 32;

/// Reads JSON as YARN does: a number or boolean where text is expected is that text as written, and null is absence.
/// The error names the line or the field.
pub fn read_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if text.len() > LARGEST_YARNFILE {
        return Err(format!("it has {} bytes, and a Yarnfile may have {LARGEST_YARNFILE}", text.len()));
    }
    let text = text.trim_start_matches('\u{feff}');
    let whole: &RawValue = serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}"))?;
    serde_path_to_error::deserialize(with_scalars_as_text(whole, "", 0)?)
        .map_err(|error| describe_field_error(&error.path().to_string(), &error.inner().to_string()))
}

/// A reader's complaint about the field at `path`, with a guess at what a misspelt word was meant to be.
pub fn describe_field_error(path: &str, complaint: &str) -> String {
    let mut quoted = complaint.split('`').skip(1).step_by(2);
    let guess = quoted.next().map(|word| suggestion(word, quoted)).unwrap_or_default();
    let complaint = complaint.split(", expected one of").next().filter(|_| !guess.is_empty()).unwrap_or(complaint);
    if path == "." { format!("{complaint}{guess}") } else { format!("{path}: {complaint}{guess}") }
}

fn with_scalars_as_text(raw: &RawValue, path: &str, depth: usize) -> Result<Value, String> {
    if depth > DEEPEST_NESTING {
        return Err(format!("it nests more than {DEEPEST_NESTING} deep"));
    }
    let (text, fault) = (raw.get(), |error: serde_json::Error| format!("{path}: {error}"));
    Ok(match text.as_bytes().first() {
        Some(b'{') => {
            let mut object = Map::new();
            for (key, value) in serde_json::from_str::<Members>(text).map_err(fault)?.0 {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                if value.get() != "null" && object.insert(key, with_scalars_as_text(value, &path, depth + 1)?).is_some()
                {
                    return Err(format!("{path}: is given twice"));
                }
            }
            Value::Object(object)
        }
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text).map_err(fault)?.into_iter().enumerate();
            let items =
                items.map(|(position, item)| with_scalars_as_text(item, &format!("{path}[{position}]"), depth + 1));
            Value::Array(items.collect::<Result<_, _>>()?)
        }
        Some(b'"' | b'n') => serde_json::from_str(text).map_err(fault)?,
        _ => Value::String(text.to_owned()),
    })
}

/// An object's members in order, with any key that repeats.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// The services of the caller, or with administrators' rights those of `owner`.
#[derive(Clone)]
pub struct Services {
    pub manager: Client,
    pub owner: Option<String>,
}

impl Services {
    fn path(&self, name: &str, tail: &str) -> String {
        let query = self.owner.as_ref().map(|owner| format!("?owner={}", escaped(owner))).unwrap_or_default();
        let name = if name.is_empty() { String::new() } else { format!("/{}", escaped(name)) };
        format!("/heddle/v1/services{name}{tail}{query}")
    }

    /// An administrator sees everyone's.
    pub fn list(&self) -> Result<Vec<ServiceSummary>, ClientError> {
        self.manager.get(&self.path("", ""))
    }

    pub fn report(&self, name: &str) -> Result<ServiceReport, ClientError> {
        self.manager.get(&self.path(name, ""))
    }

    pub fn command(&self, name: &str, command: &ServiceCommand) -> Result<(), ClientError> {
        self.manager.send(Method::POST, &self.path(name, ""), command)
    }

    pub fn plan(&self, spec: &ServiceSpec) -> Result<ServicePlan, ClientError> {
        self.manager.send(Method::POST, &self.path(&spec.name, "/plan"), spec)
    }

    /// The summary now, at each change and every second. `None` says that the service is gone.
    pub fn progress(&self, name: &str) -> Result<impl Iterator<Item = Option<ServiceSummary>> + use<>, ClientError> {
        self.lines(&self.path(name, "/progress"))
    }

    pub fn start_run(&self, request: &RunRequest) -> Result<ApplicationId, ClientError> {
        self.manager.send(Method::POST, "/heddle/v1/runs", request)
    }

    /// All that has happened to a run, and then each event as it happens. Dropping the stream ends the run.
    pub fn run_events(&self, run: ApplicationId) -> Result<impl Iterator<Item = RunEvent> + use<>, ClientError> {
        self.lines(&format!("/heddle/v1/runs/{run}/events"))
    }

    /// Ends the run's containers, and returns when they are gone.
    pub fn end_run(&self, run: ApplicationId) -> Result<(), ClientError> {
        self.manager.send(Method::DELETE, &format!("/heddle/v1/runs/{run}"), &())
    }

    /// One value for each line, until the connection ends or breaks.
    fn lines<T: DeserializeOwned>(&self, path: &str) -> Result<impl Iterator<Item = T> + use<T>, ClientError> {
        let lines = BufReader::new(self.manager.stream(path)?).lines();
        Ok(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(text: &str) -> String {
        read_json::<ServiceSpec>(text).unwrap_err()
    }

    #[test]
    fn scalars_keep_their_spelling_and_numbers_may_be_quoted() {
        let text = r#"{"version": 1.10, "lifetime": "3600", "queue": null, "configuration": {"env": {"A": true}}}"#;
        let spec: ServiceSpec = read_json(text).unwrap();
        assert_eq!((spec.version.as_str(), spec.lifetime, spec.queue), ("1.10", Some(3600), None));
        assert_eq!(spec.configuration.env["A"], "true");
    }

    #[test]
    fn a_fault_names_its_place() {
        assert_eq!(
            complaint(r#"{"components": [{"launch_comand": "x"}]}"#),
            "components[0].launch_comand: unknown field `launch_comand`; did you mean launch_command?"
        );
        assert_eq!(complaint(r#"{"components": [{"name": "a", "name": "b"}]}"#), "components[0].name: is given twice");
        assert!(complaint(r#"{"lifetime": 1.5}"#).starts_with("lifetime: invalid value"));
        assert!(complaint("{\n\"name\": }").ends_with("line 2 column 9"));
        assert_eq!(complaint(&("[".repeat(99) + &"]".repeat(99))), "it nests more than 32 deep");
    }
}
