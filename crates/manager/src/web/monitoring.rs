//! For monitoring systems: Prometheus series, health, and the `/jmx` beans that YARN's dashboards read.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use heddle_api::cluster::{Metrics, PartitionMetrics, available_on};
use heddle_api::monitoring::{BeanQuery, Exposition};
use heddle_api::own::Queues;
use heddle_cluster::View;
use heddle_gate::{Parameters, WebError};
use heddle_model::queue::{QueuePartitionReport, QueueReport, Reason};
use heddle_model::{ApplicationState, Counters, NodeState, Resource};
use serde_json::{Value, json};

use super::{Web, off_thread};

const MEGABYTE: u64 = 1 << 20;

pub(super) fn router() -> Router<Web> {
    Router::new()
        .route("/metrics", get(prometheus))
        .route("/prom", get(prometheus))
        .route("/jmx", get(beans))
        .route("/health", get(health))
        .route("/ready", get(readiness))
}

/// The core answers.
async fn health(State(web): State<Web>) -> &'static str {
    web.engine.step(|_| "ok\n")
}

/// A submission would be stored and scheduled.
async fn readiness(State(web): State<Web>) -> Result<&'static str, WebError> {
    web.engine.step(|cluster| cluster.readiness())?;
    Ok("ok\n")
}

async fn prometheus(State(web): State<Web>) -> Result<impl IntoResponse, WebError> {
    let (view, tree) = (web.engine.overview().await, web.queues().await?);
    let reasons = web.all_reasons(&view).await;
    let counters = web.engine.step(|cluster| cluster.counters());
    let text = off_thread(move || {
        let mut out = Exposition::default();
        out.family("heddle_manager_start_time_seconds", "When the manager started.")
            .series(&[], web.started_at.0 / 1000);
        write_role(&mut out, true);
        crate::latency::write(&mut out);
        write_cluster(&mut out, &view, &web.metrics(&view), counters);
        write_queues(&mut out, &tree);
        let queue_of = |id| view.applications.get(id).map_or("", |report| &*report.record.queue);
        write_reasons(&mut out, reasons.iter().map(|(id, reason)| (queue_of(id), reason)));
        out.finish()
    });
    Ok(([(header::CONTENT_TYPE, Exposition::CONTENT_TYPE)], text.await?))
}

pub(super) fn write_role(out: &mut Exposition, is_active: bool) {
    let help = "1 if this manager runs the cluster, 0 if it stands by.";
    out.family("heddle_manager_active", help).series(&[], u8::from(is_active));
}

type Amount = fn(&Resource) -> u64;
const BYTES: Amount = |resource| resource.memory_mb.saturating_mul(MEGABYTE);
const VCORES: Amount = |resource| resource.vcores;

fn write_cluster(out: &mut Exposition, view: &View, metrics: &Metrics, counters: Counters) {
    out.family("heddle_applications", "Applications that have not ended.")
        .series(&[("state", "ACCEPTED")], metrics.apps_pending)
        .series(&[("state", "RUNNING")], metrics.apps_running);
    out.family("heddle_applications_submitted_total", "Applications accepted.").series(&[], metrics.apps_submitted);
    out.family("heddle_applications_ended_total", "Applications that have ended.")
        .series(&[("state", "FINISHED")], metrics.apps_completed)
        .series(&[("state", "FAILED")], metrics.apps_failed)
        .series(&[("state", "KILLED")], metrics.apps_killed);
    out.family("heddle_containers_granted_total", "Containers granted.").series(&[], counters.containers_granted);
    out.family("heddle_containers_ended_total", "Containers that have ended.").series(&[], counters.containers_ended);
    out.family("heddle_containers_preempted_total", "Containers preempted.").series(&[], counters.containers_preempted);
    out.family("heddle_nodes", "Nodes, by state.");
    for state in NodeState::ALL {
        out.series(&[("state", state.name())], view.nodes.values().filter(|node| node.state == *state).count());
    }
    out.family("heddle_measured_memory_bytes", "Memory that containers really use.")
        .series(&[], metrics.utilized_mb.saturating_mul(MEGABYTE));
    for (name, help, amount) in [
        ("heddle_partition_memory_bytes", "A partition's memory.", BYTES),
        ("heddle_partition_vcores", "A partition's virtual cores.", VCORES),
    ] {
        out.family(name, help);
        for PartitionMetrics { partition_name, total, allocated, available, reserved, pending } in &metrics.partitions {
            let parts = [
                ("total", total),
                ("allocated", allocated),
                ("available", available),
                ("reserved", reserved),
                ("pending", pending),
            ];
            for (kind, resource) in parts {
                out.series(&[("partition", partition_name), ("kind", kind)], amount(&resource.0));
            }
        }
    }
}

