//! Ids, resources, access lists and containers.

use heddle_model::{
    Acl, ApplicationAcls, ApplicationId, AttemptId, ContainerId, ContainerState, FinalStatus, NodeId, Refusal,
    Resource, Signal, Usage,
};

use super::{in_range, invalid, known, number, present, required, same_variants, signed};
use crate::messages;

/// More types than any cluster has, and few enough that building a resource stays cheap.
const MOST_RESOURCE_TYPES: usize = 256;

same_variants!(ContainerState, messages::ContainerState, New | Running | Complete);
same_variants!(FinalStatus, messages::FinalStatus, Undefined | Succeeded | Failed | Killed | Ended);
same_variants!(Signal, messages::SignalCommand, ThreadDump | GracefulShutdown | ForcefulShutdown);

impl From<ApplicationId> for messages::ApplicationId {
    fn from(id: ApplicationId) -> Self {
        Self { id: Some(signed(id.sequence)), cluster_timestamp: Some(signed(id.cluster_timestamp)) }
    }
}

impl TryFrom<messages::ApplicationId> for ApplicationId {
    type Error = Refusal;

    fn try_from(id: messages::ApplicationId) -> Result<Self, Refusal> {
        let (timestamp, sequence) = ("application id's cluster timestamp", "application id's number");
        Ok(Self {
            cluster_timestamp: in_range(present(id.cluster_timestamp, timestamp)?, timestamp)?,
            sequence: in_range(present(id.id, sequence)?, sequence)?,
        })
    }
}

impl From<AttemptId> for messages::AttemptId {
    fn from(id: AttemptId) -> Self {
        Self { application_id: Some(id.application.into()), attempt: Some(signed(id.number)) }
    }
}

impl TryFrom<messages::AttemptId> for AttemptId {
    type Error = Refusal;

    fn try_from(id: messages::AttemptId) -> Result<Self, Refusal> {
        let number = in_range(present(id.attempt, "attempt number")?, "attempt number")?;
        Ok(Self { application: required(id.application_id, "application id")?, number })
    }
}

impl From<ContainerId> for messages::ContainerId {
    fn from(id: ContainerId) -> Self {
        Self { attempt_id: Some(id.attempt.into()), id: Some(id.serial.cast_signed()) }
    }
}

impl TryFrom<messages::ContainerId> for ContainerId {
    type Error = Refusal;

    fn try_from(id: messages::ContainerId) -> Result<Self, Refusal> {
        let serial = present(id.id, "container number")?.cast_unsigned();
        Ok(Self { attempt: required(id.attempt_id, "container's attempt id")?, serial })
    }
}

impl From<&NodeId> for messages::NodeId {
    fn from(id: &NodeId) -> Self {
        Self { host: Some(String::from(&*id.host)), port: Some(id.port.into()) }
    }
}

impl TryFrom<messages::NodeId> for NodeId {
    type Error = Refusal;

    /// Port 0 is allowed: `rmadmin` means every node of the host by it.
    fn try_from(id: messages::NodeId) -> Result<Self, Refusal> {
        let host = present(id.host.as_deref().filter(|host| !host.is_empty()), "node's host")?;
        if host.len() > 255 || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]%".contains(&byte)) {
            return Err(invalid(format!(
                "{:?} is not a host name or address",
                host.chars().take(80).collect::<String>()
            )));
        }
        Ok(Self::new(host, in_range(id.port(), "node's port")?))
    }
}

impl From<i32> for messages::Priority {
    fn from(priority: i32) -> Self {
        Self { priority: Some(priority) }
    }
}

impl From<&Resource> for messages::Resource {
    fn from(resource: &Resource) -> Self {
        let named = resource.custom().map(|(name, amount)| messages::NamedResource {
            name: name.to_owned(),
            value: Some(signed(amount)),
            units: Some(String::new()),
            kind: Some(messages::ResourceKind::Countable.into()),
        });
        Self {
            memory: Some(signed(resource.memory_mb)),
            virtual_cores: Some(signed(resource.vcores)),
            named: named.collect(),
        }
    }
}

impl TryFrom<messages::Resource> for Resource {
    type Error = Refusal;

    fn try_from(message: messages::Resource) -> Result<Self, Refusal> {
        if message.named.len() > MOST_RESOURCE_TYPES {
            return Err(invalid(format!("a resource may name at most {MOST_RESOURCE_TYPES} types")));
        }
        let mut resource =
            Self::new(in_range(message.memory(), "memory")?, in_range(message.virtual_cores(), "vcores")?);
        // Hadoop 3 repeats memory and vcores by name, and does not read those copies itself.
        for named in message.named.iter().filter(|named| ![Self::MEMORY, Self::VCORES].contains(&&*named.name)) {
            let amount = u64::try_from(named.value()).ok().and_then(|value| in_base_units(value, named.units()));
            let amount = amount.ok_or_else(|| {
                invalid(format!("{}{} is not an amount of {:?}", named.value(), named.units(), named.name))
            })?;
            resource.set(&named.name, amount);
        }
        Ok(resource)
    }
}

