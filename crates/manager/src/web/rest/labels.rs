//! Node labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use heddle_api::cluster::{Label, LabelReplacements, LabelledNodes, Labels, LabelsByNode, NodesByLabel, PartitionInfo};
use heddle_cluster::Cluster;
use heddle_gate::{Body, Parameters, Segments, WebError};
use heddle_model::settings::Address;
use heddle_model::{Caller, NodeId, Refusal, RefusalKind};

use super::{comma_list, rooted};
use crate::web::Web;

/// Every label, with its partition's size.
fn all(cluster: &Cluster) -> Vec<Label> {
    let partitions = cluster.scheduler().partition_reports().into_iter().filter(|one| !one.label.is_empty());
    partitions
        .map(|partition| Label {
            partition_info: Some(PartitionInfo { resource_available: (&partition.total).into() }),
            exclusivity: Some(partition.exclusive),
            name: partition.label,
        })
        .collect()
}

/// The labels of each node that has one.
fn assignments(web: &Web) -> impl Iterator<Item = (NodeId, Labels)> + use<> {
    let (nodes, exclusive) = web.engine.step(|cluster| (cluster.labelled_nodes(), cluster.labels().clone()));
    nodes.into_iter().map(move |(node, name)| {
        let label = Label { exclusivity: exclusive.get(&name).copied(), name: name.to_string(), partition_info: None };
        (node, Labels { node_label_info: vec![label] })
    })
}

/// A host alone stands for all its nodes.
fn node_or_host(text: &str) -> Result<NodeId, Refusal> {
    let address = Address::parse(text, Some(0));
    let address =
        address.ok_or_else(|| RefusalKind::Invalid.because(format!("{text:?} is not a host or host:port")))?;
    Ok(NodeId::new(address.host, address.port))
}

pub(super) async fn list(State(web): State<Web>) -> Response {
    rooted("nodeLabelsInfo", Labels { node_label_info: web.engine.step(|cluster| all(cluster)) })
}

pub(super) async fn by_node(State(web): State<Web>) -> Response {
    rooted("nodeToLabelsInfo", LabelsByNode { node_to_labels: assignments(&web).collect() })
}

pub(super) async fn of_node(State(web): State<Web>, Segments(node): Segments<String>) -> Result<Response, WebError> {
    let node = node_or_host(&node)?;
    Ok(rooted("nodeLabelsInfo", assignments(&web).find(|(id, _)| *id == node).map(|found| found.1).unwrap_or_default()))
}

pub(super) async fn nodes_by_label(
    State(web): State<Web>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Result<Response, WebError> {
    let wanted: Vec<String> = comma_list(&pairs, "labels")?;
    let (labels, assigned) = web.engine.step(|cluster| (all(cluster), cluster.labelled_nodes()));
    let mut nodes = BTreeMap::<Arc<str>, Vec<_>>::new();
    assigned.into_iter().for_each(|(node, label)| nodes.entry(label).or_default().push(node));
    let chosen = labels.into_iter().filter(|label| wanted.is_empty() || wanted.contains(&label.name));
    let entries = chosen.filter_map(|mut label| {
        let members = LabelledNodes { nodes: nodes.remove(&*label.name)?, partition_info: label.partition_info.take() };
        Some((label, members))
    });
    Ok(rooted("labelsToNodesInfo", NodesByLabel { labels_to_nodes: entries.collect() }))
}

async fn change(
    web: &Web,
    caller: &Caller,
    command: impl FnOnce(&mut Cluster) -> Result<(), Refusal>,
) -> Result<(), WebError> {
    Ok(web.engine.administer(caller, "change node labels", "the cluster", command).await?)
}

pub(super) async fn add(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Body(labels): Body<Labels>,
) -> Result<(), WebError> {
    let labels: Vec<_> =
        labels.node_label_info.into_iter().map(|label| (label.name, label.exclusivity.unwrap_or(true))).collect();
    change(&web, &caller, |cluster| cluster.add_labels(&labels)).await
}

pub(super) async fn remove(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Result<(), WebError> {
    let labels = comma_list(&pairs, "labels")?;
    change(&web, &caller, |cluster| cluster.remove_labels(&labels)).await
}

pub(super) async fn replace(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<LabelReplacements>,
) -> Result<(), WebError> {
    let changes = body.node_to_labels.into_iter().map(|one| Ok((node_or_host(&one.node_id)?, one.labels)));
    let changes = changes.collect::<Result<_, Refusal>>()?;
    change(&web, &caller, |cluster| cluster.replace_labels(changes, false)).await
}

pub(super) async fn replace_on_node(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(node): Segments<String>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Result<(), WebError> {
    let changes = vec![(node_or_host(&node)?, comma_list(&pairs, "labels")?)];
    change(&web, &caller, |cluster| cluster.replace_labels(changes, false)).await
}
