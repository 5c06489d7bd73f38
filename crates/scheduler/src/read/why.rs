//! Why demand waits. A reason is worked out from the present state when it is read, so it is never out of date.

use heddle_model::queue::{Cause, Reason};
use heddle_model::{ApplicationId, Resource, Timestamp};

use crate::account::Account;
use crate::activation::Stage;
use crate::application::Application;
use crate::demand::Demand;
use crate::index::Key;
use crate::partition::{DEFAULT, Partition};
use crate::reservation::Purpose;
use crate::scheduler::Timer;
use crate::vector::Vector;
use crate::{Availability, Scheduler};

/// An application with more asks than this is explained by its first ones.
const EXPLAINED_ASKS: usize = 64;
const NAMED_PLACES: usize = 10;

fn milliseconds(from: Timestamp, to: Timestamp) -> u64 {
    to.0.saturating_sub(from.0)
}

impl Scheduler {
    /// What holds back the application and its asks, in the order in which they would be served. Neighbours with the
    /// same size and cause are given together. It is empty if nothing waits.
    pub fn why(&self, id: ApplicationId, now: Timestamp) -> Vec<Reason> {
        let Some(&key) = self.application_keys.get(&id) else { return Vec::new() };
        let (application, mut reasons) = (&self.applications[key], Vec::<Reason>::new());
        let waiting = application.demands.values().filter(|demand| self.demands[**demand].count.outstanding() > 0);
        for key in waiting.take(EXPLAINED_ASKS) {
            let demand = &self.demands[*key];
            let reason = Reason {
                size: self.measure.resource(demand.size),
                count: demand.count.outstanding(),
                is_master: demand.is_master(),
                ..self.reason(self.cause(*key, now), demand.partition, milliseconds(demand.since, now))
            };
            let is_alike = |last: &&mut Reason| {
                (&last.size, &last.cause, &last.partition) == (&reason.size, &reason.cause, &reason.partition)
            };
            match reasons.last_mut().filter(is_alike) {
                Some(last) => {
                    last.count = last.count.saturating_add(reason.count);
                    last.waited_ms = last.waited_ms.max(reason.waited_ms);
                }
                None => reasons.push(reason),
            }
        }
        reasons.extend(self.growth_reasons(key, now).take(EXPLAINED_ASKS));
        if reasons.is_empty() && application.stage == Stage::HeldBack {
            reasons.extend(
                self.gate(application).map(|it| self.reason(it, DEFAULT, milliseconds(application.started, now))),
            );
        }
        reasons
    }

    fn reason(&self, cause: Cause, key: Key<Partition>, waited_ms: u64) -> Reason {
        let (root, partition) = (self.root_account(key), &self.partitions[key]);
        let used =
            if partition.total == Vector::ZERO { 1.0 } else { self.share_of(root, self.accounts[root].usage.used) };
        let (size, idle_percent) = (Resource::default(), ((1.0 - used) * 100.0 + 1e-6) as u8);
        Reason {
            size,
            count: 0,
            is_master: false,
            partition: partition.label.to_string(),
            cause,
            waited_ms,
            idle_percent,
        }
    }

    /// The causes that no other change could get round come first.
    fn cause(&self, key: Key<Demand>, now: Timestamp) -> Cause {
        let demand = &self.demands[key];
        let partition = &self.partitions[demand.partition];
        let (unhealthy, draining) = (partition.count(Availability::Unhealthy), partition.count(Availability::Draining));
        if self.paused {
            return Cause::Recovering;
        }
        if partition.count(Availability::Open) == 0 {
            return Cause::NoUsableNodes { unhealthy, draining };
        }
        self.size_cause(demand)
            .or_else(|| self.gate(&self.applications[demand.application]))
            .or_else(|| self.gang_cause(key, now))
            .or_else(|| self.reservation_cause(demand, now))
            .or_else(|| self.limit_cause(demand.account, &demand.need))
            .or_else(|| self.room_cause(demand))
            .or_else(|| self.restriction_cause(key, now))
            .unwrap_or(Cause::NextInLine)
    }

