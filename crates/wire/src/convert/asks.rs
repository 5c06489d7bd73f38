//! Asks, scheduling requests, constraints and updates.

use std::time::Duration;

use heddle_model::{
    Ask, Constraint, Place, Refusal, RefusalKind, SchedulingRequest, Scope, Target, UpdateKind, UpdateRequest,
};

use super::{all, each, in_range, invalid, known, milliseconds, number, optional, present, required};
use super::{same_variants, signed, strings, texts, unsigned};
use crate::messages::{self, AttributeOperator, CompositeKind, TargetKind};

/// The attribute under which YARN's constraints name a partition.
const PARTITION_KEY: &str = "yarn_node_partition/";

same_variants!(UpdateKind, messages::UpdateKind, Increase | Decrease | Promote | Demote);

/// Masters tell a bad ask from other errors by its class.
pub(super) fn about_an_ask<T>(read: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    read().map_err(|refusal| RefusalKind::InvalidAsk.because(format!("invalid resource request: {refusal}")))
}

impl From<&Ask> for messages::ResourceRequest {
    fn from(ask: &Ask) -> Self {
        Self {
            priority: Some(ask.priority.into()),
            place: Some(ask.place.name().to_owned()),
            resource: Some((&ask.size).into()),
            count: Some(signed(ask.count)),
            relax_locality: Some(ask.relax_locality),
            label: ask.partition.as_deref().map(str::to_owned),
            request_id: Some(ask.request_id),
        }
    }
}

/// An ask for opportunistic containers gets guaranteed ones, as on a stock cluster that has not enabled them.
impl TryFrom<messages::ResourceRequest> for Ask {
    type Error = Refusal;

    fn try_from(ask: messages::ResourceRequest) -> Result<Self, Refusal> {
        about_an_ask(|| {
            Ok(Self {
                priority: present(ask.priority, "priority")?.priority(),
                request_id: ask.request_id(),
                place: Place::parse(present(ask.place.as_deref(), "resource name")?),
                count: in_range(ask.count(), "number of containers")?,
                relax_locality: ask.relax_locality(),
                partition: ask.label.as_deref().map(|label| label.trim().into()),
                size: required(ask.resource, "capability")?,
            })
        })
    }
}

impl From<&SchedulingRequest> for messages::SchedulingRequest {
    fn from(request: &SchedulingRequest) -> Self {
        Self {
            request_id: Some(request.request_id),
            priority: Some(request.priority.into()),
            execution_type: Some(messages::ExecutionTypeRequest::default()),
            tags: strings(&request.tags),
            sizing: Some(messages::Sizing {
                count: Some(signed(request.count)),
                resource: Some((&request.size).into()),
            }),
            constraint: request.constraint.as_ref().map(Into::into),
        }
    }
}

impl TryFrom<messages::SchedulingRequest> for SchedulingRequest {
    type Error = Refusal;

    fn try_from(request: messages::SchedulingRequest) -> Result<Self, Refusal> {
        about_an_ask(|| {
            let request_id = request.request_id();
            let sizing = present(request.sizing, "sizing")?;
            Ok(Self {
                priority: request.priority.unwrap_or_default().priority(),
                request_id,
                count: in_range(sizing.count(), "number of allocations")?,
                size: required(sizing.resource, "size")?,
                tags: texts(request.tags),
                constraint: optional(request.constraint)?,
            })
        })
    }
}

impl From<&Constraint> for messages::Constraint {
    fn from(constraint: &Constraint) -> Self {
        let composite = |kind: CompositeKind, children, timed_children| Self {
            simple: None,
            composite: Some(messages::CompositeConstraint { kind: Some(kind.into()), children, timed_children }),
        };
        let timed = |(constraint, delay): &(Constraint, Duration)| messages::TimedConstraint {
            constraint: Some(constraint.into()),
            delay: signed(milliseconds(*delay)),
            unit: None,
        };
        match constraint {
            Constraint::Single { scope, targets, minimum, maximum } => {
                let simple = messages::SimpleConstraint {
                    scope: if *scope == Scope::Node { "node" } else { "rack" }.to_owned(),
                    targets: each(targets),
                    min_cardinality: Some(signed(*minimum)),
                    max_cardinality: Some(signed(*maximum)),
                    attribute_operator: None,
                };
                Self { simple: Some(simple), composite: None }
            }
            Constraint::And(children) => composite(CompositeKind::And, each(children), Vec::new()),
            Constraint::Or(children) => composite(CompositeKind::Or, each(children), Vec::new()),
            Constraint::DelayedOr(children) => {
                composite(CompositeKind::DelayedOr, Vec::new(), children.iter().map(timed).collect())
            }
        }
    }
}

/// The decoder's limit on nesting bounds the recursion.
impl TryFrom<messages::Constraint> for Constraint {
    type Error = Refusal;

