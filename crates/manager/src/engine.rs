//! The core's one owner. Every adapter runs its commands here, one step at a time.
//!
//! A step runs on its caller's thread, under a lock: handing it to another thread would cost more than the step.
//! Steps are short and bounded, and decoding, signing, encoding and storing all happen outside the lock.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use heddle_cluster::{Cluster, Commit, CommitId, Effect, NodeReports, Refresh, View};
use heddle_gate::Gate;
use heddle_model::{NodeId, Refusal, RefusalKind, Timestamp};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::clock::Clock;
use crate::tenure::Tenure;
use crate::tokens::Renewer;

/// Reports rebuilt in one step, which keeps it well under a millisecond.
const VIEW_BUDGET: usize = 64;

#[derive(Clone)]
pub(crate) struct Engine(Arc<Shared>);

struct Shared {
    core: Mutex<Core>,
    gate: Gate,
    lane: Handle,
    renewer: OnceLock<Arc<Renewer>>,
    /// Wakes the store's writer.
    changed: Condvar,
    /// Wakes the task that keeps the core's deadlines.
    deadline_moved: Notify,
    /// Wakes the readers of events.
    news: Notify,
    /// As long as the containers and services that it is for.
    effects: mpsc::UnboundedSender<Effect>,
}

struct Core {
    cluster: Cluster,
    clock: Clock,
    tenure: Tenure,
    /// When the deadline task will next wake by itself.
    alarm: Option<Timestamp>,
    /// Replies that wait for the store, oldest first.
    waiters: VecDeque<(CommitId, oneshot::Sender<Result<(), String>>)>,
    /// Heddle nodes' standing calls.
    parked: FxHashMap<NodeId, oneshot::Sender<()>>,
    is_closing: bool,
}

impl Engine {
    /// The receiver gets every effect but the nudges.
    pub(crate) fn new(
        cluster: Cluster,
        gate: Gate,
        lane: Handle,
        tenure: Tenure,
    ) -> (Self, mpsc::UnboundedReceiver<Effect>) {
        let (effects, receiver) = mpsc::unbounded_channel();
        let core = Core {
            clock: Clock::starting_at(cluster.now()),
            cluster,
            tenure,
            alarm: None,
            waiters: VecDeque::new(),
            parked: FxHashMap::default(),
            is_closing: false,
        };
        let (changed, deadline_moved, news, renewer) = Default::default();
        (
            Self(Arc::new(Shared {
                core: Mutex::new(core),
                gate,
                lane,
                renewer,
                changed,
                deadline_moved,
                news,
                effects,
            })),
            receiver,
        )
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// Present under Kerberos.
    pub(crate) fn renewer(&self) -> &OnceLock<Arc<Renewer>> {
        &self.0.renewer
    }

    /// Runs a command or a short query, and whatever follows from it.
    pub(crate) fn step<T>(&self, command: impl FnOnce(&mut Cluster) -> T) -> T {
        self.step_locked(&mut self.lock(), command)
    }

    /// Like [`step`](Self::step), and returns once what the command changed is stored.
    pub(crate) async fn commit<T>(
        &self,
        command: impl FnOnce(&mut Cluster) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (answer, stored) = self.step_and_store(command);
        let answer = answer?;
        stored.await.map(|()| answer)
    }

    /// For commands whose answer stands even if the store fails.
    pub(crate) fn step_and_store<T, C: FnOnce(&mut Cluster) -> T>(
        &self,
        command: C,
    ) -> (T, impl Future<Output = Result<(), Refusal>> + use<T, C>) {
        let mut core = self.lock();
        let answer = self.step_locked(&mut core, command);
        let receiver = core.cluster.pending_commit().map(|commit| {
            let (sender, receiver) = oneshot::channel();
            core.waiters.push_back((commit, sender));
            receiver
        });
        let stored = async {
            let Some(receiver) = receiver else { return Ok(()) };
            let outcome = receiver.await.unwrap_or_else(|_| Err("it is stopping".to_owned()));
            outcome.map_err(|cause| RefusalKind::Unavailable.because(format!("the manager cannot store this: {cause}")))
        };
        (answer, stored)
    }

    /// Every application's report, as of now. Scheduling goes on while they are rebuilt, and while the caller reads them.
    pub(crate) async fn view(&self) -> View {
        self.finish_view(self.step(Cluster::begin_application_view)).await
    }

    /// The same, but their diagnostics, shares and reservations may be out of date.
    pub(crate) async fn outlines(&self) -> View {
        self.finish_view(self.step(Cluster::begin_outline_view)).await
    }

    /// Applications' outlines, and nodes.
    pub(crate) async fn overview(&self) -> View {
        View { applications: self.outlines().await.applications, nodes: self.nodes().await }
    }

    pub(crate) async fn nodes(&self) -> NodeReports {
        self.finish_view(self.step(Cluster::begin_node_view)).await.nodes
    }

    /// Later steps run on the lane, between whatever calls have come there. From another thread they would take turns
    /// at the lock with single calls, and the rest would pile up.
    async fn finish_view(&self, mut refresh: Refresh) -> View {
        let engine = self.clone();
        let mut advance = move || engine.step(|cluster| cluster.continue_view(&mut refresh, VIEW_BUDGET));
        if let Some(view) = advance() {
            return view;
        }
        let rest = AbortOnDropHandle::new(self.0.lane.spawn(async move {
            loop {
                tokio::task::yield_now().await;
                if let Some(view) = advance() {
                    return view;
                }
            }
        }));
        match rest.await {
            Ok(view) => view,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The manager is stopping, and the caller's task ends too.
            Err(_) => std::future::pending().await,
        }
    }

    /// Completes at the first event after this call.
    pub(crate) fn news(&self) -> impl Future<Output = ()> {
        self.0.news.notified()
    }

    /// Returns when there are orders for the node, or when it is not registered.
    pub(crate) async fn await_nudge(&self, node: NodeId) {
        let (sender, receiver) = oneshot::channel();
        {
            let mut core = self.lock();
            if core.cluster.is_nudged(&node) != Some(false) {
                return;
            }
            core.parked.insert(node, sender);
        }
        // An error means that a newer call of the same node has taken this one's place.
        receiver.await.ok();
    }

    /// Runs a step at each of the core's deadlines.
    pub(crate) async fn keep_deadlines(self) {
        loop {
            let wait = {
                let mut core = self.lock();
                // While this step runs, its own deadlines need no wake-up call.
                core.alarm = Some(Timestamp(0));
                self.step_locked(&mut core, |_| ());
                core.alarm = core.cluster.next_deadline();
                core.alarm.map_or(Duration::MAX, |alarm| alarm.since(core.cluster.now()))
            };
            if wait.is_zero() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::timeout(wait, self.0.deadline_moved.notified()).await.ok();
            }
        }
    }