    fn size_cause(&self, demand: &Demand) -> Option<Cause> {
        let partition = &self.partitions[demand.partition];
        if partition.potential.any_room_for(&demand.need).is_some() {
            return None;
        }
        let nodes = || partition.slots.iter().map(|(_, node)| &self.nodes[*node]).filter(|node| node.is_open());
        if nodes().any(|node| demand.need.fits(&node.capacity)) {
            return None;
        }
        let largest = nodes().map(|node| node.capacity).max()?;
        Some(Cause::LargerThanAnyNode { largest: self.measure.resource(largest) })
    }

    /// What keeps the application from being served at all.
    fn gate(&self, application: &Application) -> Option<Cause> {
        if application.stage == Stage::HeldBack {
            return self.parallel_limit(application.member);
        }
        let (account, size) = application.master.filter(|_| application.stage == Stage::Awaiting)?;
        let ((user, leaf), resource) = (self.user_and_leaf(account), |vector| self.measure.resource(vector));
        let (queue, member) = (self.queue_of(leaf).path.to_string(), self.member_of(user));
        let exceeds = |used: Vector, limit: Vector| !self.measure.need(size).fits(&limit.less(used));
        let (used, limit) = (self.accounts[leaf].usage.masters, self.master_limit(leaf));
        if exceeds(used, limit) {
            return Some(Cause::MasterShare { queue, used: resource(used), limit: resource(limit) });
        }
        let used = self.accounts[user].usage.masters;
        let limit = self.user_master_limit(leaf, member.weight, self.competing_users(leaf));
        Some(match exceeds(used, limit) {
            true => Cause::UserMasterShare {
                queue,
                user: member.user.to_string(),
                used: resource(used),
                limit: resource(limit),
            },
            false => Cause::NextInLine,
        })
    }

    fn gang_cause(&self, key: Key<Demand>, now: Timestamp) -> Option<Cause> {
        let application = self.demands[key].application;
        let forming = self.applications[application].forming.as_ref().filter(|_| self.joins_gang(key))?;
        let timeout_in_ms =
            self.timers.deadline(&Timer::GangTimeout(application)).map(|deadline| milliseconds(now, deadline));
        let (size, asked) =
            (forming.size, self.gang_members_asked(application).take(forming.size as usize).count() as u32);
        if asked < size {
            return Some(Cause::GangIncomplete { asked, size, timeout_in_ms });
        }
        forming.asleep.then_some(Cause::GangDoesNotFit { placed: forming.placed, size, timeout_in_ms })
    }

    fn reservation_cause(&self, demand: &Demand, now: Timestamp) -> Option<Cause> {
        let key =
            *demand.reservations.iter().min_by_key(|key| self.reservations[**key].purpose == Purpose::Ordinary)?;
        let (reservation, node) = (&self.reservations[key], &self.nodes[self.reservations[key].node]);
        match reservation.purpose {
            Purpose::Preempting { kill_at, .. } if !reservation.victims.is_empty() => Some(Cause::Preempting {
                node: node.id.clone(),
                containers: reservation.victims.len() as u32,
                kill_in_ms: milliseconds(now, kill_at),
            }),
            _ if !self.quota_allows(key) => None,
            _ => Some(Cause::Reserved {
                node: node.id.clone(),
                held: self.measure.resource(demand.size.least(node.free())),
            }),
        }
    }

