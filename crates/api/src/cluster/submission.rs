//! Submitting an application.

use heddle_model::ApplicationId;
use serde::{Deserialize, Serialize};

use crate::shapes::lenient;
use crate::{Entries, ResourceInfo};

/// A `POST` to `apps/new-application`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct NewApplicationReply {
    pub application_id: ApplicationId,
    pub maximum_resource_capability: ResourceInfo,
}

/// A `POST` to `apps`. Empty text means "not given".
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SubmissionBody {
    pub application_id: String,
    pub application_name: String,
    pub application_type: String,
    pub application_tags: Tags,
    pub queue: String,
    #[serde(deserialize_with = "lenient::value")]
    pub priority: Option<i32>,
    pub am_container_spec: LaunchBody,
    #[serde(rename = "unmanaged-AM", deserialize_with = "lenient::value")]
    pub unmanaged: Option<bool>,
    #[serde(deserialize_with = "lenient::value")]
    pub max_app_attempts: Option<i32>,
    #[serde(deserialize_with = "lenient::value")]
    pub cancel_tokens_when_complete: Option<bool>,
    pub resource: ResourceInfo,
    #[serde(deserialize_with = "lenient::value")]
    pub keep_containers_across_application_attempts: Option<bool>,
    pub app_node_label_expression: String,
    pub am_container_node_label_expression: String,
    pub log_aggregation_context: Option<LogAggregationBody>,
    /// Milliseconds.
    #[serde(deserialize_with = "lenient::value")]
    pub attempt_failures_validity_interval: Option<i64>,
    pub reservation_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tags {
    #[serde(deserialize_with = "lenient::list")]
    pub tag: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct LaunchBody {
    pub local_resources: Entries<String, LocalResourceBody>,
    pub environment: Entries<String, Text>,
    pub commands: Commands,
    /// Values are base64.
    pub service_data: Entries<String, String>,
    pub credentials: CredentialsBody,
    pub application_acls: Entries<Access, String>,
}

/// Text that a client may have written as a bare number or flag.
#[derive(Clone, Debug, Deserialize)]
pub struct Text(#[serde(deserialize_with = "lenient::value")] pub Option<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Access {
    ViewApp,
    ModifyApp,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Commands {
    #[serde(deserialize_with = "lenient::list")]
    pub command: Vec<String>,
}

/// Values are base64.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CredentialsBody {
    pub tokens: Entries<String, String>,
    pub secrets: Entries<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LocalResourceBody {
    pub resource: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub visibility: String,
    #[serde(default, deserialize_with = "lenient::value")]
    pub size: Option<u64>,
    #[serde(deserialize_with = "lenient::value")]
    pub timestamp: Option<u64>,
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LogAggregationBody {
    pub log_include_pattern: Option<String>,
    pub log_exclude_pattern: Option<String>,
    pub rolled_log_include_pattern: Option<String>,
    pub rolled_log_exclude_pattern: Option<String>,
    pub log_aggregation_policy_class_name: Option<String>,
    pub log_aggregation_policy_parameters: Option<String>,
}
