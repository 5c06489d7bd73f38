//! A Yarnfile once it is checked. Whatever passes here can be launched: later steps find no new fault in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::component::ComponentDefinition;
use super::fault::{SpecFault, require, suggestion};
use super::spec::{Properties, ServiceSpec};
use super::variables::{Address, Directory, Reference, Scope, Surroundings, Viewpoint};
use crate::{ApplicationId, ContainerId};

/// The most instances of one service or run.
pub const MOST_INSTANCES: u32 = 100_000;
const MOST_COMPONENTS: usize = 256;
/// For one launch of each component together, which bounds the work of checking a spec.
const MOST_RENDERED_BYTES: usize = 16 << 20;
/// The length of a DNS label.
const LONGEST_NAME: usize = 63;

/// A checked service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub queue: Option<String>,
    pub lifetime: Option<Duration>,
    /// Each comes after all that it depends on.
    pub components: Vec<Arc<ComponentDefinition>>,
    pub links: Properties,
}

impl Definition {
    pub fn check(spec: &ServiceSpec, surroundings: &Surroundings) -> Result<Self, SpecFault> {
        check_service_fields(spec)?;
        let mut components = Vec::<ComponentDefinition>::new();
        for (position, component) in spec.components.iter().enumerate() {
            check_name(&component.name).map_err(|fault| fault.within_component(&position.to_string()))?;
            let within = |fault: SpecFault| fault.within_component(&component.name);
            let is_new = components.iter().all(|earlier| earlier.name != component.name);
            require(is_new, "name", "two components have this name").map_err(within)?;
            let owner = split_instance_name(&component.name).map(|(owner, _)| owner);
            let is_clear = spec.components.iter().all(|other| Some(other.name.as_str()) != owner);
            require(is_clear, "name", "is also the name of another component's instance").map_err(within)?;
            components.push(ComponentDefinition::check(&spec.merged(component)).map_err(within)?);
        }
        let total: u64 = components.iter().map(|component| u64::from(component.count)).sum();
        require(total <= MOST_INSTANCES.into(), "components", format!("at most {MOST_INSTANCES} instances in all"))?;
        check_component_names(&components)?;
        let mut definition = Self {
            name: spec.name.clone(),
            queue: spec.queue.clone().filter(|queue| !queue.is_empty()),
            lifetime: spec.lifetime.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds as u64)),
            components: in_dependency_order(components)?,
            links: spec.quicklinks.clone(),
        };
        let mut rendered_bytes = 0;
        for position in 0..definition.components.len() {
            let component = &definition.components[position];
            let references = definition
                .rehearse(component, surroundings, &mut rendered_bytes)
                .map_err(|fault| fault.within_component(&component.name))?;
            Arc::make_mut(&mut definition.components[position]).references = references;
        }
        definition.check_links(surroundings)?;
        Ok(definition)
    }

    pub fn component(&self, name: &str) -> Option<&Arc<ComponentDefinition>> {
        self.components.iter().find(|component| component.name == name)
    }

    /// Renders a launch with made-up addresses, to find its faults now and to learn which instances it refers to.
    fn rehearse(
        &self,
        component: &ComponentDefinition,
        surroundings: &Surroundings,
        rendered_bytes: &mut usize,
    ) -> Result<BTreeSet<Reference>, SpecFault> {
        let ports = component.launch.ports.iter().map(|name| (name.clone(), 1)).collect();
        let address = Address { host: "host".into(), ip: [127, 0, 0, 1].into(), ports };
        let container = ContainerId::new(ApplicationId { cluster_timestamp: 0, sequence: 0 }.attempt(1), 0, 1);
        let viewpoint = Viewpoint { component, ordinal: 0, container, address: &address };
        let directory = Directory::new(&|_| Vec::new());
        let scope = Scope::new(surroundings, "user", self, &directory, Some(viewpoint));
        *rendered_bytes += scope.launch()?.extras.files.iter().map(|file| file.content.len()).sum::<usize>();
        let problem = format!("the components' files and commands come to more than {} MB", MOST_RENDERED_BYTES >> 20);
        require(*rendered_bytes <= MOST_RENDERED_BYTES, "configuration", problem)?;
        scope.probe()?;
        let references = scope.references();
        for Reference { component: target, .. } in &references {
            let problem = format!("refers to {target}, which starts only once {} is ready", component.name);
            require(!self.depends_on(target, &component.name), "configuration", problem)?;
        }
        Ok(references)
    }

    fn check_links(&self, surroundings: &Surroundings) -> Result<(), SpecFault> {
        let directory = Directory::new(&|_| Vec::new());
        let scope = Scope::new(surroundings, "user", self, &directory, None);
        scope.links();
        scope.take_fault().map_err(|fault| SpecFault::new("quicklinks", fault.problem))
    }

    fn depends_on(&self, dependent: &str, dependency: &str) -> bool {
        let mut needed = BTreeSet::from([dependent]);
        for component in self.components.iter().rev() {
            if needed.contains(component.name.as_str()) {
                needed.extend(component.dependencies.iter().map(String::as_str));
            }
        }
        dependent != dependency && needed.contains(dependency)
    }
}

