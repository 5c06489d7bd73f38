//! The values of `${NAME}`, as one instance or the service as a whole sees them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::component::ComponentDefinition;
use super::definition::{Definition, split_instance_name};
use super::extras::{LOG_FOLDER_MARK, TemplateVariables, WORK_FOLDER_MARK};
use super::fault::SpecFault;
use super::spec::Properties;
use super::text::{escape_xml, replace_shell_variables, substitute};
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

/// Where one revision's instances are. What is worked out from that is kept for every [`Scope`] that shares it, as it
/// grows with the service.
pub struct Directory<'a> {
    /// The known addresses that a reference stands for, by rising ordinal.
    find: &'a dyn Fn(&Reference) -> Vec<(u32, Address)>,
    /// The values of variables that stand for a whole component.
    lists: RefCell<Properties>,
    /// Every instance's variables, as they are and escaped for XML.
    peers: [OnceCell<Result<Arc<Properties>, SpecFault>>; 2],
}

impl<'a> Directory<'a> {
    pub fn new(find: &'a dyn Fn(&Reference) -> Vec<(u32, Address)>) -> Self {
        Self { find, lists: RefCell::default(), peers: Default::default() }
    }
}

/// Renders a service's text. It notes the references that it meets, and the first fault.
pub struct Scope<'a> {
    surroundings: &'a Surroundings,
    user: &'a str,
    definition: &'a Definition,
    directory: &'a Directory<'a>,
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
        directory: &'a Directory<'a>,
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
    pub(super) fn all_values(&self, is_xml: bool) -> TemplateVariables {
        let environment = self.viewpoint.iter().flat_map(|own| own.component.launch.environment.keys().cloned());
        let built_in = OWN_VARIABLES.into_iter().chain(OTHER_VARIABLES).map(String::from);
        let own = self.values(built_in.chain(environment).chain(self.own_port_names()), is_xml);
        // In a scope of their own, as offering a value is not using it: the instance must not wait for all of these.
        let peers = self.directory.peers[usize::from(is_xml)].get_or_init(|| {
            let outside = Scope::new(self.surroundings, self.user, self.definition, self.directory, None);
            let values = outside.values(outside.peer_names(), is_xml);
            outside.take_fault().map(|()| Arc::new(values))
        });
        let peers = peers.clone().inspect_err(|fault| self.refuse(fault.problem.clone())).unwrap_or_default();
        TemplateVariables { own, peers }
    }

    fn values(&self, names: impl Iterator<Item = String>, is_xml: bool) -> Properties {
        let names = names.take_while(|_| self.fault.borrow().is_none());
        let values = names.filter_map(|name| self.value(&name).map(|value| (name, value)));
        values.map(|(name, value)| (name, if is_xml { escape_xml(&value) } else { value })).collect()
    }

    fn peer_names(&self) -> impl Iterator<Item = String> {
        self.definition.components.iter().flat_map(|component| {
            let known = (self.directory.find)(&Reference { component: component.name.clone(), ordinal: None });
            let suffixes = known.into_iter().map(|(ordinal, _)| format!("-{ordinal}")).chain([String::new()]);
            suffixes.flat_map(|suffix| {
                let subject = component.name.to_ascii_uppercase() + &suffix;
                let ports = component.launch.ports.iter();
                let of_ports = ports.flat_map(|port| [format!("PORT_{port}"), format!("ADDRESS_{port}")]);
                ["HOST", "IP"]
                    .map(String::from)
                    .into_iter()
                    .chain(of_ports)
                    .map(move |what| format!("{subject}_{what}"))
            })
        })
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
        self.references.borrow_mut().insert(reference.clone());
        let look_up = || describe(&(self.directory.find)(&reference), what, port);
        Some(match ordinal {
            Some(_) => look_up(),
            None => self.directory.lists.borrow_mut().entry(name.to_owned()).or_insert_with(look_up).clone(),
        })
    }
}

/// `what` is `HOST` or `IP`, or with the name of a port `PORT` or `ADDRESS`.
fn describe(addresses: &[(u32, Address)], what: &str, port: &str) -> String {
    let mut values = addresses.iter().filter_map(|(_, address)| match what {
        "PORT" => address.ports.get(port).map(u16::to_string),
        "ADDRESS" => address.ports.get(port).map(|port| format!("{}:{port}", address.host)),
        "IP" => Some(address.ip.to_string()),
        _ => Some(address.host.to_string()),
    });
    if what == "PORT" { values.next().unwrap_or("0".to_owned()) } else { values.collect::<Vec<_>>().join(",") }
}
