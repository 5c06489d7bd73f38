//! A service's report in the JSON of YARN's services API.

use heddle_model::service::{ComponentSummary, InstanceReport, Pace, Revision, ServiceReport, ServiceState, Stage};
use serde_json::{Value, json};

fn revision(report: &ServiceReport, number: u32) -> Option<&Revision> {
    report.history.iter().find(|revision| revision.number == number)
}

/// The spec, with states and containers added.
pub(super) fn service_json(report: &ServiceReport) -> Value {
    let summary = &report.summary;
    let mut service = json!(revision(report, summary.revision).map(|revision| &revision.spec));
    service["state"] = json!(service_state(summary.state));
    service["quicklinks"] = json!(report.links);
    if let Some(application) = summary.application {
        service["id"] = json!(application);
    }
    if let Some(started_at) = summary.started_at {
        service["launch_time"] = json!(started_at);
    }
    for component in service["components"].as_array_mut().into_iter().flatten() {
        let Some(counts) = summary.components.iter().find(|counts| component["name"] == counts.name) else { continue };
        let instances = report.instances.iter().filter(|instance| instance.component == counts.name);
        component["containers"] = instances.filter_map(container_json).collect();
        component["state"] = json!(component_state(counts));
    }
    service
}

/// The containers for which `passes(filter, value)` holds for each of YARN's filters.
pub(super) fn instances_by_component(report: &ServiceReport, passes: impl Fn(&str, &str) -> bool) -> Value {
    let is_wanted = |instance: &&InstanceReport| {
        let running = revision(report, instance.outdated_revision.unwrap_or(report.summary.revision));
        passes("containerState", container_state(instance))
            && running.is_some_and(|revision| passes("version", &revision.spec.version))
    };
    let components = report.summary.components.iter().filter(|component| passes("componentName", &component.name));
    let groups = components.filter_map(|component| {
        let instances = report.instances.iter().filter(|instance| instance.component == component.name);
        let containers: Vec<_> = instances.filter(is_wanted).filter_map(container_json).collect();
        (!containers.is_empty()).then(|| json!({"component_name": component.name, "containers": containers}))
    });
    groups.collect()
}

fn container_json(instance: &InstanceReport) -> Option<Value> {
    let container = instance.container.as_ref()?;
    Some(json!({
        "id": container.id,
        "component_instance_name": instance.name,
        "ip": instance.ip,
        "hostname": container.node.host,
        "bare_host": container.node.host,
        "state": container_state(instance),
        "launch_time": container.granted_at,
    }))
}

fn service_state(state: ServiceState) -> &'static str {
    match state {
        ServiceState::Converging | ServiceState::Stopping => "STARTED",
        ServiceState::Stable => "STABLE",
        ServiceState::Updating(Pace::Manual { finalizes: false } | Pace::Paused) => "UPGRADING",
        ServiceState::Updating(Pace::Manual { finalizes: true }) => "UPGRADING_AUTO_FINALIZE",
        ServiceState::Updating(Pace::Rolling) => "EXPRESS_UPGRADING",
        ServiceState::Updating(Pace::RollingBack) => "CANCEL_UPGRADING",
        ServiceState::Stopped => "STOPPED",
        ServiceState::Succeeded => "SUCCEEDED",
        ServiceState::Failed => "FAILED",
    }
}

fn component_state(component: &ComponentSummary) -> &'static str {
    let finished = component.succeeded + component.failed;
    match component {
        _ if component.outdated > 0 => "NEEDS_UPGRADE",
        _ if finished > 0 && finished >= component.wanted => {
            if component.failed > 0 {
                "FAILED"
            } else {
                "SUCCEEDED"
            }
        }
        _ if component.ready + finished >= component.wanted => "STABLE",
        _ => "FLEXING",
    }
}

fn container_state(instance: &InstanceReport) -> &'static str {
    match instance.stage {
        _ if instance.outdated_revision.is_some() => "NEEDS_UPGRADE",
        Stage::Ready | Stage::Proving => "READY",
        Stage::Stopping => "STOPPED",
        _ => "RUNNING_BUT_UNREADY",
    }
}
