//! Checks what applications ask for, and applies each call whole or not at all.

use std::sync::Arc;

use heddle_model::queue::queue_key;
use heddle_model::{
    ApplicationId, Ask, BlacklistChange, Place, Refusal, RefusalKind, Resource, SchedulingRequest, Timestamp,
};
use smallvec::SmallVec;

use super::{Condition, Demand, DemandName, Kind};
use crate::activation::Stage;
use crate::application::Application;
use crate::index::Key;
use crate::partition::Partition;
use crate::queue::Queue;
use crate::vector::Vector;
use crate::{MAXIMUM_ASK_ROWS, MAXIMUM_BLACKLIST, MAXIMUM_NAME_BYTES, MAXIMUM_TAGS, Scheduler};

/// The partition and the rounded size that an ask comes to.
pub(crate) type Terms = (Key<Partition>, Vector);

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Refusal> {
    if name.len() <= MAXIMUM_NAME_BYTES {
        return Ok(());
    }
    let message = format!("a {what} of {} bytes is longer than the limit of {MAXIMUM_NAME_BYTES}", name.len());
    Err(RefusalKind::InvalidAsk.because(message))
}

impl Scheduler {
    /// Replaces the counts of these rows. Grants that are not yet delivered are subtracted from them. Host and rack rows
    /// count only beside an `Any` row of the same priority, request id and size.
    pub fn update_asks(&mut self, id: ApplicationId, asks: &[Ask], now: Timestamp) -> Result<(), Refusal> {
        if asks.is_empty() {
            return Ok(());
        }
        let key = self.attempt_named(id)?;
        let Application { queue, label, .. } = &self.applications[key];
        let mut totals = SmallVec::<[(&Ask, Option<Terms>); 2]>::new();
        for ask in asks {
            check_name("host or rack name", ask.place.name())?;
            if ask.place == Place::Any {
                let label = ask.partition.as_deref().or(label.as_deref());
                totals.push((ask, (ask.count > 0).then(|| self.terms(*queue, label, &ask.size)).transpose()?));
            }
        }
        self.check_row_limit(key, asks.iter().filter(|ask| ask.count > 0).count())?;

        self.now = now;
        let mut changed = SmallVec::<[Key<Demand>; 4]>::new();
        for (ask, terms) in totals {
            if let Some(demand) = self.set_total(key, self.name_of(ask), terms, ask.count) {
                self.set_relaxed(demand, ask.relax_locality);
                changed.push(demand);
            }
        }
        for ask in asks.iter().filter(|ask| ask.place != Place::Any) {
            if let Some(&demand) = self.applications[key].demands.get(&self.name_of(ask)) {
                self.set_row(demand, ask, ask.count);
                changed.push(demand);
            }
        }
        self.demands_changed(&mut changed);
        Ok(())
    }

    /// Replaces the requests that have these priorities and request ids. Counts are absolute, as in `update_asks`.
    pub fn update_scheduling_requests(
        &mut self,
        id: ApplicationId,
        requests: &[SchedulingRequest],
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if requests.is_empty() {
            return Ok(());
        }
        let key = self.attempt_named(id)?;
        let checked = requests.iter().map(|request| (request.count > 0).then(|| self.check_request(key, request)));
        let checked = checked.map(Option::transpose).collect::<Result<Vec<_>, Refusal>>()?;
        self.check_row_limit(key, checked.iter().flatten().count())?;

        self.now = now;
        let mut changed = Vec::new();
        for (request, checked) in requests.iter().zip(checked) {
            let SchedulingRequest { priority, request_id, count, .. } = *request;
            let name = DemandName { priority, request_id, kind: Kind::SchedulingRequest };
            let Some(demand) = self.set_total(key, name, checked.as_ref().map(|it| it.0), count) else { continue };
            if let Some((_, condition)) = checked {
                self.unwatch(demand);
                self.demands[demand].condition = condition.map(Box::new);
                self.demands[demand].tags = (!request.tags.is_empty()).then(|| Arc::new(request.tags.clone()));
            }
            changed.push(demand);
        }
        self.demands_changed(&mut changed);
        Ok(())
    }

