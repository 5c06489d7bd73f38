//! What the manager daemon does around the core: steps, effects, commits, crashes.

use std::collections::BTreeMap;

use heddle_cluster::{Cluster, Commit, CommitId, Effect, Launch, Record, View};
use heddle_model::settings::ManagerSettings;
use heddle_model::{ApplicationId, ExitStatus, Timestamp};

use crate::Sabotage;
use crate::world::{Checked, Event, World};

pub(crate) struct Manager {
    pub(crate) cluster: Cluster,
    /// Counts restarts. Nodes and masters see it change.
    pub(crate) life: u32,
    /// As JSON, so that what cannot be written or read back is found.
    disk: BTreeMap<String, String>,
    in_flight: Option<Commit>,
    alarm: Option<Timestamp>,
    /// Submissions whose replies wait for the store.
    pub(crate) replies: Vec<(CommitId, ApplicationId)>,
}

impl Manager {
    pub(crate) fn new(settings: ManagerSettings, now: Timestamp) -> Self {
        let cluster = Cluster::new(settings, 0, now, Vec::new()).expect("the drawn settings are valid");
        Self { cluster, life: 0, disk: BTreeMap::new(), in_flight: None, alarm: None, replies: Vec::new() }
    }

    fn write(&mut self, commit: &Commit) {
        for (key, record) in &commit.changes {
            match record {
                Some(record) => {
                    self.disk.insert(key.clone(), serde_json::to_string(record).expect("records serialize"))
                }
                None => self.disk.remove(key),
            };
        }
    }
}

impl World {
    /// One step of the core, with its effects carried out.
    pub(crate) fn step<T>(&mut self, command: impl FnOnce(&mut Cluster) -> T) -> Result<T, String> {
        let cluster = &mut self.manager.cluster;
        let preempted = cluster.counters().containers_preempted;
        cluster.advance(self.now);
        let answer = command(cluster);
        cluster.settle();
        self.summary.preemptions += cluster.counters().containers_preempted - preempted;
        while let Some(effect) = self.manager.cluster.poll_effect() {
            match effect {
                Effect::Launch(launch) => self.launch(&launch)?,
                Effect::Nudge(id) => self.plan(0..3, Event::Nudge(self.node_index(&id))),
                Effect::Lost(..) => {}
                Effect::Service(effect) => self.perform_for_service(effect)?,
            }
        }
        if self.manager.in_flight.is_none()
            && let Some(commit) = self.manager.cluster.poll_commit()
        {
            self.manager.in_flight = Some(commit);
            self.plan(0..200, Event::CommitEnds);
        }
        if let Some(deadline) = self.manager.cluster.next_deadline()
            && self.manager.alarm.is_none_or(|alarm| deadline < alarm)
        {
            self.manager.alarm = Some(deadline);
            let delay = deadline.0.saturating_sub(self.now.0);
            self.plan(delay..delay + 1, Event::Alarm);
        }
        Ok(answer)
    }

    pub(crate) fn sound_alarm(&mut self) -> Checked {
        self.manager.alarm.take_if(|alarm| *alarm <= self.now);
        self.step(|_| ())
    }

    pub(crate) fn view(&mut self) -> View {
        let cluster = &mut self.manager.cluster;
        let mut refresh = cluster.begin_view();
        cluster.continue_view(&mut refresh, usize::MAX).expect("the budget has no end")
    }

    fn launch(&mut self, launch: &Launch) -> Checked {
        let grant = &launch.grant;
        let quoted = format!("\"{}\"", grant.id);
        let Some((key, _)) = self.manager.disk.iter().find(|(_, record)| record.contains(&quoted)) else {
            return Err(format!("{} was launched before it was stored", grant.id));
        };
        self.check_instance_launch(grant, key.clone())?;
        self.note_grant(grant)?;
        let result = self.start_container(grant, self.manager.life)?.map_err(|why| (ExitStatus::ABORTED, why));
        self.step(|cluster| cluster.handle_launched(grant.id, result))
    }

    pub(crate) fn end_commit(&mut self) -> Checked {
        let Some(commit) = self.manager.in_flight.take() else { return Ok(()) };
        if self.strikes(1) {
            self.manager.replies.clear();
            return self.step(|cluster| cluster.handle_commit_failed(commit, "the disk is full".to_owned()));
        }
        if !(self.run.sabotage == Some(Sabotage::LyingStore) && self.strikes(10)) {
            self.manager.write(&commit);
        }
        let answered = self.manager.replies.extract_if(.., |(needed, _)| *needed <= commit.id);
        self.acknowledged.extend(answered.map(|(_, id)| id));
        self.step(|cluster| cluster.handle_committed(commit.id))
    }

    /// The commit in flight may or may not have reached the disk.
    pub(crate) fn crash_manager(&mut self) -> Checked {
        let manager = &mut self.manager;
        if let Some(commit) = manager.in_flight.take().filter(|_| self.random.bool()) {
            manager.write(&commit);
        }
        let records = manager.disk.values().map(|text| serde_json::from_str::<Record>(text));
        let records = records.collect::<Result<_, _>>().map_err(|error| format!("a record does not load: {error}"))?;
        manager.life += 1;
        manager.replies.clear();
        manager.alarm = None;
        let epoch = if self.run.sabotage == Some(Sabotage::RepeatedEpoch) { 0 } else { manager.life };
        let (settings, now) = ((**manager.cluster.settings()).clone(), self.now.max(manager.cluster.now()));
        manager.cluster = Cluster::new(settings, epoch, Timestamp(now.0 + 1), records).map_err(|why| why.message)?;
        self.summary.restarts += 1;
        self.check_acknowledged()?;
        self.step(|_| ())
    }
}
