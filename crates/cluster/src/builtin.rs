//! What the core offers to masters that live inside it, as services' reconcilers do.
//!
//! A built-in master hears of a container's end only when its processes are gone or its node is lost, whoever ended it.

use heddle_model::{
    ApplicationId, ApplicationState, Ask, AttemptState, ContainerId, ContainerStatus, ExitStatus, FinalStatus, Grant,
    Refusal, SchedulingRequest,
};

use crate::Cluster;
use crate::container::Phase;
use crate::outbox::Deferred;

/// In the order in which to take it.
pub(crate) struct News {
    pub(crate) granted: Vec<Grant>,
    /// Their nodes report them running, for the first time since this manager started.
    pub(crate) started: Vec<ContainerId>,
    pub(crate) ended: Vec<ContainerStatus>,
}

impl Cluster {
    /// Counts are absolute: what is wanted beyond the grants that the master has heard of.
    pub(crate) fn set_asks(
        &mut self,
        id: ApplicationId,
        asks: &[Ask],
        requests: &[SchedulingRequest],
    ) -> Result<(), Refusal> {
        self.live_application(id, "ask for containers for")?;
        self.reports.touch_application(self.applications.get_mut(&id).expect("it is live"));
        self.scheduler.update_asks(id, asks, self.now)?;
        self.scheduler.update_scheduling_requests(id, requests, self.now)
    }

    pub(crate) fn release_container(&mut self, id: ContainerId, why: &str) {
        self.stop_container(id, ExitStatus::KILLED_BY_MASTER, why);
    }

    /// Ends the application and whatever it still holds. No more news comes for it.
    pub(crate) fn finish_built_in(&mut self, id: ApplicationId, status: FinalStatus, diagnostics: String) {
        if self.applications.contains_key(&id) {
            self.conclude(id, ApplicationState::Finished, status, diagnostics);
            self.retire(id, AttemptState::Finished);
        }
    }

    /// While restoring: a stored container, which is held until its node returns without it or is lost. Any other
    /// container of a built-in master's that a node reports is ended. False if its application has ended.
    pub(crate) fn expect_container(&mut self, grant: Grant) -> bool {
        if !self.applications.contains_key(&grant.id.application()) {
            return false;
        }
        let key = self.await_node(&grant.node, grant.http_port);
        self.hold(key, grant, Phase::Expected);
        true
    }

    pub(crate) fn tell_built_in_started(&mut self, id: ContainerId) {
        let application = self.applications.get_mut(&id.application()).expect("its container is held");
        application.mailbox.started.push(id);
        self.built_in_news.insert(id.application());
    }

    /// False if there was none.
    pub(crate) fn deliver_built_in_news(&mut self) -> bool {
        let listeners = std::mem::take(&mut self.built_in_news);
        for id in &listeners {
            let Some(application) = self.applications.get_mut(id) else { continue };
            let mailbox = std::mem::take(&mut application.mailbox);
            let mut granted = Vec::new();
            self.hand_over(*id, &mailbox.granted, &mut granted, &mut Vec::new());
            self.scheduler.mark_delivered(*id);
            let repeated: Vec<_> =
                mailbox.completed.iter().filter_map(|one| Some((one.node?, one.status.id))).collect();
            let ended = mailbox.completed.into_iter().map(|completion| completion.status).collect();
            self.on_service_news(*id, News { granted, started: mailbox.started, ended });
            // Until what the master made of these ends is stored, a restarted manager must hear them again.
            for (key, container) in repeated {
                self.outbox.after_commit(Deferred::Acknowledge(key, container));
            }
        }
        !listeners.is_empty()
    }
}