/// `None` if the unit is not one of YARN's, or the amount is not a whole number of base units.
fn in_base_units(amount: u64, unit: &str) -> Option<u64> {
    match ["m", "u", "n", "p"].iter().zip(1..).find(|(fraction, _)| **fraction == unit) {
        Some((_, power)) => amount.is_multiple_of(1000u64.pow(power)).then(|| amount / 1000u64.pow(power)),
        None => Some(amount.saturating_mul(heddle_model::unit_size(unit)?)),
    }
}

/// Memory, vcores and the `custom` types.
pub fn resource_types(custom: &[String]) -> Vec<messages::ResourceType> {
    let custom = custom.iter().map(|name| (name.as_str(), ""));
    let describe = |(name, units): (&str, &str)| messages::ResourceType {
        name: name.to_owned(),
        units: Some(units.to_owned()),
        kind: Some(messages::ResourceKind::Countable.into()),
    };
    [(Resource::MEMORY, "Mi"), (Resource::VCORES, "")].into_iter().chain(custom).map(describe).collect()
}

pub(super) fn write_acls(acls: &ApplicationAcls) -> Vec<messages::AclEntry> {
    let entry = |(access, acl): (messages::AccessKind, &Option<Acl>)| {
        Some(messages::AclEntry { access: Some(access.into()), acl: Some(acl.as_ref()?.to_string()) })
    };
    let lists = [(messages::AccessKind::View, &acls.view), (messages::AccessKind::Modify, &acls.modify)];
    lists.into_iter().filter_map(entry).collect()
}

pub(super) fn read_acls(entries: &[messages::AclEntry]) -> Result<ApplicationAcls, Refusal> {
    let mut acls = ApplicationAcls::default();
    for entry in entries {
        *match known(entry.access, "kind of access list")? {
            messages::AccessKind::View => &mut acls.view,
            messages::AccessKind::Modify => &mut acls.modify,
        } = Some(Acl::parse(entry.acl()));
    }
    Ok(acls)
}

impl From<Usage> for messages::MeasuredUse {
    fn from(Usage { memory_mb, peak_memory_mb, virtual_memory_mb, millicores }: Usage) -> Self {
        Self { memory_mb: Some(memory_mb), peak_memory_mb, virtual_memory_mb, millicores }
    }
}

impl From<messages::MeasuredUse> for Usage {
    fn from(measured: messages::MeasuredUse) -> Self {
        let messages::MeasuredUse { peak_memory_mb, virtual_memory_mb, millicores, .. } = measured;
        Self { memory_mb: measured.memory_mb(), peak_memory_mb, virtual_memory_mb, millicores }
    }
}

impl From<Usage> for messages::Utilization {
    fn from(usage: Usage) -> Self {
        Self {
            physical_memory: Some(signed(usage.memory_mb)),
            virtual_memory: usage.virtual_memory_mb.map(signed),
            cpu: usage.millicores.map(|millicores| millicores as f32 / 1000.0),
            measured_use: Some(usage.into()),
        }
    }
}

impl messages::Utilization {
    /// Stock nodes send a negative number for what they have not measured.
    pub(super) fn usage(self) -> Option<Usage> {
        self.measured_use.map(Into::into).or_else(|| {
            Some(Usage {
                memory_mb: self.physical_memory?.try_into().ok()?,
                peak_memory_mb: None,
                virtual_memory_mb: self.virtual_memory.and_then(|megabytes| megabytes.try_into().ok()),
                millicores: self.cpu.filter(|cores| *cores >= 0.0).map(|cores| (cores * 1000.0) as u32),
            })
        })
    }
}

impl From<(ContainerId, Signal)> for messages::SignalRequest {
    fn from((container, signal): (ContainerId, Signal)) -> Self {
        Self { container_id: Some(container.into()), command: number::<messages::SignalCommand>(signal) }
    }
}

impl TryFrom<messages::SignalRequest> for (ContainerId, Signal) {
    type Error = Refusal;

    fn try_from(request: messages::SignalRequest) -> Result<Self, Refusal> {
        let command: messages::SignalCommand = known(request.command, "signal command")?;
        Ok((required(request.container_id, "container id")?, command.into()))
    }
}
