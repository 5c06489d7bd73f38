//! The Yarnfile as users write it. Unknown keys are refused; fields that stock clients add are accepted and dropped.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lenient;

/// Names to text, as in `env` and `properties`.
pub type Properties = BTreeMap<String, String>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A field of YARN's status output, so that a status can be applied again as a spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped;

impl<'de> Deserialize<'de> for Dropped {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

/// Declares a part of the Yarnfile: every field is optional in the input and left out of the output when unset.
macro_rules! yarnfile_part {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)* } dropped { $($dropped:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_default")] pub $field: $kind,)*
            $(#[serde(skip_serializing)] pub $dropped: Dropped,)*
        }
    };
}

yarnfile_part! {
    /// A whole Yarnfile.
    ServiceSpec {
        name: String,
        version: String,
        description: Option<String>,
        queue: Option<String>,
        /// Seconds; -1 or 0 for unlimited.
        #[serde(deserialize_with = "lenient::optional")]
        lifetime: Option<i64>,
        /// The verb of a request from a stock client. Never stored.
        state: Option<String>,
        artifact: Option<Artifact>,
        resource: Option<ResourceSpec>,
        configuration: Configuration,
        components: Vec<ComponentSpec>,
        #[schema(inline)]
        quicklinks: Properties,
        #[schema(inline)]
        kerberos_principal: Properties,
        docker_client_config: Option<String>,
        dependencies: Vec<String>,
    } dropped { id, uri, launch_time, number_of_running_containers }
}

yarnfile_part! {
    /// A group of like instances.
    ComponentSpec {
        name: String,
        #[serde(deserialize_with = "lenient::optional")]
        number_of_containers: Option<i64>,
        launch_command: Option<String>,
        artifact: Option<Artifact>,
        resource: Option<ResourceSpec>,
        configuration: Configuration,
        dependencies: Vec<String>,
        readiness_check: Option<ReadinessCheck>,
        placement_policy: PlacementPolicy,
        restart_policy: RestartPolicy,
        #[serde(deserialize_with = "lenient::optional")]
        run_privileged_container: Option<bool>,
        quicklinks: Vec<String>,
        decommissioned_instances: Vec<String>,
    } dropped { state, containers }
}

yarnfile_part! {
    /// What is unpacked for a component.
    Artifact {
        id: String,
        #[serde(rename = "type")]
        kind: ArtifactKind,
    } dropped { uri }
}

yarnfile_part! {
    /// The size of one instance.
    ResourceSpec {
        #[serde(deserialize_with = "lenient::optional")]
        cpus: Option<i64>,
        /// Megabytes.
        memory: Option<String>,
        profile: Option<String>,
        additional: BTreeMap<String, AdditionalResource>,
    } dropped { uri }
}

yarnfile_part! {
    /// An amount of a resource type other than memory and processors.
    AdditionalResource {
        #[serde(deserialize_with = "lenient::optional")]
        value: Option<u64>,
        unit: String,
    } dropped { attributes, tags }
}

yarnfile_part! {
    /// Settings, environment and files. The service's are merged into each component's.
    Configuration {
        #[schema(inline)]
        properties: Properties,
        #[schema(inline)]
        env: Properties,
        files: Vec<ConfigurationFile>,
    } dropped {}
}

yarnfile_part! {
    /// A file rendered or fetched for each instance.
    ConfigurationFile {
        #[serde(rename = "type")]
        kind: Option<FileKind>,
        dest_file: String,
        src_file: Option<String>,
        #[schema(inline)]
        properties: Properties,
    } dropped { visibility }
}

yarnfile_part! {
    /// How an instance shows that it is ready.
    ReadinessCheck {
        #[serde(rename = "type")]
        kind: CheckKind,
        #[schema(inline)]
        properties: Properties,
    } dropped { artifact }
}

yarnfile_part! {
    /// Where instances may run.
    PlacementPolicy {
        constraints: Vec<PlacementConstraint>,
    } dropped {}
}

yarnfile_part! {
    /// One rule of a placement policy.
    PlacementConstraint {
        name: Option<String>,
        #[serde(rename = "type")]
        kind: Option<PlacementKind>,
        scope: Option<PlacementScope>,
        target_tags: Vec<String>,
        node_attributes: BTreeMap<String, Vec<String>>,
        node_partitions: Vec<String>,
        #[serde(deserialize_with = "lenient::optional")]
        min_cardinality: Option<u32>,
        #[serde(deserialize_with = "lenient::optional")]
        max_cardinality: Option<u32>,
    } dropped {}
}

/// Declares a Yarnfile's choice among words in capitals.
macro_rules! yarnfile_words {
    ($($(#[$attribute:meta])* $name:ident { $($variants:tt)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        $(#[$attribute])*
        pub enum $name { $($variants)* }
    )*};
}

yarnfile_words! {
    /// What an artifact is. Docker is YARN's default.
    #[derive(Default)]
    ArtifactKind { #[default] Docker, Tarball, Service }
    /// A file's format, or how it is fetched.
    FileKind { Xml, HadoopXml, Properties, Json, Yaml, Env, Template, Static, Archive }
    /// A kind of readiness check.
    #[derive(Default)]
    CheckKind { #[default] Default, Http, Port }
    /// What happens when an instance exits.
    #[derive(Default)]
    RestartPolicy { #[default] Always, OnFailure, Never }
    /// Whether instances seek or avoid their targets.
    PlacementKind { Affinity, AntiAffinity, AffinityWithCardinality }
    /// The unit of a placement constraint. YARN's documents have it in capitals, and its client in lower case.
    PlacementScope {
        #[serde(rename = "node", alias = "NODE")] Node,
        #[serde(rename = "rack", alias = "RACK")] Rack,
    }
}

impl ServiceSpec {
    /// The component with the service's artifact, size and configuration filled in where it has none of its own.
    pub fn merged(&self, component: &ComponentSpec) -> ComponentSpec {
        let mut merged = component.clone();
        merged.artifact = merged.artifact.or_else(|| self.artifact.clone());
        merged.resource = merged.resource.or_else(|| self.resource.clone());
        let (own, shared) = (&mut merged.configuration, &self.configuration);
        inherit(&mut own.properties, &shared.properties);
        inherit(&mut own.env, &shared.env);
        for file in &shared.files {
            match own.files.iter_mut().find(|own| own.dest_file == file.dest_file) {
                Some(own) => {
                    inherit(&mut own.properties, &file.properties);
                    own.kind = own.kind.or(file.kind);
                    own.src_file = own.src_file.take().or_else(|| file.src_file.clone());
                }
                None => own.files.push(file.clone()),
            }
        }
        merged
    }

    /// Whether the two differ only in what flexing and decommissioning change.
    pub fn same_but_for_counts(&self, other: &Self) -> bool {
        let without_counts = |spec: &Self| {
            let mut spec = spec.clone();
            for component in &mut spec.components {
                component.number_of_containers = None;
                component.decommissioned_instances.clear();
            }
            spec
        };
        without_counts(self) == without_counts(other)
    }

    /// The component of that name.
    pub fn component_mut(&mut self, name: &str) -> Option<&mut ComponentSpec> {
        self.components.iter_mut().find(|component| component.name == name)
    }
}

fn inherit(own: &mut Properties, shared: &Properties) {
    for (key, value) in shared {
        own.entry(key.clone()).or_insert_with(|| value.clone());
    }
}
