//! What the core waits for.

use heddle_model::ApplicationId;

use crate::node::NodeKey;
use crate::service::ServiceTimer;

/// The liveness timers are not moved by each heartbeat: they fire, look at the last one, and set themselves again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    MasterLiveness(ApplicationId),
    Lifetime(ApplicationId),
    LastWords(ApplicationId),
    Uploads(ApplicationId),
    NodeLiveness(NodeKey),
    Drain(NodeKey),
    Recovery,
    /// The expiry of a delegation token, by its sequence number.
    Delegation(i32),
    Service(ServiceTimer),
}
