//! What users do to applications and services, with the check of their right to. RPC, REST and the pages all come through here.

use std::fmt::Display;
use std::sync::Arc;

use heddle_cluster::Cluster;
use heddle_gate::audit;
use heddle_model::service::{ServiceCommand, ServiceKey};
use heddle_model::{
    ApplicationId, ApplicationRecord, AttemptId, Caller, ContainerId, Master, Refusal, RefusalKind, Signal, Submission,
    Timestamp,
};
use heddle_wire::token::Credentials;

use crate::engine::Engine;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    View,
    Modify,
}

impl Engine {
    /// The owner, the application's own list, and the administrators of its queue and of the cluster have the right.
    pub(crate) async fn has_right(&self, caller: &Caller, record: &ApplicationRecord, right: Right) -> bool {
        let acl = if right == Right::View { &record.acls.view } else { &record.acls.modify };
        self.gate().permits(caller, record.user(), acl.as_ref()).await
            || self.step(|cluster| cluster.scheduler().may_administer_queue(&record.queue, caller))
    }

    pub(crate) async fn authorize(
        &self,
        caller: &Caller,
        id: ApplicationId,
        right: Right,
    ) -> Result<Arc<ApplicationRecord>, Refusal> {
        let record = self.step(|cluster| cluster.known_record(id))?;
        if self.has_right(caller, &record, right).await {
            return Ok(record);
        }
        let operation = if right == Right::View { "VIEW_APP" } else { "MODIFY_APP" };
        Err(RefusalKind::AccessDenied
            .because(format!("User {} cannot perform operation {operation} on {id}", caller.user)))
    }

    /// Runs a command on an application, if the caller may change it, and records that.
    async fn modify<T>(
        &self,
        caller: &Caller,
        id: ApplicationId,
        action: &str,
        command: impl FnOnce(&mut Cluster) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.authorize(caller, id, Right::Modify).await?;
        self.commit(command).await.inspect(|_| audit::done(caller, action, id))
    }

    pub(crate) async fn submit(&self, caller: &Caller, submission: Submission) -> Result<(), Refusal> {
        let _timer = crate::latency::SUBMIT.start();
        let application = submission.id;
        if let Master::Launched(spec) = &submission.master {
            // Better refused now than at the launch, which may be hours away.
            Credentials::read(&spec.launch.credentials)?;
            self.check_tokens(&spec.launch.credentials).await?;
        }
        self.commit(|cluster| cluster.submit(caller, submission)).await?;
        self.watch_tokens(application);
        audit::done(caller, "submit", application);
        Ok(())
    }

    /// `note` is the caller's own reason, and may be empty.
    pub(crate) async fn kill(&self, caller: &Caller, id: ApplicationId, note: &str) -> Result<(), Refusal> {
        let note = if note.is_empty() { String::new() } else { format!(" with diagnostic message: {note}") };
        let diagnostics = format!("Application {id} was killed by user {}{note}", caller.user);
        self.modify(caller, id, "kill", |cluster| cluster.kill(id, diagnostics)).await
    }

    pub(crate) async fn fail_attempt(&self, caller: &Caller, attempt: AttemptId) -> Result<(), Refusal> {
        let diagnostics = format!("Attempt failed by user {}", caller.user);
        let fail = |cluster: &mut Cluster| cluster.fail_attempt(attempt, diagnostics);
        self.modify(caller, attempt.application, &format!("fail attempt {}", attempt.number), fail).await
    }

    pub(crate) async fn move_application(
        &self,
        caller: &Caller,
        id: ApplicationId,
        queue: &str,
    ) -> Result<(), Refusal> {
        self.modify(caller, id, &format!("move to {queue}"), |cluster| cluster.move_application(id, queue, caller))
            .await
    }

    /// Returns the priority that it got.
    pub(crate) async fn set_priority(&self, caller: &Caller, id: ApplicationId, priority: i32) -> Result<i32, Refusal> {
        self.modify(caller, id, "set priority", |cluster| cluster.set_priority(id, priority, caller)).await
    }

    /// Returns the time that it got.
    pub(crate) async fn set_expiry(
        &self,
        caller: &Caller,
        id: ApplicationId,
        at: Timestamp,
    ) -> Result<Timestamp, Refusal> {
        self.modify(caller, id, "set lifetime", |cluster| cluster.set_expiry(id, at)).await
    }

    pub(crate) async fn signal(&self, caller: &Caller, id: ContainerId, signal: Signal) -> Result<(), Refusal> {
        self.authorize(caller, id.application(), Right::Modify).await?;
        self.step(|cluster| cluster.signal_container(id, signal))?;
        audit::done(caller, &format!("signal {signal}"), id);
        Ok(())
    }

    /// Runs a command that is for administrators alone, and records that. `action` completes "may not ...".
    pub(crate) async fn administer(
        &self,
        caller: &Caller,
        action: &str,
        subject: impl Display,
        command: impl FnOnce(&mut Cluster) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.gate().require_administrator(caller, action).await?;
        self.commit(command).await.inspect(|()| audit::done(caller, action, subject))
    }

    /// The key of `name` among the services of `owner`, who is the caller unless an administrator names another.
    pub(crate) async fn service_key(
        &self,
        caller: &Caller,
        owner: Option<&str>,
        name: &str,
    ) -> Result<ServiceKey, Refusal> {
        let user = owner.unwrap_or(&caller.user);
        if *user != *caller.user {
            self.gate().require_administrator(caller, "use another user's services").await?;
        }
        Ok(ServiceKey { user: user.into(), name: name.into() })
    }

    pub(crate) async fn command_service(
        &self,
        caller: &Caller,
        key: &ServiceKey,
        command: ServiceCommand,
    ) -> Result<(), Refusal> {
        let verb = command.verb();
        self.commit(|cluster| cluster.command_service(caller, key, command)).await?;
        audit::done(caller, verb, format_args!("service {key}"));
        Ok(())
    }
}
