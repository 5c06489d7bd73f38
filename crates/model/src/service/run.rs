//! `heddle run`: a service of one component that ends, and whose commands are never started twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extras::LaunchExtras;
use super::record::{Exit, Tenancy};
use super::spec::{
    AdditionalResource, ComponentSpec, PlacementConstraint, PlacementKind, PlacementPolicy, PlacementScope, Properties,
    ResourceSpec, RestartPolicy, ServiceSpec,
};
use crate::{LaunchSpec, Resource};

/// The name of a run's one component.
pub const RUN_COMPONENT: &str = "run";

/// A command to run in `count` containers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// The application's name.
    pub name: String,
    pub arguments: Vec<String>,
    #[schema(inline)]
    pub environment: Properties,
    pub working_folder: Option<String>,
    pub count: u32,
    pub size: Resource,
    pub queue: Option<String>,
    pub partition: Option<String>,
    /// All containers are granted together, or none.
    pub is_gang: bool,
    /// How long a gang may wait to be granted, in `secs` and `nanos`.
    #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
    pub gang_timeout: Option<Duration>,
}

/// One line of a run's event stream. After a reconnection, events are repeated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunEvent {
    /// Sent every second: why containers are still waiting, if any are.
    Waiting(Vec<String>),
    Started {
        index: u32,
        container: Tenancy,
    },
    Ended {
        index: u32,
        exit: Exit,
    },
    /// The run was ended from outside, for this cause.
    Aborted(String),
}

impl RunRequest {
    /// The Yarnfile that gives the run's count, size and place. Its launch comes from [`RunRequest::launch`].
    pub fn spec(&self) -> ServiceSpec {
        let amount = |value| AdditionalResource { value: Some(value), ..AdditionalResource::default() };
        let resource = ResourceSpec {
            cpus: Some(self.size.vcores.try_into().unwrap_or(i64::MAX)),
            memory: Some(self.size.memory_mb.to_string()),
            additional: self.size.custom().map(|(name, value)| (name.to_owned(), amount(value))).collect(),
            ..ResourceSpec::default()
        };
        let in_partition = |partition: &String| PlacementConstraint {
            kind: Some(PlacementKind::Affinity),
            scope: Some(PlacementScope::Node),
            node_partitions: vec![partition.clone()],
            ..PlacementConstraint::default()
        };
        let component = ComponentSpec {
            name: RUN_COMPONENT.to_owned(),
            number_of_containers: Some(self.count.into()),
            // Naming the component's hosts holds back each launch until all of a gang are placed.
            launch_command: Some(if self.is_gang { "${RUN_HOST}" } else { RUN_COMPONENT }.to_owned()),
            resource: Some(resource),
            restart_policy: RestartPolicy::Never,
            placement_policy: PlacementPolicy { constraints: self.partition.iter().map(in_partition).collect() },
            ..ComponentSpec::default()
        };
        ServiceSpec {
            name: RUN_COMPONENT.to_owned(),
            version: "1".to_owned(),
            queue: self.queue.clone(),
            components: vec![component],
            ..ServiceSpec::default()
        }
    }

    /// The launch of container `index`. `hosts` lists a gang's hosts by index.
    pub fn launch(&self, index: u32, hosts: impl FnOnce() -> String) -> LaunchSpec {
        let mut environment = self.environment.clone();
        environment.insert("HEDDLE_INDEX".to_owned(), index.to_string());
        environment.insert("HEDDLE_COUNT".to_owned(), self.count.to_string());
        environment.extend(self.is_gang.then(|| ("HEDDLE_HOSTS".to_owned(), hosts())));
        let extras = LaunchExtras {
            arguments: self.arguments.clone(),
            working_folder: self.working_folder.clone(),
            ..LaunchExtras::default()
        };
        LaunchSpec { environment, extras, ..LaunchSpec::default() }
    }
}
