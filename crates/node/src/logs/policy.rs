//! Which containers' logs an application's policy leaves out.
//!
//! That depends on how each ended, and the node lets go of a container long before the upload, so it is journalled.

use std::collections::BTreeSet;

use heddle_model::{ApplicationId, ContainerId, LogPolicy};

use crate::application::Application;
use crate::container::Container;
use crate::disk;
use crate::host::Host;

fn prefix(application: ApplicationId) -> String {
    format!("unwanted-logs/{application}/")
}

fn is_wanted(policy: LogPolicy, container: &Container) -> bool {
    policy == LogPolicy::All || policy.takes(container.id, container.grant().is_master, container.exit_status())
}

impl Host {
    /// The application's own, or else the node's. A class that is not known loses nobody's logs.
    pub(super) fn log_policy(&self, application: &Application) -> LogPolicy {
        let (own, settings) = (application.log_aggregation(), &self.settings.logs);
        let class = own.policy_class.as_ref().filter(|class| !class.is_empty()).unwrap_or(&settings.policy_class);
        let parameters = own.policy_parameters.as_ref().unwrap_or(&settings.policy_parameters);
        LogPolicy::of_class(class, parameters).unwrap_or(LogPolicy::All)
    }

    /// Called for a container that has ended, before the node forgets it.
    pub fn judge_logs(&self, container: &Container) {
        if self.settings.logs.aggregation_enabled && !is_wanted(self.log_policy(&container.owner), container) {
            let key = format!("{}{}", prefix(container.owner.id), container.id);
            disk::warn_on_failure(self.state.journal.put(&key, &container.id));
        }
    }

    pub(super) fn unwanted_logs(&self, application: &Application) -> BTreeSet<ContainerId> {
        let policy = self.log_policy(application);
        let held: Vec<_> = self.holdings.lock().containers_of(application.id).cloned().collect();
        let unwanted = held.iter().filter(|container| !is_wanted(policy, container)).map(|container| container.id);
        unwanted.chain(self.state.journal.all(&prefix(application.id))).collect()
    }

    pub fn forget_unwanted_logs(&self, application: ApplicationId) {
        let prefix = prefix(application);
        for id in self.state.journal.all::<ContainerId>(&prefix) {
            self.state.journal.remove(&format!("{prefix}{id}"));
        }
    }
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<ContainerId>(&prefix(
        "application_1798903457374_0001".parse().unwrap(),
    ));
}
