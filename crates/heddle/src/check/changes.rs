//! Which queues gain and lose between two configurations. The shares are the real scheduler's, on an idle cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use heddle_model::queue::{Amount, Capacity, QueueSettings, SchedulerSettings};
use heddle_model::{NodeId, Resource};
use heddle_scheduler::Scheduler;
use serde::Serialize;

use crate::client::terminal::{Listing, cell};

/// Large enough for rounding not to show. Without absolute capacities, any size gives the same shares.
const NOMINAL_SIZE: Resource = Resource::new(1_024_000_000, 1_000_000);

/// Fractions of a partition.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
struct Share {
    guarantee: f64,
    maximum: f64,
}

#[derive(Serialize)]
pub struct Change {
    queue: String,
    /// Empty for the default partition.
    label: String,
    change: &'static str,
    before: Option<Share>,
    after: Option<Share>,
}

/// `TYPE=AMOUNT,...`
pub fn parse_size(text: &str) -> Result<Resource, String> {
    text.split(',').try_fold(Resource::default(), |size, item| {
        let parsed = item.split_once('=').and_then(|(name, amount)| Some((name.trim(), amount.trim().parse().ok()?)));
        let (name, amount) = parsed.ok_or_else(|| format!("expected TYPE=AMOUNT, found {item:?}"))?;
        Ok(size.with(if name == "memory" { Resource::MEMORY } else { name }, amount))
    })
}

/// `size` is that of each partition.
pub fn between(before: &SchedulerSettings, after: &SchedulerSettings, size: Option<&Resource>) -> Result<Vec<Change>> {
    let (before, after) = (shares(before, size)?, shares(after, size)?);
    let places: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changes = places.into_iter().filter_map(|place| {
        let (before, after) = (before.get(place).copied(), after.get(place).copied());
        let change = match (before, after) {
            (None, _) => "new",
            (_, None) => "removed",
            _ if after > before => "gains",
            _ if after < before => "loses",
            _ => return None,
        };
        Some(Change { queue: place.0.clone(), label: place.1.clone(), change, before, after })
    });
    Ok(changes.collect())
}

/// By queue and label.
fn shares(settings: &SchedulerSettings, size: Option<&Resource>) -> Result<BTreeMap<(String, String), Share>> {
    let mut queues = vec![&settings.root];
    let mut labels = BTreeSet::from([""]);
    while let Some(queue) = queues.pop() {
        queues.extend(&queue.children);
        labels.extend(queue.properties.partitions.keys().map(String::as_str));
        ensure!(
            size.is_some() || !is_absolute(queue),
            "queue {} has an absolute capacity; give --cluster-size",
            queue.name
        );
    }
    let mut scheduler = Scheduler::new(settings.clone(), 0)?;
    for (port, label) in (1..).zip(labels) {
        if !label.is_empty() {
            scheduler.add_label(label, true)?;
        }
        scheduler.add_node(NodeId::new("node", port), "/rack", size.unwrap_or(&NOMINAL_SIZE), label)?;
    }
    // Capacities follow the cluster's size at the next pass.
    while scheduler.schedule(heddle_model::Timestamp(0), usize::MAX) {}
    let rounded = |fraction: f64| (fraction * 10_000.0).round() / 10_000.0;
    let mut shares = BTreeMap::new();
    for queue in scheduler.queue_reports().into_iter().filter(|queue| queue.path != "root") {
        for partition in queue.labelled_partitions.into_iter().chain([queue.default_partition]) {
            let share = Share {
                guarantee: rounded(partition.absolute_capacity),
                maximum: rounded(partition.absolute_maximum_capacity),
            };
            shares.insert((queue.path.clone(), partition.label), share);
        }
    }
    Ok(shares)
}

fn is_absolute(queue: &QueueSettings) -> bool {
    let partitions = queue.properties.partitions.values();
    let capacities = partitions.flat_map(|partition| [&partition.capacity, &partition.maximum]).flatten();
    capacities.flat_map(Capacity::amounts).any(|amount| matches!(amount, Amount::Absolute(_)))
}

pub fn table(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "No queue's guarantee or maximum changes.".to_owned();
    }
    let mut listing = Listing::new(["QUEUE", "LABEL", "CHANGE", "GUARANTEE", "MAXIMUM"]);
    for change in changes {
        let course = |part: fn(Share) -> f64| {
            let percent = |share| format!("{}%", (part(share) * 10_000.0).round() / 100.0);
            let [before, after] =
                [change.before, change.after].map(|share| share.map_or_else(|| "-".to_owned(), percent));
            cell(if before == after { after } else { format!("{before} -> {after}") })
        };
        let (guarantee, maximum) = (course(|share| share.guarantee), course(|share| share.maximum));
        listing.row([cell(&change.queue), cell(&change.label), cell(change.change), guarantee, maximum]);
    }
    listing.text()
}