    /// Changes the hosts and racks that the attempt avoids. Reservations on them are dropped.
    pub fn update_blacklist(&mut self, id: ApplicationId, change: &BlacklistChange) -> Result<(), Refusal> {
        if change.add.is_empty() && change.remove.is_empty() {
            return Ok(());
        }
        let key = self.attempt_named(id)?;
        let blacklist = &mut self.applications[key].blacklist;
        change.add.iter().try_for_each(|name| check_name("blacklisted name", name))?;
        if change.add.iter().any(|name| name == Place::Any.name()) {
            return Err(RefusalKind::InvalidAsk.because("* cannot be blacklisted: name hosts or racks"));
        }
        if blacklist.len() + change.add.len() > MAXIMUM_BLACKLIST {
            let message = format!("{id} would blacklist more than the limit of {MAXIMUM_BLACKLIST} hosts and racks");
            return Err(RefusalKind::InvalidAsk.because(message));
        }
        // Counting, unlike `any`, applies every change.
        let added = change.add.iter().filter(|name| blacklist.insert((*name).clone())).count();
        if added + change.remove.iter().filter(|name| blacklist.remove(*name)).count() > 0 {
            for demand in self.demands_of(key) {
                self.reopen_rows(demand);
                self.demand_changed(demand);
            }
            self.stir_everything();
        }
        Ok(())
    }

    /// What a master's rows come to, or `None` if there are none.
    pub(crate) fn master_terms(
        &self,
        queue: Key<Queue>,
        label: Option<&str>,
        rows: &[Ask],
    ) -> Result<Option<Terms>, Refusal> {
        rows.iter().try_for_each(|row| check_name("host or rack name", row.place.name()))?;
        let mut totals = rows.iter().filter(|row| row.place == Place::Any);
        match (totals.next(), totals.next()) {
            (Some(total), None) => self.terms(queue, total.partition.as_deref().or(label), &total.size).map(Some),
            _ if rows.is_empty() => Ok(None),
            _ => Err(RefusalKind::InvalidAsk.because("the master's ask must have exactly one row for any host (*)")),
        }
    }

    pub(crate) fn ask_for_master(
        &mut self,
        key: Key<Application>,
        partition: Key<Partition>,
        size: Vector,
        rows: &[Ask],
    ) {
        let demand = self.demand_named(key, DemandName::MASTER, (partition, size));
        self.demands[demand].count.asked = 1;
        for row in rows {
            match row.place {
                Place::Any => self.set_relaxed(demand, row.relax_locality),
                _ => self.set_row(demand, row, 1),
            }
        }
        self.demand_changed(demand);
    }

    fn attempt_named(&self, id: ApplicationId) -> Result<Key<Application>, Refusal> {
        let key = self.application_named(id)?;
        match self.applications[key].stage {
            Stage::Idle => Err(RefusalKind::AttemptNotFound.because(format!("{id} has no running attempt"))),
            _ => Ok(key),
        }
    }

    fn name_of(&self, ask: &Ask) -> DemandName {
        let kind = Kind::Rows(self.measure.vector(&ask.size));
        DemandName { priority: ask.priority, request_id: ask.request_id, kind }
    }

    /// `terms` is `None` for a cancellation, which creates nothing.
    fn set_total(
        &mut self,
        key: Key<Application>,
        name: DemandName,
        terms: Option<Terms>,
        count: u32,
    ) -> Option<Key<Demand>> {
        let demand = match terms {
            Some(terms) => self.demand_named(key, name, terms),
            None => *self.applications[key].demands.get(&name)?,
        };
        if std::mem::replace(&mut self.demands[demand].count.asked, count) < count {
            self.renew_locality_wait(demand);
        }
        Some(demand)
    }

    fn demands_changed(&mut self, changed: &mut [Key<Demand>]) {
        changed.sort_unstable();
        changed.chunk_by(PartialEq::eq).for_each(|same| self.demand_changed(same[0]));
        if let Some(demand) = changed.iter().find(|demand| self.demands.contains(**demand)) {
            self.start_gang_clock(self.demands[*demand].application);
        }
    }

