//! An application's master, which behaves as Hadoop's client library does and checks what it is told.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{
    AllocateReply, AllocateRequest, Ask, AttemptId, Constraint, ContainerId, ExitStatus, FinalStatus, Grant,
    MasterFarewell, MasterRegistration, Place, RefusalKind, Resource, SchedulingRequest, Scope, Target,
};

use crate::world::{Checked, Event, World};

pub(crate) struct Master {
    /// `None` for an unmanaged master.
    process: Option<(usize, ContainerId)>,
    /// `None` until it has registered.
    response_id: Option<i32>,
    tasks_left: u32,
    parallel: u32,
    size: Resource,
    style: Style,
    /// The count that the manager has, if that is known. Only a change is sent.
    asked: Option<u32>,
    priority: i32,
    running: BTreeSet<ContainerId>,
    releasing: BTreeSet<ContainerId>,
    /// Each with the life of the manager that reported it.
    ended: BTreeMap<ContainerId, u32>,
    /// The life of the manager that sent it, and the reply.
    lost_reply: Option<(u32, AllocateReply)>,
}

enum Style {
    Anywhere,
    /// Prefers the node with this index.
    Local(usize),
    AntiAffine,
    FreshPriorities,
}

impl World {
    pub(crate) fn start_master(&mut self, attempt: AttemptId, process: Option<(usize, ContainerId)>) {
        let random = &mut self.random;
        let master = Master {
            process,
            response_id: None,
            tasks_left: random.u32(1..16),
            parallel: random.u32(1..12),
            size: Resource::new([512, 1000, 2048, 4200][random.usize(0..4)], random.u64(1..3)),
            style: match random.u32(0..6) {
                0 => Style::Local(random.usize(0..self.nodes.len())),
                1 => Style::AntiAffine,
                2 => Style::FreshPriorities,
                _ => Style::Anywhere,
            },
            asked: None,
            priority: 1,
            running: BTreeSet::new(),
            releasing: BTreeSet::new(),
            ended: BTreeMap::new(),
            lost_reply: None,
        };
        self.masters.insert(attempt, master);
        self.plan(0..2000, Event::MasterCalls(attempt));
    }

    pub(crate) fn note_grant(&mut self, grant: &Grant) -> Checked {
        self.summary.containers += 1;
        if self.granted.insert(grant.id) { Ok(()) } else { Err(format!("{} was granted twice", grant.id)) }
    }

    pub(crate) fn master_calls(&mut self, attempt: AttemptId) -> Checked {
        let Some(mut master) = self.masters.remove(&attempt) else { return Ok(()) };
        if master.process.is_some_and(|(node, id)| !self.nodes[node].runs(id)) {
            return Ok(());
        }
        let is_cut_off = master.process.is_some_and(|(node, _)| self.nodes[node].cut_off_until > self.now);
        let exit = if is_cut_off || self.strikes(2) { None } else { self.converse(attempt, &mut master)? };
        match (exit, master.process) {
            (Some(status), Some((node, id))) => self.stop_process(node, id, status),
            (Some(_), None) => {}
            (None, _) => {
                self.masters.insert(attempt, master);
                self.plan(100..1500, Event::MasterCalls(attempt));
            }
        }
        Ok(())
    }

    /// One call. Gives the master's exit status if that was its last.
    fn converse(&mut self, attempt: AttemptId, master: &mut Master) -> Result<Option<ExitStatus>, String> {
        let refusal = match master.response_id {
            None => match self.step(|cluster| cluster.register_master(attempt, MasterRegistration::default(), 0))? {
                Ok(_) => {
                    master.response_id = Some(0).filter(|_| !self.strikes(2));
                    (master.asked, master.lost_reply) = (None, None);
                    return Ok(None);
                }
                Err(refusal) => refusal,
            },
            Some(_) if master.tasks_left == 0 => {
                let (diagnostics, tracking_url) = Default::default();
                let farewell = MasterFarewell { status: FinalStatus::Succeeded, diagnostics, tracking_url };
                match self.step(|cluster| cluster.finish_master(attempt, farewell))? {
                    Ok(()) => return Ok(Some(ExitStatus::SUCCESS)),
                    Err(refusal) => refusal,
                }
            }
            Some(response_id) => {
                let request = self.next_request(master, response_id);
                match self.step(|cluster| cluster.allocate(attempt, request, 0))? {
                    Ok(allocated) => return self.take_reply(master, &allocated.reply).map(|()| None),
                    Err(refusal) => refusal,
                }
            }
        };
        match refusal.kind {
            RefusalKind::MasterNotRegistered => master.response_id = None,
            RefusalKind::AttemptNotFound => return Ok(Some(ExitStatus(1))),
            _ => return Err(format!("{attempt} was refused: {refusal}")),
        }
        Ok(None)
    }

