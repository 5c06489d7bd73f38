//! Recomputes every incremental total and index from the records, for tests and simulations.

use std::collections::BTreeMap;

use crate::account::{Account, Owner, Usage};
use crate::activation::Stage;
use crate::application::account_in;
use crate::container::{Fate, Role};
use crate::demand::TagCounts;
use crate::index::Key;
use crate::partition::BORROWED;
use crate::reservation::Purpose;
use crate::scheduler::Timer;
use crate::vector::Vector;
use crate::{Availability, Scheduler};

type Audit = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $subject:expr) => {
        if !$condition {
            return Err(format!("{:?}: not so that {}", $subject, stringify!($condition)));
        }
    };
}

impl Scheduler {
    /// Names the first thing that the scheduler's own records disagree on. After a `schedule` that returned false, it
    /// also checks that no demand is left waiting that could be served. It looks at everything, so it is slow.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.check_usage()?;
        self.check_rankings()?;
        self.check_nodes()?;
        self.check_containers()?;
        self.check_demands()?;
        self.check_reservations()?;
        self.check_applications()?;
        self.check_timers()?;
        let is_at_rest = !self.stirred && !self.paused && self.next_deadline().is_none_or(|next| next > self.now);
        if is_at_rest { self.check_nothing_servable_waits() } else { Ok(()) }
    }

    fn check_usage(&self) -> Audit {
        let mut expected = BTreeMap::<Key<Account>, Usage>::new();
        let mut add = |account, usage: Usage| {
            self.chain(account).for_each(|(key, _)| expected.entry(key).or_default().add(&usage))
        };
        for (_, container) in self.containers.iter() {
            let Some(holder) = container.holder else { continue };
            let only_if = |condition| if condition { container.size } else { Vector::ZERO };
            let held = Usage { containers: 1, used: container.size, ..Usage::default() };
            let (doomed, permanent) = (only_if(holder.fate != Fate::Safe), only_if(holder.role == Role::Permanent));
            add(holder.account, Usage { doomed, permanent, ..held });
            let borrowing = account_in(&self.applications[holder.application].accounts, BORROWED);
            borrowing.filter(|_| container.is_borrower()).into_iter().for_each(|account| add(account, held));
        }
        for (_, demand) in self.demands.iter() {
            let count = demand.count.outstanding().into();
            add(
                demand.account,
                Usage { pending_containers: count, pending: demand.size.times(count), ..Usage::default() },
            );
        }
        for (_, it) in self.reservations.iter() {
            add(
                it.account,
                Usage { reservations: 1, claimed: it.size, promised: it.purpose.promise(it.size), ..Usage::default() },
            );
        }
        for (_, application) in self.applications.iter().filter(|(_, application)| application.stage == Stage::Active) {
            application
                .master
                .into_iter()
                .for_each(|(account, masters)| add(account, Usage { masters, ..Usage::default() }));
        }
        for (key, account) in self.accounts.iter() {
            ensure!(account.usage == expected.remove(&key).unwrap_or_default(), (account.owner, account.usage));
        }
        Ok(())
    }

    fn check_rankings(&self) -> Audit {
        let mut children = BTreeMap::<Key<Account>, Vec<(Key<Account>, &Account)>>::new();
        for (key, account) in self.accounts.iter() {
            account.parent.into_iter().for_each(|parent| children.entry(parent).or_default().push((key, account)));
        }
        for (key, account) in self.accounts.iter() {
            let (owner, children) = (account.owner, children.remove(&key).unwrap_or_default());
            let listed = children.iter().filter(|(child, _)| self.ranked_accounts.listing(*child).is_some()).count();
            ensure!(self.ranked_accounts.is_sound(&account.children), owner);
            ensure!(self.ranked_accounts.members(&account.children).len() == listed, owner);
            ensure!(self.demands_in(account.partition).is_sound(&account.demands), owner);
            ensure!(self.activation.ranked.is_sound(&account.awaiting), owner);
            ensure!(!account.stale || self.stirred, owner);
            if !self.stirred && account.parent.is_some() {
                ensure!(self.ranked_accounts.listing(key) == self.listing(key), owner);
            }
            let wanting = || children.iter().filter(|(_, child)| child.wanting > 0);
            match owner {
                Owner::Application(it) => ensure!(account.stale || (account.wanting > 0) == self.wants(key, it), owner),
                Owner::User(_) => ensure!(account.wanting as usize == wanting().count(), owner),
                Owner::Queue(_) => {
                    let quota = account.quota();
                    let weight: u64 = wanting().map(|(user, _)| self.member_of(*user).weight_in_thousandths()).sum();
                    let used = wanting().fold(Vector::ZERO, |sum, (_, user)| sum + user.usage.used);
                    let awaiting = children.iter().filter(|(_, user)| !user.awaiting.is_empty()).map(|(user, _)| user);
                    ensure!(quota.active_users as usize == wanting().count(), owner);
                    ensure!((quota.active_weight, quota.active_used) == (weight, used), owner);
                    ensure!(quota.awaiting_users.iter().eq(awaiting), owner);
                    ensure!(quota.awaiting_users.is_empty() != self.activation.awaiting_leaves.contains(&key), owner);
                }
            }
        }
        Ok(())
    }

    fn check_nodes(&self) -> Audit {
        for (key, node) in self.nodes.iter() {
            let containers = || node.containers.iter().map(|container| &self.containers[*container]);
            let sum = |counts: fn(Option<(Role, Fate)>) -> bool| {
                let counted = containers().filter(|it| counts(it.holder.map(|holder| (holder.role, holder.fate))));
                counted.fold(Vector::ZERO, |sum, container| sum + container.size)
            };
            let claimed = node.reservations.iter().fold(Vector::ZERO, |sum, it| sum + self.reservations[*it].size);
            let (partition, slot) = (&self.partitions[node.partition], node.slot as usize);
            ensure!(node.occupied == sum(|_| true) && node.claimed == claimed, node.id);
            ensure!(node.leaving == sum(|held| !matches!(held, Some((_, Fate::Safe)))), node.id);
            ensure!(node.permanent == sum(|held| matches!(held, Some((Role::Permanent, _)))), node.id);
            ensure!(partition.node_at(slot) == key && self.node_keys.get(&node.id) == Some(&key), node.id);
            ensure!(partition.room.get(slot) == self.usable_room(node), node.id);
            ensure!(partition.potential.get(slot) == self.measure.need(node.potential()), node.id);
            ensure!(self.places[&node.id.host].contains(&key) && self.places[&node.rack].contains(&key), node.id);
        }
        ensure!(self.node_keys.len() == self.nodes.len() && self.places.len() <= 2 * self.nodes.len(), "nodes");
        ensure!(
            self.largest_node == self.nodes.iter().fold(Vector::ZERO, |most, (_, it)| most.most(it.capacity)),
            "nodes"
        );
        for (key, partition) in self.partitions.iter().filter(|(key, _)| *key != BORROWED) {
            let nodes = || self.nodes.iter().map(|(_, node)| node).filter(|node| node.partition == key);
            let draining =
                nodes().flat_map(|node| &node.containers).filter(|it| self.containers[**it].holder.is_none());
            ensure!(
                partition.size == nodes().fold(Vector::ZERO, |sum, node| sum + node.contribution()),
                partition.label
            );
            ensure!(
                partition.count(Availability::Open) as usize == nodes().filter(|it| it.is_open()).count(),
                partition.label
            );
            ensure!(
                partition.slots.len() == nodes().count() && partition.draining == draining.count() as u64,
                partition.label
            );
            let catches_up = partition.quotas_stale || self.timers.deadline(&Timer::Quotas(key)).is_some();
            ensure!(partition.total == partition.size || catches_up, partition.label);
            ensure!(partition.room.is_sound() && partition.potential.is_sound(), partition.label);
        }
        Ok(())
    }

    fn check_containers(&self) -> Audit {
        let mut tags = TagCounts::default();
        for (key, container) in self.containers.iter() {
            let (id, node) = (container.id, &self.nodes[container.node]);
            ensure!(self.container_with(id) == Some(key), id);
            ensure!(node.containers.get(container.node_position as usize) == Some(&key), id);
            container
                .tags
                .iter()
                .flat_map(|tags| tags.iter())
                .for_each(|tag| tags.change(tag, container, &node.rack, true));
            let Some(holder) = container.holder else { continue };
            let application = &self.applications[holder.application];
            ensure!(application.containers.get(holder.position as usize) == Some(&key), id);
            ensure!(account_in(&application.accounts, node.partition) == Some(holder.account), id);
            if let Fate::Warned(reservation) = holder.fate {
                ensure!(
                    self.reservations.contains(reservation) && self.reservations[reservation].victims.contains(&key),
                    id
                );
            }
        }
        ensure!(
            self.container_keys.len() == self.containers.len() && tags.containers == self.tags.containers,
            "containers"
        );
        for (node, key) in self.growths.wanted.keys() {
            ensure!(self.containers.contains(*key) && self.containers[*key].node == *node, key);
        }
        Ok(())
    }

    fn check_demands(&self) -> Audit {
        let mut watches = 0;
        for (key, demand) in self.demands.iter() {
            let (name, application) = (demand.name, &self.applications[demand.application]);
            let undelivered = application.undelivered.iter().filter(|grant| grant.demand == Some(key));
            ensure!(application.demands.get(&name) == Some(&key) && application.stage != Stage::Idle, name);
            ensure!(!demand.count.is_spent() && demand.charged == demand.count.outstanding(), name);
            ensure!(demand.count.undelivered as usize == undelivered.count(), name);
            ensure!(demand.reservations.len() <= demand.count.outstanding() as usize, name);
            ensure!(self.ranked_demands.each_ref().map(|it| it.listing(key)) == self.demand_listings(demand), name);
            ensure!(demand.resting == self.timers.deadline(&Timer::Rested(key)).is_some(), name);
            let is_waiting =
                self.sleepers.restricted.contains(&key) || self.timers.deadline(&Timer::Wake(key)).is_some();
            ensure!(demand.asleep[0] == is_waiting || demand.asleep == [false, true], name);
            for level in demand.locality.iter().flat_map(|locality| &locality.levels) {
                let open = level.rows.iter().filter(|(_, row)| row.is_open()).map(|(place, _)| place);
                ensure!(level.open.iter().eq(open) && level.rows.values().all(|row| !row.count.is_spent()), name);
                ensure!(
                    level.outstanding == level.rows.values().map(|row| u64::from(row.count.outstanding())).sum::<u64>(),
                    name
                );
            }
            let pinned = demand.pinned_host().filter(|_| demand.asleep[0]).cloned();
            for place in self.watched_places(key).into_iter().chain(pinned) {
                ensure!(self.sleepers.by_place.contains(&(place, key)), name);
                watches += 1;
            }
        }
        ensure!(self.sleepers.by_place.len() == watches, "watched places");
        let sleepers = self.sleepers.by_need.values().flatten().chain(&self.sleepers.restricted);
        for key in sleepers.chain(self.sleepers.by_subject.iter().map(|(_, key)| key)) {
            ensure!(self.demands.contains(*key) && self.demands[*key].asleep != [false; 2], key);
        }
        Ok(())
    }

    fn check_reservations(&self) -> Audit {
        for (key, reservation) in self.reservations.iter() {
            let (demand, node) = (&self.demands[reservation.demand], &self.nodes[reservation.node]);
            ensure!(demand.reservations.contains(&key) && node.reservations.contains(&key), node.id);
            ensure!(
                (demand.account, demand.size, demand.partition)
                    == (reservation.account, reservation.size, node.partition),
                node.id
            );
            ensure!(node.is_open() && !self.is_blacklisted(demand, node), node.id);
            ensure!(self.timers.deadline(&Timer::Reservation(key)).is_some(), node.id);
            ensure!(
                reservation.purpose != Purpose::Ordinary
                    || (node.reservations.len() == 1 && reservation.victims.is_empty()),
                node.id
            );
            ensure!(
                !reservation.need.fits(&node.free()) || self.partitions[node.partition].ripe.contains(&key),
                node.id
            );
            let is_warned =
                |victim: &Key<_>| self.containers[*victim].holder.is_some_and(|it| it.fate == Fate::Warned(key));
            ensure!(reservation.victims.iter().all(is_warned), node.id);
        }
        for (key, partition) in self.partitions.iter() {
            let own = || self.reservations.iter().filter(|(_, it)| self.nodes[it.node].partition == key);
            let ordinary = own().filter(|(_, reservation)| reservation.purpose == Purpose::Ordinary);
            ensure!(self.ranked_reservations.members(&partition.reservations).len() == own().count(), partition.label);
            ensure!(partition.ordinary_reservations as usize == ordinary.count(), partition.label);
        }
        Ok(())
    }

    fn check_applications(&self) -> Audit {
        let (mut counts, mut running_by_user, mut accounts) = (BTreeMap::<_, [u32; 3]>::new(), BTreeMap::new(), 0);
        for (key, application) in self.applications.iter() {
            let (id, stage, member) =
                (application.attempt.application, application.stage, &self.members[application.member]);
            let levels =
                application.demands.values().flat_map(|it| &self.demands[*it].locality).flat_map(|it| &it.levels);
            ensure!(self.application_keys.get(&id) == Some(&key) && member.applications.contains(&key), id);
            ensure!(member.queue == application.queue && self.queues[member.queue].is_leaf, id);
            ensure!((stage == Stage::HeldBack) == member.held_back.values().any(|held| *held == key), id);
            ensure!((stage == Stage::Awaiting) == self.activation.ranked.listing(key).is_some(), id);
            ensure!(application.running || matches!(stage, Stage::Idle | Stage::HeldBack), id);
            ensure!(application.rows == levels.map(|level| level.rows.len()).sum::<usize>(), id);
            let retries = self.gangs.asleep.contains(&key) || self.timers.deadline(&Timer::GangRetry(key)).is_some();
            ensure!(application.gang_is_asleep() == retries, id);
            for queue in self.queues_above(application.queue) {
                let [all, running, active] = counts.entry(&queue.path).or_default();
                (*all, *running, *active) =
                    (*all + 1, *running + u32::from(application.running), *active + u32::from(stage == Stage::Active));
            }
            if application.running {
                *running_by_user.entry(member.user.clone()).or_default() += 1;
            }
            accounts += application.accounts.len();
        }
        for (_, queue) in self.queues.iter() {
            ensure!(
                [queue.applications, queue.running, queue.active] == counts.remove(&queue.path).unwrap_or_default(),
                queue.path
            );
            accounts += queue.accounts.len();
        }
        for (_, member) in self.members.iter() {
            let active = member.applications.iter().filter(|key| self.applications[**key].stage == Stage::Active);
            ensure!(
                !member.applications.is_empty() && member.active_applications as usize == active.count(),
                member.user
            );
            accounts += member.accounts.len();
        }
        ensure!(running_by_user == self.activation.running_by_user && accounts == self.accounts.len(), "applications");
        ensure!(
            self.queue_paths.len() == self.queues.len() && self.queues_from_the_top().len() == self.queues.len(),
            "queues"
        );
        Ok(())
    }

    fn check_timers(&self) -> Audit {
        for timer in self.timers.all().copied() {
            let has_subject = match timer {
                Timer::Wake(key) | Timer::Rested(key) => self.demands.contains(key),
                Timer::Reservation(key) => self.reservations.contains(key),
                Timer::GangTimeout(key) | Timer::GangRetry(key) => {
                    self.applications.contains(key) && self.applications[key].forming.is_some()
                }
                Timer::QueueExpiry(key) => self.queues.contains(key),
                Timer::Quotas(_) | Timer::Masters | Timer::Preemption => true,
            };
            ensure!(has_subject, timer);
        }
        Ok(())
    }

    /// By looking at every node for every demand, with no help from the rankings or the sleepers.
    fn check_nothing_servable_waits(&self) -> Audit {
        for (_, application) in self.applications.iter().filter(|(_, application)| application.stage == Stage::HeldBack)
        {
            ensure!(self.parallel_limit(application.member).is_some(), application.attempt);
        }
        for (key, demand) in self.demands.iter().filter(|(_, demand)| demand.count.outstanding() > 0) {
            let application = &self.applications[demand.application];
            let waits_for_locality = demand.asleep[0] && !self.sleepers.restricted.contains(&key);
            if application.stage != Stage::Active || self.joins_gang(key) {
                continue;
            }
            let is_allowed = !waits_for_locality && self.limits_allow(demand.account, &demand.need);
            let may_borrow = self.may_borrow(demand);
            for (node_key, node) in self.nodes.iter().filter(|(_, node)| demand.need.fits(&node.unreserved())) {
                let may_use = match node.partition == demand.partition {
                    true => is_allowed,
                    false => may_borrow && !self.partitions[node.partition].exclusive,
                };
                ensure!(
                    !(may_use && self.accepts(demand, node_key)),
                    (demand.name, &node.id, self.why(application.attempt.application, self.now))
                );
            }
        }
        for (key, reservation) in self.reservations.iter() {
            ensure!(!(reservation.need.fits(&self.nodes[reservation.node].free()) && self.quota_allows(key)), key);
        }
        Ok(())
    }
}
