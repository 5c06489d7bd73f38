//! What users do to an application. The caller has checked their right to; replies wait for the pending commit.

use heddle_model::{ApplicationId, AttemptId, Caller, FinalStatus, MasterKind, Refusal, RefusalKind, Timestamp};

use crate::Cluster;
use crate::timers::Timer;

impl Cluster {
    /// Killing an application that has ended changes nothing.
    pub fn kill(&mut self, id: ApplicationId, diagnostics: String) -> Result<(), Refusal> {
        if self.known_record(id)?.outcome.is_none() {
            self.abort(id, FinalStatus::Killed, diagnostics);
        }
        Ok(())
    }

    pub fn fail_attempt(&mut self, attempt: AttemptId, diagnostics: String) -> Result<(), Refusal> {
        let record = &self.live_application(attempt.application, "fail an attempt of")?.record;
        if record.master == MasterKind::BuiltIn {
            return Err(RefusalKind::Invalid.because(format!("{} is a service, and has no master to fail", record.id)));
        }
        if record.current_attempt().id != attempt {
            return Err(RefusalKind::AttemptNotFound.because(format!("{attempt} is not the current attempt")));
        }
        self.end_attempt(attempt.application, None, diagnostics);
        Ok(())
    }

    /// `mover` must be allowed to submit to the new queue.
    pub fn move_application(&mut self, id: ApplicationId, queue: &str, mover: &Caller) -> Result<(), Refusal> {
        self.live_application(id, "move")?;
        let path = self.scheduler.move_application(id, queue, mover)?.queue_path.to_string();
        self.edit_record(id, |record| record.queue = path);
        Ok(())
    }

    /// Returns the priority that it got, which the cluster's maximum may have lowered.
    pub fn set_priority(&mut self, id: ApplicationId, priority: i32, setter: &Caller) -> Result<i32, Refusal> {
        self.live_application(id, "change the priority of")?;
        let priority = self.scheduler.set_priority(id, priority, setter)?;
        self.edit_record(id, |record| record.priority = priority);
        Ok(priority)
    }

    /// Returns the time that it got, which its queue's maximum lifetime may have brought forward.
    pub fn set_expiry(&mut self, id: ApplicationId, wanted: Timestamp) -> Result<Timestamp, Refusal> {
        let submitted_at = self.live_application(id, "change the lifetime of")?.record.submitted_at;
        if wanted <= self.now {
            return Err(RefusalKind::Invalid.because(format!("the new expiry time of {id} is in the past")));
        }
        let expiry = submitted_at + self.scheduler.cap_lifetime(id, wanted.since(submitted_at));
        self.timers.set(Timer::Lifetime(id), expiry);
        self.edit_record(id, |record| record.expires_at = Some(expiry));
        Ok(expiry)
    }

    pub(crate) fn end_lifetime(&mut self, id: ApplicationId) {
        let seconds = self.now.since(self.applications[&id].record.submitted_at).as_secs();
        let diagnostics =
            format!("Application is killed by ResourceManager as it has exceeded its lifetime of {seconds} s");
        self.abort(id, FinalStatus::Killed, diagnostics);
    }
}