    fn limit_cause(&self, account: Key<Account>, need: &Vector) -> Option<Cause> {
        let over_maximum = self.chain(account).find_map(|(key, account)| {
            let (dimension, resource) = self.shortage(need, &account.headroom())?;
            let (used, maximum) = (account.usage.committed().0[dimension], account.cap()?.0[dimension]);
            Some(Cause::QueueMaximum { queue: self.queue_of(key).path.to_string(), resource, used, maximum })
        });
        over_maximum.or_else(|| {
            let (user, leaf) =
                Some(self.user_and_leaf(account)).filter(|(user, leaf)| self.load(*user) > self.bar(*leaf))?;
            Some(Cause::UserLimit {
                queue: self.queue_of(leaf).path.to_string(),
                user: self.member_of(user).user.to_string(),
                used: self.measure.resource(self.accounts[user].usage.committed()),
                limit: self.measure.resource(self.weighted_user_limit(leaf, self.member_of(user).weight)),
                shared: self.user_limit(leaf) != self.accounts[leaf].quota().user_ceiling,
            })
        })
    }

    /// The first type of which `room` has too little.
    fn shortage(&self, need: &Vector, room: &Vector) -> Option<(usize, String)> {
        let dimension = need.0.iter().zip(&room.0).position(|(need, room)| need > room)?;
        Some((dimension, self.measure.names()[dimension].clone()))
    }

    fn room_cause(&self, demand: &Demand) -> Option<Cause> {
        const SAMPLED_NODES: usize = 256;
        let partition = &self.partitions[demand.partition];
        if partition.room.any_room_for(&demand.need).is_some() {
            return None;
        }
        // The index leaves out nodes that have run out of one type, so some of those are looked at too.
        let indexed = partition.room.roomiest(&self.measure.need(self.measure.minimum), |_| true);
        let sample = partition.slots.iter().take(SAMPLED_NODES).map(|(_, node)| *node);
        let rooms = sample.chain(indexed.map(|slot| partition.node_at(slot))).map(|node| self.nodes[node].unreserved());
        let room = rooms.max()?;
        let (dimension, resource) = self.shortage(&demand.need, &room)?;
        let (unhealthy, draining) = (partition.count(Availability::Unhealthy), partition.draining);
        Some(Cause::NoRoom { resource, largest_free: room.0[dimension], unhealthy, draining })
    }

    fn restriction_cause(&self, key: Key<Demand>, now: Timestamp) -> Option<Cause> {
        let demand = Some(&self.demands[key]).filter(|demand| demand.asleep[0])?;
        if !self.sleepers.restricted.contains(&key) {
            return Some(Cause::LocalityWait {
                remaining_ms: milliseconds(now, self.timers.deadline(&Timer::Wake(key))?),
            });
        }
        let (application, partition) = (&self.applications[demand.application], &self.partitions[demand.partition]);
        let blacklist = if demand.is_master() { &application.master_blacklist } else { &application.blacklist };
        let is_allowed = |slot| !self.is_blacklisted(demand, &self.nodes[partition.node_at(slot)]);
        Some(match &demand.condition {
            _ if partition.room.roomiest(&demand.need, is_allowed).is_none() => {
                Cause::Blacklisted { places: blacklist.len() as u32 }
            }
            Some(condition) => Cause::Constraint { constraint: condition.to_string() },
            None if demand.is_confined() => Cause::StrictLocality {
                places: demand.named_places().take(NAMED_PLACES).map(|it| it.to_string()).collect(),
            },
            None => Cause::NextInLine,
        })
    }

    /// Why the application's containers that have asked to grow have not.
    fn growth_reasons(&self, key: Key<Application>, now: Timestamp) -> impl Iterator<Item = Reason> {
        self.growths.wanted.iter().filter_map(move |((node, container), (target, since))| {
            let container = &self.containers[*container];
            let holder = container.holder.filter(|holder| holder.application == key)?;
            let (node, need) = (&self.nodes[*node], self.measure.need(*target - container.size));
            let cause =
                self.limit_cause(holder.account, &need).unwrap_or_else(|| Cause::NodeFull { node: node.id.clone() });
            let reason = self.reason(cause, node.partition, milliseconds(*since, now));
            Some(Reason { size: self.measure.resource(*target), count: 1, ..reason })
        })
    }
}