/// `worker-3` is the component `worker` and the ordinal 3.
pub fn split_instance_name(name: &str) -> Option<(&str, u32)> {
    let (component, digits) = name.rsplit_once('-')?;
    digits.parse().ok().filter(|ordinal: &u32| ordinal.to_string() == digits).map(|ordinal| (component, ordinal))
}

fn check_name(name: &str) -> Result<(), SpecFault> {
    require(!name.is_empty(), "name", "is required")?;
    let is_allowed = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit() || character == '-';
    let is_valid = name.starts_with(|first: char| first.is_ascii_lowercase()) && name.chars().all(is_allowed);
    require(name.len() <= LONGEST_NAME, "name", format!("is longer than {LONGEST_NAME} characters"))?;
    require(is_valid, "name", format!("{name:?} must be a lower-case letter, then such letters, digits or hyphens"))
}

fn check_service_fields(spec: &ServiceSpec) -> Result<(), SpecFault> {
    check_name(&spec.name)?;
    require(spec.name != "version", "name", "`version` is taken by YARN's REST interface")?;
    require(!spec.version.is_empty(), "version", "is required")?;
    require(spec.lifetime.is_none_or(|seconds| seconds >= -1), "lifetime", "must be seconds, or -1 for unlimited")?;
    require(!spec.components.is_empty(), "components", "at least one is required")?;
    require(spec.components.len() <= MOST_COMPONENTS, "components", format!("at most {MOST_COMPONENTS}"))?;
    require(spec.dependencies.is_empty(), "dependencies", "waiting for other services is not supported yet")?;
    require(spec.docker_client_config.is_none(), "docker_client_config", "Docker is not supported yet")?;
    let has_no_principal = spec.kerberos_principal.values().all(String::is_empty);
    require(has_no_principal, "kerberos_principal", "logging in from a keytab is not supported yet")
}

/// Dependencies and placement targets must name components.
fn check_component_names(components: &[ComponentDefinition]) -> Result<(), SpecFault> {
    let names = || components.iter().map(|component| component.name.as_str());
    for component in components {
        let dependencies = component.dependencies.iter().map(|name| ("dependencies", name));
        let targets = component.launch.placement.targets.iter().map(|name| ("placement_policy.target_tags", name));
        for (field, name) in dependencies.chain(targets) {
            if !names().any(|known| known == name) {
                let problem = format!("there is no component {name:?}{}", suggestion(name, names()));
                return Err(SpecFault::new(field, problem).within_component(&component.name));
            }
        }
    }
    Ok(())
}

fn in_dependency_order(mut rest: Vec<ComponentDefinition>) -> Result<Vec<Arc<ComponentDefinition>>, SpecFault> {
    let mut ordered = Vec::new();
    let mut names = BTreeSet::new();
    while !rest.is_empty() {
        let is_free = |component: &ComponentDefinition| component.dependencies.iter().all(|name| names.contains(name));
        let position = rest.iter().position(is_free).ok_or_else(|| describe_cycle(&rest))?;
        names.insert(rest[position].name.clone());
        ordered.push(Arc::new(rest.remove(position)));
    }
    Ok(ordered)
}

/// Every one of `stuck` depends on another of them, so following dependencies must come round.
fn describe_cycle(stuck: &[ComponentDefinition]) -> SpecFault {
    let mut path = Vec::<&str>::new();
    let mut current = &stuck[0];
    while !path.contains(&current.name.as_str()) {
        path.push(&current.name);
        current = stuck.iter().find(|next| current.dependencies.contains(&next.name)).unwrap_or(current);
    }
    let cycle: Vec<_> = path.into_iter().skip_while(|name| *name != current.name).chain([&*current.name]).collect();
    SpecFault::new("dependencies", format!("they form a cycle: {}", cycle.join(" -> "))).within_component(&current.name)
}
