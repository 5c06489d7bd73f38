//! The values of `${NAME}`, as one instance or the service as a whole sees them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::component::ComponentDefinition;
use super::definition::{Definition, split_instance_name};
use super::extras::{LOG_FOLDER_MARK, WORK_FOLDER_MARK};
use super::fault::SpecFault;
use super::spec::Properties;
use super::text::{replace_shell_variables, substitute};
use crate::{ContainerId, ResourceUrl};

/// The most text that variables may add to one launch, which stops definitions that double at each step.
const EXPANSION_LIMIT: usize = 4 << 20;
/// What a look-up costs beyond its text, so that empty values cannot be multiplied for free.
const LOOKUP_COST: usize = 32;
const DEEPEST_NESTING: usize = 32;

/// Variables with one value for the instance, which it also gets in its environment.
pub(super) const OWN_VARIABLES: [&str; 11] = [
    "SERVICE_NAME",
    "COMPONENT_NAME",
    "COMPONENT_INSTANCE_NAME",
    "COMPONENT_ID",
    "THIS_HOST",
    "DOMAIN",
    "CLUSTER_FS_URI",
    "CLUSTER_FS_HOST",
    "CLUSTER_ZK_QUORUM",
    "SERVICE_ZK_PATH",
    "SERVICE_HDFS_DIR",
];
/// Variables that are not exported: the node or the script sets these, or a shell cannot name them.
const OTHER_VARIABLES: [&str; 6] =
    ["USER", "CONTAINER_ID", "WORK_DIR", "LOG_DIR", "SERVICE_NAME.lc", "COMPONENT_NAME.lc"];

/// Facts about the cluster that Yarnfiles can refer to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surroundings {
    pub file_system: String,
    pub zookeeper: String,
    pub domain: String,
}

impl Default for Surroundings {
    fn default() -> Self {
        Self { file_system: "file:///".to_owned(), zookeeper: "localhost:2181".to_owned(), domain: String::new() }
    }
}

/// Where an instance is, or last was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: Arc<str>,
    pub ip: IpAddr,
    pub ports: BTreeMap<String, u16>,
}

/// One instance, or without an ordinal all instances, of a component.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub component: String,
    pub ordinal: Option<u32>,
}

/// The instance that text is rendered for.
#[derive(Clone, Copy)]
pub struct Viewpoint<'a> {
    pub component: &'a ComponentDefinition,
    pub ordinal: u32,
    pub container: ContainerId,
    pub address: &'a Address,
}

/// The known addresses that a reference stands for, by rising ordinal.
pub type Directory<'a> = &'a dyn Fn(&Reference) -> Vec<(u32, Address)>;

/// Renders a service's text. It notes the references that it meets, and the first fault.
pub struct Scope<'a> {
    surroundings: &'a Surroundings,
    user: &'a str,
    definition: &'a Definition,
    directory: Directory<'a>,
    pub(super) viewpoint: Option<Viewpoint<'a>>,
    expanded: Cell<usize>,
    /// Environment variables being expanded. One that refers to itself means the node's variable of that name.
    expanding: RefCell<Vec<String>>,
    references: RefCell<BTreeSet<Reference>>,
    fault: RefCell<Option<SpecFault>>,
}

/// A user's name as YARN's registry writes it in paths and DNS names.
pub fn registry_user(user: &str) -> String {
    user.to_lowercase().replace('_', "-")
}

impl<'a> Scope<'a> {
    pub fn new(
        surroundings: &'a Surroundings,
        user: &'a str,
        definition: &'a Definition,
        directory: Directory<'a>,
        viewpoint: Option<Viewpoint<'a>>,
    ) -> Self {
        let (expanded, expanding, references, fault) = Default::default();
        Self { surroundings, user, definition, directory, viewpoint, expanded, expanding, references, fault }
    }

    /// The service's quick links.
    pub fn links(&self) -> Properties {
        self.definition.links.iter().map(|(label, link)| (label.clone(), self.fill(link))).collect()
    }

    pub(super) fn fill(&self, text: &str) -> String {
        substitute(&text.replace("<LOG_DIR>", "${LOG_DIR}"), |name| self.value(name))
    }

    pub(super) fn value(&self, name: &str) -> Option<String> {
        if self.fault.borrow().is_some() {
            return None;
        }
        let value = self.environment(name).or_else(|| self.built_in(name)).or_else(|| self.peer(name))?;
        self.expanded.set(self.expanded.get() + value.len() + LOOKUP_COST);
        if self.expanded.get() > EXPANSION_LIMIT {
            self.refuse(format!("variables expand to more than {} MB", EXPANSION_LIMIT >> 20));
        }
        Some(value)
    }

    /// Every variable, for a template that only the node can read.
    pub(super) fn all_values(&self) -> Properties {
        let mut names: Vec<String> = OWN_VARIABLES.iter().chain(&OTHER_VARIABLES).map(|&name| name.into()).collect();
        names.extend(self.viewpoint.iter().flat_map(|own| own.component.launch.environment.keys().cloned()));
        names.extend(self.own_port_names());
        for component in &self.definition.components {
            let known = (self.directory)(&Reference { component: component.name.clone(), ordinal: None });
            let whole = component.name.to_ascii_uppercase();
            for subject in known.iter().map(|(ordinal, _)| format!("{whole}-{ordinal}")).chain([whole.clone()]) {
                names.extend([format!("{subject}_HOST"), format!("{subject}_IP")]);
                for port in &component.launch.ports {
                    names.extend([format!("{subject}_PORT_{port}"), format!("{subject}_ADDRESS_{port}")]);
                }
            }
        }
        // Offering a value is not using it: the instance must not wait for all of these.
        let used = self.references.take();
        let values = names.into_iter().filter_map(|name| self.value(&name).map(|value| (name, value))).collect();
        self.references.replace(used);
        values
    }

