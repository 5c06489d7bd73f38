//! Whether a spec could run here, and what applying it would do. Nothing is changed or reserved.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::queue::{Calculator, QueueReport};
use heddle_model::service::{
    ComponentDefinition, ComponentPlan, Definition, ServiceKey, ServicePlan, ServiceSpec, SpecFault, Stage,
};
use heddle_model::{Constraint, NodeId, NodeReport, NodeState, Refusal, Resource, Scope, Target};

use super::commands::invalid;
use super::state::Service;
use crate::Cluster;

impl Cluster {
    /// Refuses a size that could never be granted. With no nodes yet, only the settings are held against it.
    pub(super) fn check_sizes(&self, definition: &Definition, running: Option<&Service>) -> Result<(), Refusal> {
        let is_known = |new: &ComponentDefinition| {
            let now = running.and_then(|service| service.component(&new.name)).map(|now| &now.definition);
            now.is_some_and(|now| now.count > 0 && now.launch.size == new.launch.size)
        };
        let resized: Vec<_> = definition.components.iter().filter(|new| new.count > 0 && !is_known(new)).collect();
        let settings = &self.settings.scheduler;
        let mut limits = vec![(settings.maximum_allocation.clone(), "yarn.scheduler.maximum-allocation-*".to_owned())];
        if !resized.is_empty()
            && (running.is_some() || definition.queue.is_some())
            && let Some(queue) = self.queue_of(definition, running)
        {
            limits.push((queue.maximum_allocation, format!("the maximum allocation of queue {}", queue.path)));
        }
        for component in resized {
            let size = &component.launch.size;
            let refuse =
                |problem: String| Err(invalid(SpecFault::new("resource", problem).within_component(&component.name)));
            if let Some((name, _)) =
                size.custom().find(|(name, _)| !settings.resource_types.iter().any(|known| known == name))
            {
                return refuse(format!("{name} is not one of yarn.resource-types"));
            }
            let nodes = || self.nodes.all().map(|key| &self.nodes[key]).filter(|node| node.origin.is_some());
            let needed = self.scheduled_part(size);
            if !self.is_recovering
                && !nodes().any(|node| needed.fits_in(node.capacity()))
                && let Some(largest) = nodes().map(|node| node.capacity()).max()
            {
                return refuse(format!("no node has {size}; the largest has {largest}"));
            }
            let exceeds = |limit: &Resource| size.memory_mb > limit.memory_mb || size.vcores > limit.vcores;
            if let Some((limit, setting)) = limits.iter().find(|(limit, _)| exceeds(limit)) {
                return refuse(format!("{size} is above {setting}, {limit}"));
            }
        }
        Ok(())
    }

    /// A size as the scheduler rounds it, without the types that it does not limit.
    fn scheduled_part(&self, size: &Resource) -> Resource {
        let settings = &self.settings.scheduler;
        let rounded = size.combine(&settings.minimum_allocation, |amount, step| amount.next_multiple_of(step.max(1)));
        if settings.calculator == Calculator::Memory { Resource::new(rounded.memory_mb, 0) } else { rounded }
    }

    /// The queue that it is in or names. Placement rules are not followed.
    fn queue_of(&self, definition: &Definition, running: Option<&Service>) -> Option<QueueReport> {
        let current = running.and_then(Service::application).and_then(|id| Some(self.record(id)?.queue.clone()));
        let name = current.or_else(|| definition.queue.clone()).unwrap_or_else(|| "default".to_owned());
        let path = self.scheduler.queue_paths_from(&name, 0).ok()?.pop()?;
        self.scheduler.queue_report_at(&path).filter(|queue| queue.is_leaf)
    }

    /// What [`ServiceCommand::Apply`](heddle_model::service::ServiceCommand::Apply) would do, or why it would be refused.
    pub fn plan_service(&self, key: &ServiceKey, spec: ServiceSpec) -> Result<ServicePlan, Refusal> {
        let service = self.services.by_key.get(key);
        let (spec, definition) = match service {
            Some(service) => service.prepare(self, spec)?,
            None => Definition::check(&spec, &self.surroundings()).map(|checked| (spec, checked)).map_err(invalid)?,
        };
        let running = service.filter(|service| service.live_application().is_ok());
        self.check_sizes(&definition, running)?;
        let mut trial = Trial::new(self, self.queue_of(&definition, running), &key.user);
        let mut components: Vec<_> =
            definition.components.iter().map(|new| trial.change(running, &new.name, Some(new))).collect();
        let dropped = running
            .iter()
            .flat_map(|service| &service.components)
            .filter(|old| definition.component(old.name()).is_none());
        components.extend(dropped.map(|old| trial.change(running, old.name(), None)));
        for (plan, new) in components.iter_mut().zip(&definition.components) {
            plan.obstacle = trial.place(new, plan.start + plan.restart);
        }
        Ok(ServicePlan { current: service.map(|service| service.target().clone()), spec, components })
    }
}

/// A copy of the free room, in which instances are placed first come, first served.
struct Trial<'a> {
    cluster: &'a Cluster,
    nodes: BTreeMap<NodeId, NodeReport>,
    /// The service's instances, by component and by node or rack.
    tags: BTreeMap<(Arc<str>, Scope, String), u32>,
    /// What the queue still allows this user in the default partition, and the setting that binds.
    allowance: Option<(Resource, String)>,
}