    fn try_from(constraint: messages::Constraint) -> Result<Self, Refusal> {
        if let Some(simple) = constraint.simple {
            return simple.try_into();
        }
        let composite = present(constraint.composite, "constraint's content")?;
        Ok(match known(composite.kind, "kind of composite constraint")? {
            CompositeKind::And => Self::And(all(composite.children)?),
            CompositeKind::Or => Self::Or(all(composite.children)?),
            CompositeKind::DelayedOr => Self::DelayedOr(all(composite.timed_children)?),
        })
    }
}

impl TryFrom<messages::SimpleConstraint> for Constraint {
    type Error = Refusal;

    fn try_from(simple: messages::SimpleConstraint) -> Result<Self, Refusal> {
        let scope = match simple.scope.to_ascii_lowercase().as_str() {
            "node" => Scope::Node,
            "rack" => Scope::Rack,
            other => return Err(invalid(format!("a constraint's scope is node or rack, not {other:?}"))),
        };
        let (minimum, maximum) = match (simple.attribute_operator(), simple.max_cardinality) {
            (AttributeOperator::Equal, _) => (1, u32::MAX),
            (AttributeOperator::NotEqual, _) => (0, 0),
            (AttributeOperator::None, None | Some(i32::MAX)) => (unsigned(simple.min_cardinality()), u32::MAX),
            (AttributeOperator::None, Some(maximum)) => {
                (unsigned(simple.min_cardinality()), in_range(maximum, "maximum cardinality")?)
            }
        };
        if minimum > maximum {
            return Err(invalid(format!("a constraint's cardinality cannot be from {minimum} to {maximum}")));
        }
        Ok(Self::Single { scope, targets: all(simple.targets)?, minimum, maximum })
    }
}

impl TryFrom<messages::TimedConstraint> for (Constraint, Duration) {
    type Error = Refusal;

    fn try_from(timed: messages::TimedConstraint) -> Result<Self, Refusal> {
        if timed.unit() == messages::DelayUnit::Opportunities {
            return Err(invalid("give a constraint's delay in milliseconds: scheduling does not follow heartbeats"));
        }
        Ok((required(timed.constraint, "delayed constraint")?, Duration::from_millis(in_range(timed.delay, "delay")?)))
    }
}

impl From<&Target> for messages::ConstraintTarget {
    fn from(target: &Target) -> Self {
        let (kind, key, values) = match target {
            Target::Tags { namespace, tags } => (TargetKind::AllocationTag, namespace.as_str(), strings(tags)),
            Target::Partition(label) => (TargetKind::NodeAttribute, PARTITION_KEY, vec![label.to_string()]),
            Target::NodeAttribute { name, values } => (TargetKind::NodeAttribute, name.as_str(), values.clone()),
            Target::Host(host) => (TargetKind::NodeAttribute, "hostname", vec![host.to_string()]),
        };
        Self { kind: Some(kind.into()), key: Some(key.to_owned()), values }
    }
}

impl TryFrom<messages::ConstraintTarget> for Target {
    type Error = Refusal;

    fn try_from(target: messages::ConstraintTarget) -> Result<Self, Refusal> {
        let key = target.key.unwrap_or_default();
        match (known(target.kind, "kind of constraint target")?, target.values.as_slice()) {
            (TargetKind::AllocationTag, _) => Ok(Self::Tags { namespace: key, tags: texts(target.values) }),
            (TargetKind::NodeAttribute, _) if key != PARTITION_KEY => {
                Ok(Self::NodeAttribute { name: key, values: target.values })
            }
            (TargetKind::NodeAttribute, []) => Ok(Self::Partition("".into())),
            (TargetKind::NodeAttribute, [label]) => Ok(Self::Partition(label.as_str().into())),
            (TargetKind::NodeAttribute, _) => Err(invalid("a constraint may name only one partition")),
            (TargetKind::SameTags, _) => Err(invalid("a constraint cannot target SELF; name the allocation tags")),
        }
    }
}

impl From<&UpdateRequest> for messages::UpdateRequest {
    fn from(request: &UpdateRequest) -> Self {
        Self {
            version: Some(signed(request.version)),
            container_id: Some(request.container.into()),
            kind: number::<messages::UpdateKind>(request.kind),
            resource: request.size.as_ref().map(Into::into),
        }
    }
}

impl TryFrom<messages::UpdateRequest> for UpdateRequest {
    type Error = Refusal;

    fn try_from(request: messages::UpdateRequest) -> Result<Self, Refusal> {
        about_an_ask(|| {
            Ok(Self {
                container: required(request.container_id, "id of the container to update")?,
                version: in_range(present(request.version, "container version")?, "container version")?,
                kind: known::<messages::UpdateKind>(request.kind, "kind of update")?.into(),
                size: optional(request.resource)?,
            })
        })
    }
}
