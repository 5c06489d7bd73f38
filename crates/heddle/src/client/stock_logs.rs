//! Live logs on a stock node, which lists only the containers that still run, and sends each file inside a frame.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use heddle_api::node::LogsReply;
use heddle_api::{Client, ClientError, escaped};
use heddle_model::{ApplicationId, ContainerId};
use serde_json::Value;

/// Far more than the few lines before a file's content.
const MOST_FRAME_BYTES: u64 = 64 << 10;

/// The local files of one container, or else of all that the node lists.
pub fn list(node: &Client, application: ApplicationId, only: Option<ContainerId>) -> Result<LogsReply, ClientError> {
    let record: Value = node.get(&format!("/ws/v1/node/apps/{application}"))?;
    let ids = &record["app"]["containerids"];
    let listed = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    let listed = listed.iter().filter_map(|id| id.as_str()?.parse().ok());
    let mut all = LogsReply::default();
    for id in only.map_or_else(|| listed.collect(), |id| vec![id]) {
        match node.get::<LogsReply>(&format!("/ws/v1/node/containers/{id}/logs")) {
            Err(error) if error.is_not_found() => {}
            reply => all.containers.extend(reply?.containers),
        }
    }
    all.containers.retain(|logs| logs.log_aggregation_type == "LOCAL");
    Ok(all)
}

/// A file's content, or only its `tail`.
pub fn read(node: &Client, container: ContainerId, name: &str, tail: Option<i64>) -> Result<impl Read + use<>> {
    let size = tail.map_or(i64::MAX, |tail| -tail);
    let path = format!("/ws/v1/node/containers/{container}/logs/{}?size={size}", escaped(name));
    let mut body = BufReader::new(node.stream(&path)?);
    let mut length = None;
    for line in body.by_ref().take(MOST_FRAME_BYTES).lines() {
        match line?.split_once(':') {
            Some(("LogLength", text)) => length = text.trim().parse::<u64>().ok(),
            Some(("LogContents", _)) => break,
            _ => {}
        }
    }
    Ok(body.take(length.context("the node did not send the file")?.min(size.unsigned_abs())))
}