fn write_queues(out: &mut Exposition, tree: &Queues) {
    let parts = || tree.partitions.iter().flat_map(|partition| tree.in_partition(&partition.label));
    for (name, help, amount) in [
        ("heddle_queue_memory_bytes", "A queue's memory, its children's included.", BYTES),
        ("heddle_queue_vcores", "A queue's virtual cores, its children's included.", VCORES),
    ] {
        out.family(name, help);
        for (queue, QueuePartitionReport { label, guaranteed, maximum, used, reserved, pending, .. }) in parts() {
            let kinds = [
                ("guaranteed", guaranteed),
                ("maximum", maximum),
                ("allocated", used),
                ("reserved", reserved),
                ("pending", pending),
            ];
            for (kind, resource) in kinds {
                out.series(&[("queue", &queue.path), ("partition", label), ("kind", kind)], amount(resource));
            }
        }
    }
    out.family("heddle_queue_containers", "A queue's containers, its children's included.");
    for (queue, part) in parts() {
        for (kind, count) in [
            ("allocated", part.containers),
            ("reserved", part.reserved_containers),
            ("pending", part.pending_containers),
        ] {
            out.series(&[("queue", &queue.path), ("partition", &part.label), ("kind", kind)], count);
        }
    }
    out.family("heddle_queue_applications", "A queue's applications, its children's included.");
    for queue in &tree.queues {
        out.series(&[("queue", &queue.path)], queue.applications);
    }
}

fn write_reasons<'a>(out: &mut Exposition, reasons: impl Iterator<Item = (&'a str, &'a Reason)>) {
    let mut groups = BTreeMap::<_, (u64, u64)>::new();
    for (queue, reason) in reasons {
        let (count, longest) = groups.entry((queue, &*reason.partition, reason.cause.kind())).or_default();
        (*count, *longest) = (*count + u64::from(reason.count), reason.waited_ms.max(*longest));
    }
    out.family("heddle_waiting_containers", "Containers that wait, by what holds them back.");
    for ((queue, partition, reason), (count, _)) in &groups {
        out.series(&[("queue", queue), ("partition", partition), ("reason", reason)], count);
    }
    out.family("heddle_longest_wait_seconds", "The longest current wait, by what holds it back.");
    for ((queue, partition, reason), (_, longest)) in &groups {
        out.series(&[("queue", queue), ("partition", partition), ("reason", reason)], longest / 1000);
    }
}

async fn beans(State(web): State<Web>, Parameters(query): Parameters<BeanQuery>) -> Result<Response, WebError> {
    let (view, tree) = (web.engine.overview().await, web.queues().await?);
    off_thread(move || {
        let metrics = web.metrics(&view);
        let bean = |name: &str, attributes: &dyn Fn() -> Value| query.bean("ResourceManager", name, attributes);
        let mut beans = vec![
            bean("ClusterMetrics", &|| cluster_bean(&metrics)),
            bean("RMNMInfo", &|| json!({"LiveNodeManagers": live_nodes(&view).to_string()})),
            bean("RMInfo", &|| json!({"State": "active", "SecurityEnabled": web.engine.gate().has_kerberos()})),
        ];
        let running = running_by_queue(&view);
        for queue in &tree.queues {
            let levels = queue.path.split('.').enumerate().map(|(depth, name)| format!(",q{depth}={name}"));
            let running = running.get(&*queue.path).copied().unwrap_or(0);
            beans.push(bean(&format!("QueueMetrics{}", String::from_iter(levels)), &|| {
                queue_bean(queue, running, tree.counters.get(&queue.path).copied().unwrap_or_default())
            }));
        }
        Json(json!({"beans": Vec::from_iter(beans.into_iter().flatten())})).into_response()
    })
    .await
}