    fn next_request(&mut self, master: &mut Master, response_id: i32) -> AllocateRequest {
        if let Some(id) = master.running.first().copied().filter(|_| self.strikes(5)) {
            master.running.remove(&id);
            master.releasing.insert(id);
        }
        let mut request =
            AllocateRequest { response_id, releases: master.releasing.iter().copied().collect(), ..Default::default() };
        let count = master.tasks_left.min(master.parallel).saturating_sub(master.running.len() as u32);
        // After a lost reply the client library sends the same rows again.
        if master.asked.replace(count) == Some(count) && master.lost_reply.is_none() {
            return request;
        }
        let ask = Ask::anywhere(master.priority, master.size.clone(), count);
        match master.style {
            Style::Anywhere => request.asks.push(ask),
            Style::Local(index) => {
                let places = [&*self.nodes[index].id.host, &self.nodes[index].rack, "*"];
                request.asks.extend(places.map(|name| Ask { place: Place::parse(name), ..ask.clone() }));
            }
            Style::FreshPriorities => {
                master.priority += 1;
                request.asks = vec![Ask { count: 0, ..ask.clone() }, Ask { priority: master.priority, ..ask }];
            }
            Style::AntiAffine => {
                let tags = vec!["worker".into()];
                let targets = vec![Target::Tags { namespace: "self".to_owned(), tags: tags.clone() }];
                let constraint = Some(Constraint::Single { scope: Scope::Node, targets, minimum: 0, maximum: 0 });
                let Ask { priority, size, .. } = ask;
                request.scheduling_requests.push(SchedulingRequest {
                    priority,
                    request_id: 7,
                    size,
                    count,
                    tags,
                    constraint,
                });
            }
        }
        request
    }

    fn take_reply(&mut self, master: &mut Master, reply: &AllocateReply) -> Checked {
        let life = self.manager.life;
        if let Some((_, lost)) = master.lost_reply.take().filter(|(sender, lost)| *sender == life && lost != reply) {
            return Err(format!("a repeated call got another answer: {lost:?}, then {reply:?}"));
        }
        if self.strikes(3) {
            master.lost_reply = Some((life, reply.clone()));
            return Ok(());
        }
        master.response_id = Some(reply.response_id);
        for status in &reply.completed {
            let was_released = master.releasing.remove(&status.id);
            if master.ended.insert(status.id, life) == Some(life) && !was_released && status.id.epoch() == life {
                return Err(format!("the end of {} was reported twice", status.id));
            }
            if master.running.remove(&status.id) && status.exit_status == ExitStatus::SUCCESS {
                master.tasks_left = master.tasks_left.saturating_sub(1);
            }
        }
        for grant in &reply.granted {
            self.note_grant(grant)?;
            if master.ended.contains_key(&grant.id) || grant.resource.memory_mb < master.size.memory_mb {
                return Err(format!("{grant:?} has ended already, or is smaller than its ask"));
            }
            master.asked = None;
            let is_wanted = (master.running.len() as u32) < master.tasks_left.min(master.parallel);
            // A master that forgets to start a container leaves it to expire.
            if is_wanted && (self.strikes(1) || self.start_container(grant, life)?.is_ok()) {
                master.running.insert(grant.id);
            } else {
                master.releasing.insert(grant.id);
            }
        }
        self.give_up_on_orphans(master);
        Ok(())
    }

    /// A container that an earlier manager granted, and that no node has, is known to nobody: as on YARN, its master
    /// must time out by itself.
    fn give_up_on_orphans(&self, master: &mut Master) {
        let is_orphan = |id: &ContainerId| {
            id.epoch() < self.manager.life
                && self.manager.cluster.container_report(*id).is_err()
                && !self.nodes.iter().any(|node| node.knows(*id))
        };
        master.releasing.extend(master.running.extract_if(.., is_orphan));
    }
}