impl<'a> Trial<'a> {
    fn new(cluster: &'a Cluster, queue: Option<QueueReport>, user: &str) -> Self {
        let reports = cluster.nodes.all().map(|key| cluster.node_report(key));
        let nodes =
            reports.filter(|node| node.state == NodeState::Running).map(|node| (node.id.clone(), node)).collect();
        let allowance = queue.map(|queue| {
            let share = &queue.default_partition;
            let used = share.users.iter().find(|known| known.name == user).map(|known| known.used.clone());
            let ceiling = share
                .guaranteed
                .combine(&share.guaranteed, |amount, _| (amount as f64 * queue.user_limit_factor) as u64);
            let (of_user, of_queue) =
                (ceiling.saturating_sub(&used.unwrap_or_default()), share.maximum.saturating_sub(&share.used));
            match queue.user_limit_factor >= 0.0 && of_user.memory_mb < of_queue.memory_mb {
                true => (of_user, format!("yarn.scheduler.capacity.{}.user-limit-factor", queue.path)),
                false => (of_queue, format!("yarn.scheduler.capacity.{}.maximum-capacity", queue.path)),
            }
        });
        Self { cluster, nodes, tags: BTreeMap::new(), allowance }
    }

    /// Counts what happens to a component's instances, and takes back the room of those that stop or restart.
    fn change(
        &mut self,
        running: Option<&Service>,
        name: &str,
        new: Option<&Arc<ComponentDefinition>>,
    ) -> ComponentPlan {
        let mut plan = ComponentPlan { name: name.to_owned(), ..ComponentPlan::default() };
        let mut unfilled = new.map_or(0, |new| new.count);
        if let Some((service, old)) = running.and_then(|service| Some((service, service.component(name)?))) {
            let unchanged = new.map(|new| service.revisions_like(new)).unwrap_or_default();
            for (ordinal, instance) in
                old.instances().iter().filter(|(_, instance)| !instance.is_retiring && instance.stage != Stage::Waiting)
            {
                let is_kept = unfilled > 0 && new.is_some_and(|new| !new.decommissioned.contains(ordinal));
                let is_restarted = is_kept && instance.stage.is_launched() && !unchanged.contains(&instance.revision);
                unfilled -= u32::from(is_kept);
                plan.restart += u32::from(is_restarted);
                plan.stop += u32::from(!is_kept);
                let Some(held) = instance.held() else { continue };
                if is_kept && !is_restarted {
                    self.tag(name, &held.node);
                } else if let (Some(node), Some(container)) =
                    (self.nodes.get_mut(&held.node), self.cluster.container(held.id))
                {
                    node.used = node.used.saturating_sub(&container.grant.resource);
                    self.allowance.iter_mut().for_each(|(room, _)| *room += &container.grant.resource);
                }
            }
        }
        ComponentPlan { start: unfilled, ..plan }
    }

    fn tag(&mut self, component: &str, node: &NodeId) {
        let Some(node) = self.nodes.get(node) else { return };
        for scope in [Scope::Node, Scope::Rack] {
            *self.tags.entry((component.into(), scope, place_of(node, scope))).or_default() += 1;
        }
    }

    fn allows(&self, constraint: &Constraint, node: &NodeReport) -> bool {
        let Constraint::Single { scope, targets, minimum, maximum } = constraint else { return true };
        targets.iter().all(|target| match target {
            Target::Tags { tags, .. } => tags.iter().all(|tag| {
                let count = self.tags.get(&(tag.clone(), *scope, place_of(node, *scope))).copied().unwrap_or(0);
                (*minimum..=*maximum).contains(&count)
            }),
            _ => true,
        })
    }

    /// Places `count` instances, and says why if not all of them fit.
    fn place(&mut self, component: &ComponentDefinition, count: u32) -> Option<String> {
        let (size, placement) = (self.cluster.scheduled_part(&component.launch.size), &component.launch.placement);
        let partition = placement.partition.as_str();
        let (mut placed, mut full, mut forbidden) = (0, 0, 0);
        let in_partition = self.nodes.values().filter(|node| node.partition.as_deref().unwrap_or("") == partition);
        for id in in_partition.map(|node| node.id.clone()).collect::<Vec<_>>() {
            while placed < count {
                let node = &self.nodes[&id];
                if !size.fits_in(&node.capacity.saturating_sub(&node.used)) {
                    full += 1;
                    break;
                }
                if !placement.constraints.iter().all(|constraint| self.allows(constraint, node)) {
                    forbidden += 1;
                    break;
                }
                if let Some((room, setting)) = self.allowance.as_mut().filter(|_| partition.is_empty()) {
                    if !size.fits_in(room) {
                        return Some(format!("only {placed} of {count} fit: {setting} leaves {} MB", room.memory_mb));
                    }
                    *room = room.saturating_sub(&size);
                }
                self.nodes.get_mut(&id).expect("it was just read").used += &size;
                self.tag(&component.name, &id);
                placed += 1;
            }
        }
        let causes = match (full, forbidden) {
            (0, 0) => "no usable node is in its partition".to_owned(),
            (_, 0) => format!("no node has another {} MB free", size.memory_mb),
            (0, _) => "its placement_policy rules out every node".to_owned(),
            _ => format!("{full} nodes lack the room, and its placement_policy rules out {forbidden}"),
        };
        (placed < count).then(|| format!("only {placed} of {count} fit: {causes}"))
    }
}

fn place_of(node: &NodeReport, scope: Scope) -> String {
    if scope == Scope::Node { node.id.to_string() } else { node.rack.to_string() }
}
