//! Why a call was refused, in terms that RPC and REST each translate for their clients.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    /// Says what failed, on which object, and what to do.
    pub message: String,
}

/// Clients act on the kind, so each one stands for a different reaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// Bad input of any kind not named below. Never retried.
    Invalid,
    /// An ask that is malformed or above the maximum.
    InvalidAsk,
    /// An ask for a label that does not exist or that the queue may not use.
    InvalidLabel,
    /// A master's call that is out of order.
    InvalidMasterRequest,
    InvalidAuxiliaryService,
    InvalidToken,
    AccessDenied,
    ApplicationNotFound,
    /// A master that hears this shuts down.
    AttemptNotFound,
    ContainerNotFound,
    /// A node, queue, service or log that does not exist.
    NotFound,
    /// A master that hears this registers again and repeats its asks.
    MasterNotRegistered,
    /// The node has not registered yet. Retried.
    NodeNotReady,
    /// The daemon cannot do this now, for a cause of its own such as a full disk.
    Unavailable,
    /// The manager is not the leader. Clients try the next one.
    Standby,
    Unsupported,
}

impl RefusalKind {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { kind: self, message: message.into() }
    }
}