    pub(super) fn own_port_names(&self) -> impl Iterator<Item = String> {
        self.viewpoint.iter().flat_map(|own| own.address.ports.keys()).map(|name| format!("PORT_{name}"))
    }

    pub(super) fn references(&self) -> BTreeSet<Reference> {
        self.references.borrow().clone()
    }

    pub(super) fn take_fault(&self) -> Result<(), SpecFault> {
        self.fault.take().map_or(Ok(()), Err)
    }

    /// An absolute path is on the default file system, and a relative one in the user's home there, as in Hadoop.
    pub(super) fn locate(&self, path: &str) -> Option<ResourceUrl> {
        if path.contains(":/") {
            return ResourceUrl::parse(path);
        }
        let is_local = self.surroundings.file_system.starts_with("file:");
        let home = (!path.starts_with('/')).then(|| format!("/user/{}/", self.user));
        if is_local && home.is_some() {
            return None;
        }
        ResourceUrl::parse(&self.on_file_system(&(home.unwrap_or_default() + path)))
    }

    fn on_file_system(&self, absolute_path: &str) -> String {
        let file_system = &self.surroundings.file_system;
        format!("{}{absolute_path}", file_system.strip_suffix('/').unwrap_or(file_system))
    }

    fn refuse(&self, problem: String) {
        self.fault.borrow_mut().get_or_insert(SpecFault::new("configuration", problem));
    }

    fn environment(&self, name: &str) -> Option<String> {
        let environment = &self.viewpoint?.component.launch.environment;
        let text = environment.get(name)?;
        if self.expanding.borrow().iter().any(|outer| outer == name) {
            return None;
        }
        if self.expanding.borrow().len() == DEEPEST_NESTING {
            self.refuse(format!("env variables refer to each other more than {DEEPEST_NESTING} deep"));
            return None;
        }
        self.expanding.borrow_mut().push(name.to_owned());
        let brace = |name: &str, written: &str| match environment.contains_key(name) || name.starts_with("PORT_") {
            true if self.expanding.borrow().iter().all(|outer| outer != name) => format!("${{{name}}}"),
            _ => written.to_owned(),
        };
        let value = self.fill(&replace_shell_variables(text, str::to_owned, brace));
        self.expanding.borrow_mut().pop();
        Some(value)
    }

    fn built_in(&self, name: &str) -> Option<String> {
        let (service, own) = (&self.definition.name, self.viewpoint);
        Some(match name {
            "SERVICE_NAME" | "SERVICE_NAME.lc" => service.clone(),
            "USER" => registry_user(self.user),
            "DOMAIN" => self.surroundings.domain.clone(),
            "CLUSTER_FS_URI" => self.surroundings.file_system.clone(),
            "CLUSTER_FS_HOST" => ResourceUrl::parse(&self.on_file_system("/"))?.host,
            "CLUSTER_ZK_QUORUM" => self.surroundings.zookeeper.clone(),
            "SERVICE_ZK_PATH" => format!("/services/users/{}/{service}", self.user),
            "SERVICE_HDFS_DIR" => self.on_file_system(&format!("/user/{}/.yarn/services/{service}", self.user)),
            "COMPONENT_NAME" | "COMPONENT_NAME.lc" => own?.component.name.clone(),
            "COMPONENT_INSTANCE_NAME" => format!("{}-{}", own?.component.name, own?.ordinal),
            "COMPONENT_ID" => own?.ordinal.to_string(),
            "CONTAINER_ID" => own?.container.to_string(),
            "THIS_HOST" => own?.address.host.to_string(),
            "WORK_DIR" => own.map(|_| WORK_FOLDER_MARK)?.to_owned(),
            "LOG_DIR" => own.map(|_| LOG_FOLDER_MARK)?.to_owned(),
            _ => own?.address.ports.get(name.strip_prefix("PORT_")?)?.to_string(),
        })
    }

    /// `MASTER_HOST`, `MASTER-0_IP`, `MASTER_PORT_RPC`, `MASTER_ADDRESS_RPC` and the like.
    fn peer(&self, name: &str) -> Option<String> {
        let (subject, wanted) = name.split_once('_')?;
        let subject = Some(subject).filter(|text| !text.contains(char::is_lowercase))?.to_ascii_lowercase();
        let (component, ordinal) = match self.definition.component(&subject) {
            Some(component) => (component, None),
            None => {
                let (component, ordinal) = split_instance_name(&subject)?;
                (self.definition.component(component)?, Some(ordinal))
            }
        };
        let (what, port) = wanted.split_once('_').unwrap_or((wanted, ""));
        match (what, port) {
            ("HOST" | "IP", "") => {}
            ("PORT" | "ADDRESS", _) if component.launch.ports.contains(port) => {}
            ("PORT" | "ADDRESS", _) if !port.is_empty() => {
                self.refuse(format!("${{{name}}}: {} has no such port in heddle.ports", component.name));
                return None;
            }
            _ => return None,
        }
        let reference = Reference { component: component.name.clone(), ordinal };
        let addresses = (self.directory)(&reference);
        self.references.borrow_mut().insert(reference);
        let mut values = addresses.iter().filter_map(|(_, address)| match what {
            "PORT" => address.ports.get(port).map(u16::to_string),
            "ADDRESS" => address.ports.get(port).map(|port| format!("{}:{port}", address.host)),
            "IP" => Some(address.ip.to_string()),
            _ => Some(address.host.to_string()),
        });
        Some(if what == "PORT" {
            values.next().unwrap_or("0".to_owned())
        } else {
            values.collect::<Vec<_>>().join(",")
        })
    }
}
