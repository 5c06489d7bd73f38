//! Containers' statuses. Every heartbeat has one for each container, so messages hold them still encoded.

use bytes::Bytes;
use heddle_model::{ContainerStatus, ExitStatus, Refusal};
use prost::Message;
use smallvec::SmallVec;

use super::{known, optional, required};
use crate::direct::{Malformed, Value, Written, read_container_id, read_fields};
use crate::messages;

const CONTAINERS_OF_NODE: u64 = 3;
const USUAL_STATUS_BYTES: usize = 64;

pub fn read_status(bytes: &[u8]) -> Result<ContainerStatus, Refusal> {
    let mut status = messages::ContainerStatus::default();
    let read = read_fields(bytes, |field, value| {
        match (field, value) {
            (1, Value::Bytes(id)) => read_container_id(id, status.container_id.get_or_insert_default())?,
            (2, Value::Number(state)) => status.state = Some(state as i32),
            (3, Value::Bytes([])) => {}
            (3, Value::Bytes(text)) => status.diagnostics = Some(String::from_utf8_lossy(text).into_owned()),
            (4, Value::Number(code)) => status.exit_status = Some(code as i32),
            (5, Value::Bytes(size)) => status.resource.get_or_insert_default().merge(size).map_err(|_| Malformed)?,
            (1000, Value::Bytes(usage)) => {
                status.measured_use.get_or_insert_default().merge(usage).map_err(|_| Malformed)?;
            }
            _ => {}
        }
        Ok(())
    });
    read.map_err(|malformed| malformed.refusal("container status"))?;
    Ok(ContainerStatus {
        id: required(status.container_id, "container id")?,
        state: known::<messages::ContainerState>(status.state, "container state")?.into(),
        exit_status: ExitStatus(status.exit_status()),
        diagnostics: status.diagnostics.unwrap_or_default(),
        resource: optional(status.resource)?,
        usage: status.measured_use.map(Into::into),
    })
}

pub(super) fn read_node_status(bytes: &[u8]) -> Result<(messages::NodeStatus, Vec<ContainerStatus>), Refusal> {
    let mut encoded = SmallVec::<[&[u8]; 128]>::new();
    let read = read_fields(bytes, |field, value| {
        if let (CONTAINERS_OF_NODE, Value::Bytes(status)) = (field, value) {
            encoded.push(status);
        }
        Ok(())
    });
    let node = read.and_then(|()| messages::NodeStatus::decode(bytes).map_err(|_| Malformed));
    let node = node.map_err(|malformed| malformed.refusal("node status"))?;
    let mut containers = Vec::with_capacity(encoded.len());
    for status in encoded {
        containers.push(read_status(status)?);
    }
    Ok((node, containers))
}

pub(super) fn encoded_node_status(node: &messages::NodeStatus, containers: &[ContainerStatus]) -> Bytes {
    let mut out = Written(Vec::with_capacity(USUAL_STATUS_BYTES * (2 + containers.len())));
    out.fields_of(node);
    containers.iter().for_each(|status| out.nested(CONTAINERS_OF_NODE, |out| write_status(out, status)));
    out.0.into()
}

pub(crate) fn write_status(out: &mut Written, status: &ContainerStatus) {
    out.container_id(1, status.id);
    out.number(2, messages::ContainerState::from(status.state) as i32);
    out.bytes(3, &status.diagnostics);
    if status.exit_status != ExitStatus::INVALID {
        out.number(4, status.exit_status.0);
    }
    if let Some(resource) = &status.resource {
        out.message(5, &messages::Resource::from(resource));
    }
    if let Some(usage) = status.usage {
        out.message(1000, &messages::MeasuredUse::from(usage));
    }
}

pub(super) fn encoded_status(status: &ContainerStatus) -> Bytes {
    Written::with(|out| write_status(out, status)).0.into()
}

#[cfg(test)]
mod tests {
    use heddle_model::{ApplicationId, ContainerId, ContainerState, Resource, Usage};
    use proptest::prelude::*;

    use super::*;

    fn status() -> impl Strategy<Value = ContainerStatus> {
        let id = (0..=i64::MAX as u64, 0..=i32::MAX as u32, any::<u64>()).prop_map(|(time, number, serial)| {
            ContainerId { attempt: ApplicationId { cluster_timestamp: time, sequence: number }.attempt(number), serial }
        });
        // Lengths of one, two and three bytes.
        let diagnostics = prop_oneof![0..300usize, 16_300..16_400usize].prop_map(|length| "x".repeat(length));
        (id, any::<i32>(), diagnostics, any::<Option<u32>>()).prop_map(|(id, code, diagnostics, amount)| {
            let amount = amount.map(u64::from);
            ContainerStatus {
                resource: amount.map(|amount| Resource::new(amount, 1).with("gpu", amount % 2)),
                usage: amount.map(|memory_mb| Usage { memory_mb, ..Usage::default() }),
                ..ContainerStatus::complete(id, ExitStatus(code), diagnostics)
            }
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_status_is_written_and_read_as_its_definition_says(status in status()) {
            let defined = messages::ContainerStatus {
                container_id: Some(status.id.into()),
                state: Some(messages::ContainerState::from(ContainerState::Complete).into()),
                diagnostics: Some(status.diagnostics.clone()),
                exit_status: (status.exit_status != ExitStatus::INVALID).then_some(status.exit_status.0),
                resource: status.resource.as_ref().map(Into::into),
                measured_use: status.usage.map(Into::into),
            };
            let nested = Written::with(|out| out.nested(1, |out| write_status(out, &status))).0;
            prop_assert_eq!(&nested[1..], defined.encode_length_delimited_to_vec());
            prop_assert_eq!(read_status(&defined.encode_to_vec()), Ok(status));
        }

        #[test]
        fn a_damaged_status_is_read_as_the_generated_code_reads_it(status in status(), at: usize, byte: u8) {
            let mut bytes = encoded_status(&status).to_vec();
            let at = at % bytes.len().min(60);
            bytes[at] = byte;
            let read = read_status(&bytes);
            // Only the generated code reads groups, which no message of Hadoop's has.
            if let (Ok(defined), false) = (messages::ContainerStatus::decode(&*bytes), byte & 7 == 3) {
                prop_assert_eq!(read, read_status(&defined.encode_to_vec()));
            }
        }
    }
}
