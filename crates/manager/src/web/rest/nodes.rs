//! Nodes.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use heddle_api::ResourceInfo;
use heddle_api::cluster::{Node, NodeReply, NodeResize};
use heddle_gate::{Body, Parameters, Segments, WebError};
use heddle_model::{Caller, NodeId, NodeState};

use super::{Reply, comma_list, listing, rooted};
use crate::web::{Web, node_in, off_thread};

pub(super) async fn list(
    State(web): State<Web>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Result<Response, WebError> {
    let states: Vec<NodeState> = comma_list(&pairs, "states")?;
    let nodes = web.engine.nodes().await;
    off_thread(move || {
        let chosen = nodes.values().filter(|report| states.is_empty() || states.contains(&report.state));
        listing("node", Vec::from_iter(chosen).into_iter().map(|report| Node::from(&**report)))
    })
    .await
}

pub(super) async fn one(State(web): State<Web>, Segments(id): Segments<NodeId>) -> Reply<NodeReply> {
    Ok(Json(NodeReply { node: node_in(&web.engine.nodes().await, &id)?.into() }))
}

pub(super) async fn resize(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<NodeId>,
    Body(NodeResize { resource }): Body<NodeResize>,
) -> Result<Response, WebError> {
    let capacities = vec![(id.clone(), resource.0)];
    web.engine.administer(&caller, "resize a node", &id, |cluster| cluster.set_node_capacities(capacities)).await?;
    Ok(rooted("resourceInfo", ResourceInfo::from(&node_in(&web.engine.nodes().await, &id)?.capacity)))
}
