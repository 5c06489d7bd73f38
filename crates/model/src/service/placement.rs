//! A Yarnfile's placement policy as the scheduler's constraints.

use std::collections::BTreeSet;

use super::fault::{SpecFault, require};
use super::spec::{PlacementConstraint, PlacementKind, PlacementPolicy, PlacementScope};
use crate::{Constraint, Scope, Target};

/// Conditions that must all hold. Each container is tagged with its component's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub constraints: Vec<Constraint>,
    /// The components that the constraints name.
    pub targets: BTreeSet<String>,
    /// The partition that the constraints name. Empty if they name none.
    pub partition: String,
}

impl Placement {
    pub(super) fn check(policy: &PlacementPolicy) -> Result<Self, SpecFault> {
        let mut placement = Self::default();
        for (position, spec) in policy.constraints.iter().enumerate() {
            placement.add(spec).map_err(|fault| fault.within(&format!("placement_policy.constraints[{position}]")))?;
        }
        Ok(placement)
    }

    /// The constraint of an ask, with `host` as one more condition.
    pub fn constraint(&self, host: Option<&str>) -> Option<Constraint> {
        let host = host.map(|host| on_node(Target::Host(host.into())));
        let mut all: Vec<_> = host.into_iter().chain(self.constraints.iter().cloned()).collect();
        if all.len() > 1 { Some(Constraint::And(all)) } else { all.pop() }
    }

    fn add(&mut self, spec: &PlacementConstraint) -> Result<(), SpecFault> {
        let kind = spec.kind.ok_or_else(|| SpecFault::new("type", "is required"))?;
        let scope = match spec.scope.ok_or_else(|| SpecFault::new("scope", "is required"))? {
            PlacementScope::Node => Scope::Node,
            PlacementScope::Rack => Scope::Rack,
        };
        require(spec.node_attributes.is_empty(), "node_attributes", "are not supported; use node_partitions")?;
        require(spec.node_partitions.len() <= 1, "node_partitions", "a container asks for one partition only")?;
        let is_empty = spec.target_tags.is_empty() && spec.node_partitions.is_empty();
        require(!is_empty, "target_tags", "is required, unless node_partitions is given")?;
        let (minimum, maximum) = match kind {
            PlacementKind::Affinity => (1, u32::MAX),
            PlacementKind::AntiAffinity => (0, 0),
            PlacementKind::AffinityWithCardinality => {
                (spec.min_cardinality.unwrap_or(0), spec.max_cardinality.unwrap_or(u32::MAX))
            }
        };
        require(minimum <= maximum, "min_cardinality", "is above max_cardinality")?;
        self.constraints
            .extend(spec.node_partitions.iter().map(|name| on_node(Target::Partition(name.as_str().into()))));
        if let Some(name) = spec.node_partitions.first() {
            self.partition = name.clone();
        }
        // One constraint for each tag: several tags in one target would count only where all of them meet.
        for tag in &spec.target_tags {
            let targets = vec![Target::Tags { namespace: "self".to_owned(), tags: vec![tag.as_str().into()] }];
            self.constraints.push(Constraint::Single { scope, targets, minimum, maximum });
            self.targets.insert(tag.clone());
        }
        Ok(())
    }
}

fn on_node(target: Target) -> Constraint {
    Constraint::Single { scope: Scope::Node, targets: vec![target], minimum: 1, maximum: u32::MAX }
}
