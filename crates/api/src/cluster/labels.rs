//! Node labels.

use heddle_model::NodeId;
use serde::{Deserialize, Serialize};

use crate::shapes::lenient;
use crate::{Entries, ResourceInfo};

/// `get-node-labels` and `nodes/{id}/get-labels`, and a `POST` to `add-node-labels`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Labels {
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "lenient::list")]
    pub node_label_info: Vec<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub name: String,
    #[serde(default, deserialize_with = "lenient::value")]
    pub exclusivity: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_info: Option<PartitionInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionInfo {
    /// Despite its name, the partition's whole size.
    pub resource_available: ResourceInfo,
}

/// `get-node-to-labels`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelsByNode {
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub node_to_labels: Entries<NodeId, Labels>,
}

/// `label-mappings`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodesByLabel {
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub labels_to_nodes: Entries<Label, LabelledNodes>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelledNodes {
    pub nodes: Vec<NodeId>,
    pub partition_info: Option<PartitionInfo>,
}

/// A `POST` to `replace-node-to-labels`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelReplacements {
    #[serde(deserialize_with = "lenient::list")]
    pub node_to_labels: Vec<LabelReplacement>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelReplacement {
    /// `host:port`, or a host for all its nodes.
    pub node_id: String,
    #[serde(default, deserialize_with = "lenient::list")]
    pub labels: Vec<String>,
}