    fn check_row_limit(&self, key: Key<Application>, more: usize) -> Result<(), Refusal> {
        let Application { attempt, demands, rows, .. } = &self.applications[key];
        let held = demands.len() + rows;
        if more == 0 || held + more <= MAXIMUM_ASK_ROWS {
            return Ok(());
        }
        Err(RefusalKind::InvalidAsk.because(format!(
            "{} has {held} rows of unmet asks and sent {more} more; the limit is {MAXIMUM_ASK_ROWS}",
            attempt.application
        )))
    }

    fn check_request(
        &self,
        key: Key<Application>,
        request: &SchedulingRequest,
    ) -> Result<(Terms, Option<Condition>), Refusal> {
        let Application { attempt, queue, label, .. } = &self.applications[key];
        if request.tags.len() > MAXIMUM_TAGS {
            let message = format!("a request has {} tags; the limit is {MAXIMUM_TAGS}", request.tags.len());
            return Err(RefusalKind::InvalidAsk.because(message));
        }
        request.tags.iter().try_for_each(|tag| check_name("tag", tag))?;
        let (condition, own_label) = match &request.constraint {
            Some(constraint) => Condition::compile(constraint, attempt.application)?,
            None => (None, None),
        };
        Ok((self.terms(*queue, own_label.as_deref().or(label.as_deref()), &request.size)?, condition))
    }

    fn terms(&self, queue: Key<Queue>, label: Option<&str>, size: &Resource) -> Result<Terms, Refusal> {
        Ok((self.partition_for(queue, label)?, self.rounded_size(queue, size)?))
    }

    pub(crate) fn partition_for(&self, queue: Key<Queue>, label: Option<&str>) -> Result<Key<Partition>, Refusal> {
        let Queue { rules, path, .. } = &self.queues[queue];
        let label = label.map_or(rules.default_label.as_str(), str::trim);
        if !rules.may_use(label) {
            let key = queue_key(path, "", "accessible-node-labels");
            return Err(
                RefusalKind::InvalidLabel.because(format!("queue {path} may not use label {label:?}: see {key}"))
            );
        }
        self.partition_named(label)
    }

    pub(crate) fn rounded_size(&self, queue: Key<Queue>, size: &Resource) -> Result<Vector, Refusal> {
        let refuse = |problem: String| Err(RefusalKind::InvalidAsk.because(format!("the ask for {size} {problem}")));
        if let Some((name, _)) = size.custom().find(|(name, _)| self.measure.dimension(name).is_none()) {
            return refuse(format!("names the resource type {name:?}, which is not in yarn.resource-types"));
        }
        let (vector, Queue { rules, path, .. }) = (self.measure.vector(size), &self.queues[queue]);
        let maximum = rules.maximum_allocation;
        if let Some(dimension) = (0..vector.0.len()).find(|dimension| vector.0[*dimension] > maximum.0[*dimension]) {
            let (name, most) = (&self.measure.names()[dimension], maximum.0[dimension]);
            let key = self.maximum_allocation_key(queue, name);
            return refuse(format!("is above the maximum allocation in queue {path}, which is {most} {name} ({key})"));
        }
        Ok(self.measure.round_up(vector.most(self.measure.minimum)).least(maximum))
    }

    fn maximum_allocation_key(&self, queue: Key<Queue>, name: &str) -> String {
        let setter = self.queues_above(queue).find(|queue| queue.rules.written.maximum_allocation.contains_key(name));
        match (setter, name) {
            (Some(queue), _) => queue_key(&queue.path, "", "maximum-allocation"),
            (None, Resource::MEMORY) => "yarn.scheduler.maximum-allocation-mb".to_owned(),
            (None, Resource::VCORES) => "yarn.scheduler.maximum-allocation-vcores".to_owned(),
            (None, _) => format!("yarn.resource-types.{name}.maximum-allocation"),
        }
    }
}