fn cluster_bean(metrics: &Metrics) -> Value {
    json!({
        "tag.Context": "yarn",
        "CapabilityMB": metrics.total_mb,
        "CapabilityVirtualCores": metrics.total_virtual_cores,
        "NumActiveNMs": metrics.active_nodes,
        "NumDecommissionedNMs": metrics.decommissioned_nodes,
        "NumDecommissioningNMs": metrics.decommissioning_nodes,
        "NumLostNMs": metrics.lost_nodes,
        "NumRebootedNMs": metrics.rebooted_nodes,
        "NumShutdownNMs": metrics.shutdown_nodes,
        "NumUnhealthyNMs": metrics.unhealthy_nodes,
        "UtilizedMB": metrics.utilized_mb,
        "UtilizedVirtualCores": metrics.utilized_virtual_cores,
    })
}

fn live_nodes(view: &View) -> Value {
    let live = view.nodes.values().filter(|node| node.state.is_active());
    live.map(|node| {
        json!({
            "HostName": node.id.host,
            "Rack": node.rack,
            "State": node.state,
            "NodeId": node.id,
            "NodeHTTPAddress": node.http_address(),
            "LastHealthUpdate": node.health.checked_at,
            "HealthReport": node.health.report,
            "NodeManagerVersion": node.version,
            "NumContainers": node.containers,
            "UsedMemoryMB": node.used.memory_mb,
            "AvailableMemoryMB": available_on(node).memory_mb,
        })
    })
    .collect()
}

/// By the path of each queue that they are in or beneath.
fn running_by_queue(view: &View) -> BTreeMap<&str, u32> {
    let mut counts = BTreeMap::new();
    for report in view.applications.values().filter(|report| report.record.state() == ApplicationState::Running) {
        let paths = std::iter::successors(Some(&*report.record.queue), |path| Some(path.rsplit_once('.')?.0));
        paths.for_each(|path| *counts.entry(path).or_default() += 1);
    }
    counts
}

/// As in YARN, the amounts are those of the default partition.
fn queue_bean(queue: &QueueReport, running: u32, counters: Counters) -> Value {
    let part = &queue.default_partition;
    let mut bean = json!({
        "tag.Queue": queue.path,
        "tag.Context": "yarn",
        "AbsoluteUsedCapacity": part.absolute_used_capacity,
        "UsedCapacity": part.used_capacity,
        "GuaranteedCapacity": part.capacity,
        "GuaranteedAbsoluteCapacity": part.absolute_capacity,
        "MaxCapacity": part.maximum_capacity,
        "MaxAbsoluteCapacity": part.absolute_maximum_capacity,
        "ActiveApplications": queue.active_applications,
        "ActiveUsers": part.users.iter().filter(|user| user.is_active).count(),
        "AppsRunning": running,
        "AppsPending": queue.applications.saturating_sub(running),
        "AppsSubmitted": counters.applications_submitted,
        "AppsCompleted": counters.applications_finished,
        "AppsFailed": counters.applications_failed,
        "AppsKilled": counters.applications_killed,
        "AggregateContainersAllocated": counters.containers_granted,
        "AggregateContainersReleased": counters.containers_ended,
        "AggregateContainersPreempted": counters.containers_preempted,
        "AllocatedContainers": part.containers,
        "PendingContainers": part.pending_containers,
        "ReservedContainers": part.reserved_containers,
    });
    for (name, resource) in [
        ("Allocated", &part.used),
        ("Available", &part.guaranteed.saturating_sub(&part.used)),
        ("Pending", &part.pending),
        ("Reserved", &part.reserved),
        ("Guaranteed", &part.guaranteed),
        ("MaxCapacity", &part.maximum),
        ("AMResourceLimit", &part.master_limit),
        ("UsedAMResource", &part.masters_used),
    ] {
        bean[format!("{name}MB")] = resource.memory_mb.into();
        bean[format!("{name}VCores")] = resource.vcores.into();
    }
    bean
}
