//! One component of a Yarnfile, checked.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::definition::{MOST_INSTANCES, split_instance_name};
use super::fault::{SpecFault, require};
use super::files::FileDefinition;
use super::options::Options;
use super::placement::Placement;
use super::policy::Policy;
use super::probe::Probe;
use super::spec::{Artifact, ArtifactKind, ComponentSpec, Properties, ResourceSpec};
use super::text::is_variable_name;
use super::variables::Reference;
use crate::{Resource, unit_size};

/// Below Linux's range for outgoing connections, which would otherwise take a port while its instance restarts.
const DEFAULT_PORTS: RangeInclusive<u16> = 20_000..=29_999;

/// A checked component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComponentDefinition {
    pub name: String,
    pub count: u32,
    /// Ordinals that are never used again.
    pub decommissioned: BTreeSet<u32>,
    pub dependencies: Vec<String>,
    pub launch: LaunchDefinition,
    pub policy: Policy,
    /// The instances whose hosts or ports its launch holds.
    pub references: BTreeSet<Reference>,
}

/// All that a running instance depends on: a change to any of it takes a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchDefinition {
    pub size: Resource,
    pub placement: Placement,
    pub command: String,
    pub install_command: Option<String>,
    pub stop_command: Option<String>,
    pub stop_grace: Option<Duration>,
    pub daemonizes: bool,
    pub pid_file: Option<String>,
    pub tarball: Option<String>,
    pub environment: Properties,
    pub files: Vec<FileDefinition>,
    /// In upper case.
    pub ports: BTreeSet<String>,
    pub port_range: RangeInclusive<u16>,
    pub probe: Option<Probe<String>>,
}

impl ComponentDefinition {
    /// `spec` already holds what it inherits from the service.
    pub(super) fn check(spec: &ComponentSpec) -> Result<Self, SpecFault> {
        let mut options = Options::new(&spec.configuration.properties, "configuration.properties");
        let launch = LaunchDefinition::check(spec, &mut options)?;
        let policy = Policy::read(spec.restart_policy, &mut options)?;
        for name in &policy.exported_files {
            if !launch.files.iter().any(|file| file.name == *name && file.source.is_none()) {
                let problem =
                    format!("{name:?} is not the dest_file of one of this component's files without src_file");
                return Err(options.fault("heddle.exported-files", problem));
            }
        }
        options.refuse_unknown("heddle.")?;
        let count = spec.number_of_containers.ok_or_else(|| SpecFault::new("number_of_containers", "is required"))?;
        let count = u32::try_from(count).ok().filter(|&count| count <= MOST_INSTANCES).ok_or_else(|| {
            SpecFault::new("number_of_containers", format!("must be from 0 to {MOST_INSTANCES}, not {count}"))
        })?;
        let ordinal_of = |name: &String| match split_instance_name(name) {
            Some((component, ordinal)) if component == spec.name => Ok(ordinal),
            _ => Err(SpecFault::new("decommissioned_instances", format!("{name:?} is not one of its instances"))),
        };
        Ok(Self {
            name: spec.name.clone(),
            count,
            decommissioned: spec.decommissioned_instances.iter().map(ordinal_of).collect::<Result<_, _>>()?,
            dependencies: spec.dependencies.clone(),
            launch,
            policy,
            references: BTreeSet::new(),
        })
    }
}

impl LaunchDefinition {
    fn check(spec: &ComponentSpec, options: &mut Options) -> Result<Self, SpecFault> {
        let tarball = spec.artifact.as_ref().map(check_artifact).transpose()?;
        require(spec.run_privileged_container != Some(true), "run_privileged_container", "is not supported")?;
        let command = spec.launch_command.clone().unwrap_or_default();
        require(!command.trim().is_empty(), "launch_command", "is required")?;
        let size = spec.resource.as_ref().ok_or_else(|| SpecFault::new("resource", "is required"))?;
        let environment = spec.configuration.env.clone();
        for name in environment.keys() {
            require(is_variable_name(name), &format!("configuration.env[{name}]"), "is not a variable's name")?;
        }
        let interval = options.limit("yarn.service.readiness-check-interval.seconds")?.unwrap_or(30);
        let probe = spec.readiness_check.as_ref().map(|check| Probe::read(check, Duration::from_secs(interval.into())));
        let pid_file = options.text("heddle.pid-file").map(String::from);
        let (ports, port_range) = read_ports(options)?;
        Ok(Self {
            size: check_size(size).map_err(|fault| fault.within("resource"))?,
            placement: Placement::check(&spec.placement_policy)?,
            command,
            install_command: options.text("heddle.install-command").map(String::from),
            stop_command: options.text("heddle.stop-command").map(String::from),
            stop_grace: options.seconds("heddle.stop-grace-seconds")?,
            daemonizes: options.flag("heddle.daemonizes")?.unwrap_or(pid_file.is_some()),
            pid_file,
            tarball,
            environment,
            files: check_files(spec)?,
            ports,
            port_range,
            probe: probe.transpose()?.flatten(),
        })
    }
}

