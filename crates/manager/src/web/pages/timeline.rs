//! An application's attempts and containers, each as a bar along its life.

use heddle_api::words::{memory, short_container_id, span};
use heddle_cluster::PastContainer;
use heddle_model::{
    ApplicationRecord, AttemptRecord, ContainerId, ContainerReport, ContainerState, ExitStatus, NodeId, Timestamp,
    Usage,
};
use heddle_pages::{badge, bar, cores, headings, legend, memory_gauge, percent, tone};
use maud::{Markup, html};

use super::node;

pub(super) struct Timeline<'a> {
    record: &'a ApplicationRecord,
    end: Timestamp,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(record: &'a ApplicationRecord, now: Timestamp) -> Self {
        Self { record, end: record.finished_at().unwrap_or(now) }
    }

    /// Attempts, then the containers that it holds, then those that have ended, latest first.
    pub(super) fn table(&self, held: &[ContainerReport], past: &[PastContainer]) -> Markup {
        html! {
            h2 { "Attempts and containers" (legend(&[("used", "memory in use"), ("allocated", "peak"), ("free", "limit")])) }
            table {
                (headings(&["", "State", "Timeline", "Time", "Memory", "Cores", "Node", ""]))
                @for attempt in self.record.attempts.iter().rev() { (self.attempt(attempt)) }
                @for container in held { (self.held(container)) }
                @for container in past.iter().rev() { (self.past(container)) }
            }
        }
    }

    fn attempt(&self, attempt: &AttemptRecord) -> Markup {
        html! {
            tr {
                td { b { "Attempt " (attempt.id.number) } }
                td { (badge(attempt.state.name())) }
                (self.period(tone(attempt.state.name()), attempt.started_at, attempt.finished_at))
                td {} td {}
                @if let Some(grant) = &attempt.master_container { (self.place(&grant.node, grant.id)) } @else { td {} td {} }
            }
        }
    }

    fn held(&self, ContainerReport { grant, usage, state, .. }: &ContainerReport) -> Markup {
        let (state, tone) = if *state == ContainerState::Running { ("RUNNING", "good") } else { ("STARTING", "warn") };
        html! {
            tr {
                (self.name(grant.id))
                td { (badge(state)) }
                (self.period(tone, grant.granted_at, None))
                td { (memory_gauge(*usage, grant.resource.memory_mb)) }
                td { (cores_of(*usage, grant.resource.vcores)) }
                (self.place(&grant.node, grant.id))
            }
        }
    }

    fn past(&self, container: &PastContainer) -> Markup {
        let (words, tone) = ending(container.exit_status);
        let peak = container.peak_memory_mb.unwrap_or(0);
        html! {
            tr {
                (self.name(container.id))
                td { span.state.(tone) title={ "Exit status " (container.exit_status) } { (words) } }
                (self.period(tone, container.granted_at, Some(container.ended_at)))
                td { div.gauge {
                    (bar(container.memory_mb, &[("allocated", peak)]))
                    span.faint {
                        @if container.peak_memory_mb.is_some() { (memory(peak)) " of " }
                        (memory(container.memory_mb))
                    }
                } }
                td {}
                (self.place(&container.node, container.id))
            }
        }
    }

    fn name(&self, id: ContainerId) -> Markup {
        let mut masters = self.record.attempts.iter().flat_map(|attempt| &attempt.master_container);
        let is_master = masters.any(|master| master.id == id);
        html! { td title=(id) { (short_container_id(id)) @if is_master { span.faint { " master" } } } }
    }

    /// The cells of the bar and of the time.
    fn period(&self, tone: &str, from: Timestamp, until: Option<Timestamp>) -> Markup {
        let (start, until) = (self.record.submitted_at.0, until.unwrap_or(self.end));
        let along = |time: Timestamp| percent(time.0.saturating_sub(start), self.end.0.saturating_sub(start));
        let style = format!("left:{}%;right:{:.1}%", along(from).min(99.0), 100.0 - along(until));
        html! {
            td.wide { div.bar.period aria-hidden="true" { i class=(tone) style=(style) {} } }
            td { (span(until.0.saturating_sub(from.0))) }
        }
    }

    /// The cells of the node and of the logs.
    fn place(&self, node: &NodeId, container: ContainerId) -> Markup {
        html! { td { (node::anchor(node)) } td { (node::logs_anchor(node, container, self.record.user())) } }
    }
}

pub(super) fn cores_of(usage: Option<Usage>, vcores: u64) -> Markup {
    html! { @if let Some(used) = usage.and_then(|usage| usage.millicores) { (cores(used.into())) " of " } (vcores) }
}

/// How a container ended, and the class that colours that.
fn ending(status: ExitStatus) -> (String, &'static str) {
    let (words, tone) = match status {
        ExitStatus::SUCCESS => ("DONE", "quiet"),
        ExitStatus::ABORTED => ("RELEASED", "quiet"),
        ExitStatus::KILLED_BY_MASTER | ExitStatus::KILLED_BY_MANAGER | ExitStatus::KILLED_AFTER_APPLICATION => {
            ("STOPPED", "quiet")
        }
        ExitStatus::PREEMPTED => ("PREEMPTED", "warn"),
        ExitStatus::EXCEEDED_PHYSICAL_MEMORY | ExitStatus::EXCEEDED_VIRTUAL_MEMORY => ("OUT OF MEMORY", "bad"),
        ExitStatus::EXCEEDED_LOG_LIMIT => ("TOO MUCH LOG", "bad"),
        ExitStatus::DISKS_FAILED => ("DISKS FAILED", "bad"),
        ExitStatus::INVALID => ("NOT STARTED", "bad"),
        other => return (format!("EXIT {other}"), "bad"),
    };
    (words.to_owned(), tone)
}
