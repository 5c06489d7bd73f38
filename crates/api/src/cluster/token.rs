//! The manager's delegation tokens.

use serde::{Deserialize, Serialize};

/// A `POST` to `delegation-token`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TokenBody {
    pub renewer: String,
}

/// Its reply. Times are milliseconds since 1970.
#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TokenReply {
    pub token: String,
    pub renewer: String,
    pub owner: String,
    pub kind: &'static str,
    pub expiration_time: u64,
    pub max_validity: u64,
}

/// A `POST` to `delegation-token/expiration`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RenewalReply {
    pub expiration_time: u64,
}