    /// Blocks until there are changes to store. `None` once the manager is stopping and all are stored.
    pub(crate) fn next_commit(&self) -> Option<Commit> {
        let is_idle = |core: &mut Core| !core.cluster.has_changes() && !core.is_closing;
        let mut core = self.lock();
        self.0.changed.wait_while(&mut core, is_idle);
        core.cluster.poll_commit()
    }

    pub(crate) fn committed(&self, id: CommitId) {
        let mut core = self.lock();
        self.step_locked(&mut core, |cluster| cluster.handle_committed(id));
        while let Some((_, waiter)) = core.waiters.pop_front_if(|(commit, _)| *commit <= id) {
            waiter.send(Ok(())).ok();
        }
    }

    /// Blocks for `pause` before the writer tries again. False if the manager is stopping, and it should not.
    pub(crate) fn commit_failed(&self, commit: Commit, cause: &str, pause: Duration) -> bool {
        let mut core = self.lock();
        self.step_locked(&mut core, |cluster| cluster.handle_commit_failed(commit, cause.to_owned()));
        for (_, waiter) in core.waiters.drain(..) {
            waiter.send(Err(cause.to_owned())).ok();
        }
        self.0.changed.wait_while_for(&mut core, |core| !core.is_closing, pause);
        !core.is_closing
    }

    /// Lets the writer finish.
    pub(crate) fn close(&self) {
        self.lock().is_closing = true;
        self.0.changed.notify_one();
    }

    fn step_locked<T>(&self, core: &mut Core, command: impl FnOnce(&mut Cluster) -> T) -> T {
        let (had_changes, last_event) = (core.cluster.has_changes(), core.cluster.last_event());
        if core.tenure.is_forfeit() {
            core.cluster.stop_granting();
        }
        core.cluster.advance(core.clock.now());
        let answer = command(&mut core.cluster);
        core.cluster.settle();
        while let Some(effect) = core.cluster.poll_effect() {
            // Sending fails only when the listener has gone.
            match effect {
                Effect::Nudge(node) => core.parked.remove(&node).and_then(|call| call.send(()).ok()),
                effect => self.0.effects.send(effect).ok(),
            };
        }
        if core.cluster.last_event() != last_event {
            self.0.news.notify_waiters();
        }
        if !had_changes && core.cluster.has_changes() {
            self.0.changed.notify_one();
        }
        if let Some(deadline) = core.cluster.next_deadline()
            && core.alarm.is_none_or(|alarm| deadline < alarm)
        {
            core.alarm = Some(deadline);
            self.0.deadline_moved.notify_one();
        }
        answer
    }

    fn lock(&self) -> MutexGuard<'_, Core> {
        self.0.core.lock()
    }
}
