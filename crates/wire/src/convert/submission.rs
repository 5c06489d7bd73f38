//! Submission contexts.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::{Ask, LaunchSpec, Master, MasterSpec, Place, Refusal, RefusalKind, Submission};

use super::asks::about_an_ask;
use super::basics::write_acls;
use super::launch::failure_window;
use super::{all, each, milliseconds, optional, present, required, signed, unsigned};
use crate::messages::{self, TimeoutKind};

/// What clients send when their user named no queue, so placement rules treat it as no choice.
const UNCHOSEN_QUEUE: &str = "default";

impl From<&Submission> for messages::SubmitRequest {
    fn from(submission: &Submission) -> Self {
        let spec = match &submission.master {
            Master::Launched(spec) => Some(spec),
            Master::Unmanaged | Master::BuiltIn => None,
        };
        let launch = spec.map_or_else(Default::default, |spec| (&spec.launch).into());
        let lifetime = submission.lifetime.map(|lifetime| messages::TimeoutEntry {
            kind: Some(TimeoutKind::Lifetime.into()),
            seconds: Some(signed(lifetime.as_secs())),
        });
        let context = messages::SubmissionContext {
            application_id: Some(submission.id.into()),
            name: Some(submission.name.clone()),
            queue: submission.queue.clone(),
            priority: submission.priority.map(Into::into),
            master_launch: Some(messages::LaunchContext { acls: write_acls(&submission.acls), ..launch }),
            cancel_tokens: spec.map(|spec| !spec.launch.keeps_tokens),
            unmanaged: Some(spec.is_none()),
            max_attempts: submission.maximum_attempts.map(signed),
            resource: spec.and_then(|spec| spec.asks.first()).map(|ask| (&ask.size).into()),
            application_type: Some(submission.kind.clone()),
            keep_containers: Some(submission.keep_containers),
            tags: submission.tags.clone(),
            failure_window: submission.failure_window.map(|window| signed(milliseconds(window))),
            log_aggregation: submission.log_aggregation.as_ref().map(Into::into),
            reservation_id: None,
            label: submission.partition.as_deref().map(str::to_owned),
            master_requests: spec.map_or_else(Vec::new, |spec| each(&spec.asks)),
            timeouts: lifetime.into_iter().collect(),
        };
        Self { context: Some(context) }
    }
}

impl TryFrom<messages::SubmitRequest> for Submission {
    type Error = Refusal;

    fn try_from(request: messages::SubmitRequest) -> Result<Self, Refusal> {
        let mut context = present(request.context, "submission context")?;
        let id = required(context.application_id, "application id")?;
        if context.reservation_id.is_some() {
            return Err(RefusalKind::Unsupported.because("YARN's reservation system is not supported by Heddle"));
        }
        let launch: Option<LaunchSpec> = optional(context.master_launch.take())?;
        let acls = launch.as_ref().map(|launch| launch.acls.clone()).unwrap_or_default();
        let master = if context.unmanaged() {
            Master::Unmanaged
        } else {
            let launch = present(launch, "master's launch context")?;
            let launch = LaunchSpec { keeps_tokens: !context.cancel_tokens(), ..launch };
            let asks = master_asks(std::mem::take(&mut context.master_requests), context.resource.take())?;
            Master::Launched(Arc::new(MasterSpec { asks, launch }))
        };
        let lifetime = context.timeouts.iter().map(|timeout| timeout.seconds()).find(|seconds| *seconds > 0);
        Ok(Self {
            id,
            name: context.name().to_owned(),
            kind: context.application_type().to_owned(),
            queue: Some(context.queue().trim()).filter(|queue| !["", UNCHOSEN_QUEUE].contains(queue)).map(Into::into),
            priority: context.priority.map(|priority| priority.priority()),
            partition: context.label.as_deref().map(|label| label.trim().into()),
            master,
            acls,
            maximum_attempts: Some(unsigned(context.max_attempts())).filter(|attempts| *attempts > 0),
            failure_window: failure_window(context.failure_window()),
            keep_containers: context.keep_containers(),
            lifetime: lifetime.map(|seconds| Duration::from_secs(unsigned(seconds))),
            log_aggregation: context.log_aggregation.map(Into::into),
            tags: context.tags,
        })
    }
}

/// The rows of one ask for one container. As in YARN, the `*` row gives the size and the partition.
fn master_asks(
    mut rows: Vec<messages::ResourceRequest>,
    size: Option<messages::Resource>,
) -> Result<Vec<Ask>, Refusal> {
    if rows.is_empty() {
        return about_an_ask(|| Ok(vec![Ask::anywhere(0, required(size, "master's size")?, 1)]));
    }
    let total = rows.iter().find(|row| row.place() == Place::Any.name()).cloned();
    let total = about_an_ask(|| present(total, "master's request for the resource name *"))?;
    let (resource, label) = (total.resource.or(size), total.label);
    for row in &mut rows {
        (row.priority, row.count, row.request_id) = (Some(0.into()), Some(1), None);
        (row.resource, row.label) = (resource.clone(), label.clone());
    }
    all(rows)
}
