//! What a master is given for each container: the container, its token, and a token for its node.
//!
//! Identifiers' fields go in the order of their numbers, as stock nodes write them again to check the signature.

use heddle_model::{AttemptId, Grant, NodeId, Owner, Timestamp};

use super::{CONTAINER_KIND, Issuer, NODE_KIND};
use crate::convert::signed;
use crate::direct::Written;
use crate::messages::{self, ContainerRole, ExecutionType, Token};

impl Issuer {
    pub fn node_token(&self, attempt: AttemptId, node: &NodeId, user: &str) -> Token {
        Written::with(|out| self.write_node_token(out, attempt, node, user)).decode()
    }

    pub fn container_token(&self, grant: &Grant, owner: &Owner, now: Timestamp) -> Token {
        Written::with(|out| self.write_container_token(out, grant, owner, now)).decode()
    }

    pub(super) fn container(&self, grant: &Grant, owner: &Owner, now: Timestamp) -> messages::Container {
        Written::with(|out| self.write_signed_container(out, grant, owner, now)).decode()
    }

    pub(super) fn write_node_token_entry(&self, out: &mut Written, attempt: AttemptId, node: &NodeId, user: &str) {
        out.node_id(1, node);
        out.nested(2, |out| self.write_node_token(out, attempt, node, user));
    }

    pub(super) fn write_signed_container(&self, out: &mut Written, grant: &Grant, owner: &Owner, now: Timestamp) {
        write_container(out, grant, |out| out.nested(6, |out| self.write_container_token(out, grant, owner, now)));
    }

    fn write_node_token(&self, out: &mut Written, attempt: AttemptId, node: &NodeId, user: &str) {
        let key = self.keys.node.current();
        let identifier = |out: &mut Written| {
            out.attempt_id(1, attempt);
            out.node_id(2, node);
            out.bytes(3, user);
            out.number(4, key.id());
        };
        key.write_token(out, NODE_KIND, identifier, Some(node));
    }

    fn write_container_token(&self, out: &mut Written, grant: &Grant, owner: &Owner, now: Timestamp) {
        let key = self.keys.container.current();
        let identifier = |out: &mut Written| {
            out.container_id(1, grant.id);
            out.address(2, &grant.node.host, grant.node.port);
            out.bytes(3, &*owner.user);
            out.message(4, &messages::Resource::from(&grant.resource));
            out.number(5, signed::<i64>((now + self.container_token_lifetime).0));
            out.number(6, key.id());
            out.number(7, self.manager_id.cast_signed());
            out.nested(8, |out| out.number(1, grant.priority));
            out.number(9, signed::<i64>(grant.granted_at.0));
            if let Some(logs) = owner.log_aggregation.as_deref() {
                out.message(10, &messages::LogAggregationContext::from(logs));
            }
            out.bytes(11, grant.partition.as_deref().unwrap_or_default());
            out.number(12, if grant.is_master { ContainerRole::Master } else { ContainerRole::Task } as i32);
            out.number(13, ExecutionType::Guaranteed as i32);
            out.number(14, signed::<i32>(grant.version));
            out.number(15, grant.request_id);
            grant.tags.iter().for_each(|tag| out.bytes(16, &**tag));
        };
        key.write_token(out, CONTAINER_KIND, identifier, Some(&grant.node));
    }
}

/// Writes the fields of a `Container`. `token` adds that field, if it is to have it.
pub(super) fn write_container(out: &mut Written, grant: &Grant, token: impl FnOnce(&mut Written)) {
    out.container_id(1, grant.id);
    out.node_id(2, &grant.node);
    out.address(3, &grant.node.host, grant.http_port);
    out.message(4, &messages::Resource::from(&grant.resource));
    out.nested(5, |out| out.number(1, grant.priority));
    token(out);
    out.number(7, ExecutionType::Guaranteed as i32);
    out.number(8, grant.request_id);
    out.number(9, signed::<i32>(grant.version));
    grant.tags.iter().for_each(|tag| out.bytes(10, &**tag));
}