fn check_artifact(artifact: &Artifact) -> Result<String, SpecFault> {
    let problem = match artifact.kind {
        ArtifactKind::Tarball if artifact.id.is_empty() => return Err(SpecFault::new("artifact.id", "is required")),
        ArtifactKind::Tarball => return Ok(artifact.id.clone()),
        ArtifactKind::Docker => "DOCKER, the default, is not supported yet; use TARBALL or no artifact",
        ArtifactKind::Service => "SERVICE is not supported yet; copy the other service's components",
    };
    Err(SpecFault::new("artifact.type", problem))
}

fn check_size(spec: &ResourceSpec) -> Result<Resource, SpecFault> {
    require(spec.profile.is_none(), "profile", "is not supported; give cpus and memory")?;
    let text = spec.memory.as_deref().ok_or_else(|| SpecFault::new("memory", "is required"))?;
    let memory_mb = text.trim().parse().ok().filter(|&amount: &u32| amount > 0).ok_or_else(|| {
        SpecFault::new("memory", format!("expected a whole number of megabytes, such as 1024, found {text:?}"))
    })?;
    let cpus = u32::try_from(spec.cpus.unwrap_or(1)).ok().filter(|&cpus| cpus > 0);
    let cpus = cpus.ok_or_else(|| SpecFault::new("cpus", "must be 1 or more"))?;
    let mut size = Resource::new(memory_mb.into(), cpus.into());
    for (name, amount) in &spec.additional {
        let field = format!("additional[{name}]");
        require(![Resource::MEMORY, Resource::VCORES].contains(&name.as_str()), &field, "use memory and cpus")?;
        let factor = unit_size(&amount.unit).ok_or_else(|| SpecFault::new(&field, "unknown unit"))?;
        let value = amount.value.ok_or_else(|| SpecFault::new(&field, "value is required"))?;
        size.set(name, value.saturating_mul(factor));
    }
    Ok(size)
}

fn check_files(spec: &ComponentSpec) -> Result<Vec<FileDefinition>, SpecFault> {
    let mut paths = BTreeSet::new();
    let mut files = Vec::new();
    for (position, file) in spec.configuration.files.iter().enumerate() {
        let field = format!("configuration.files[{position}]");
        let file = FileDefinition::check(file).map_err(|fault| fault.within(&field))?;
        require(paths.insert(file.path()), &field, format!("two files are named {}", file.name))?;
        files.push(file);
    }
    Ok(files)
}

fn read_ports(options: &mut Options) -> Result<(BTreeSet<String>, RangeInclusive<u16>), SpecFault> {
    let ports: BTreeSet<_> = options.list("heddle.ports").iter().map(|name| name.to_ascii_uppercase()).collect();
    if let Some(name) = ports.iter().find(|name| !is_variable_name(name)) {
        return Err(options.fault("heddle.ports", format!("expected names such as rpc,web_ui, found {name:?}")));
    }
    let range = options.read("heddle.port-range", "a range above 1023, such as 20000-29999", |text| {
        let (first, last) = text.split_once('-')?;
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (*range.start() > 1023 && !range.is_empty()).then_some(range)
    })?;
    let range = range.unwrap_or(DEFAULT_PORTS);
    if range.len() < ports.len() {
        return Err(options.fault("heddle.port-range", "holds fewer ports than heddle.ports names"));
    }
    Ok((ports, range))
}
