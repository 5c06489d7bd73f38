//! Delegation tokens, which stand in for a user's Kerberos ticket.

use serde::{Deserialize, Serialize};

use crate::{Secret, Timestamp};

/// What a token says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delegation {
    pub sequence: i32,
    pub owner: String,
    /// The only user who may renew it. Empty for nobody.
    pub renewer: String,
    pub issued_at: Timestamp,
    /// No renewal reaches past this.
    pub ends_at: Timestamp,
}

/// One of the manager's tokens, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DelegationRecord {
    pub delegation: Delegation,
    /// Unless it is renewed.
    pub expires_at: Timestamp,
    /// The key of its password.
    pub secret: Secret,
}
