//! Refusals as the Java exception classes that stock clients act on.
//!
//! No permanent error may be a plain `java.io.IOException`: clients retry those for a quarter of an hour.

use heddle_model::{Refusal, RefusalKind};

use crate::messages::SerializedException;

const YARN: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
pub(crate) const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
pub(crate) const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
pub(crate) const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";

macro_rules! classes {
    ($($kind:ident = $class:literal,)+) => {
        pub(crate) fn class_of(kind: RefusalKind) -> &'static str {
            match kind {
                $(RefusalKind::$kind => concat!("org.apache.hadoop.", $class),)+
                RefusalKind::Invalid | RefusalKind::NotFound => YARN,
            }
        }

        fn kind_of(class: &str) -> Option<RefusalKind> {
            match class {
                $(concat!("org.apache.hadoop.", $class) => Some(RefusalKind::$kind),)+
                YARN => Some(RefusalKind::Invalid),
                NO_SUCH_METHOD | NO_SUCH_PROTOCOL => Some(RefusalKind::Unsupported),
                "javax.security.sasl.SaslException" => Some(RefusalKind::InvalidToken),
                _ => None,
            }
        }
    };
}

classes! {
    InvalidAsk = "yarn.exceptions.InvalidResourceRequestException",
    InvalidLabel = "yarn.exceptions.InvalidLabelResourceRequestException",
    InvalidMasterRequest = "yarn.exceptions.InvalidApplicationMasterRequestException",
    InvalidAuxiliaryService = "yarn.exceptions.InvalidAuxServiceException",
    InvalidToken = "security.token.SecretManager$InvalidToken",
    AccessDenied = "security.AccessControlException",
    ApplicationNotFound = "yarn.exceptions.ApplicationNotFoundException",
    AttemptNotFound = "yarn.exceptions.ApplicationAttemptNotFoundException",
    ContainerNotFound = "yarn.exceptions.ContainerNotFoundException",
    MasterNotRegistered = "yarn.exceptions.ApplicationMasterNotRegisteredException",
    NodeNotReady = "yarn.exceptions.NMNotYetReadyException",
    Unavailable = "ipc.RetriableException",
    Standby = "ipc.StandbyException",
    Unsupported = "yarn.exceptions.YARNFeatureNotEnabledException",
}

/// A peer's exception. A class that stands for no kind is kept in the message.
pub(crate) fn refusal(class: &str, message: &str) -> Refusal {
    // Stock servers send a whole stack trace as the message.
    let message = message.split_once("\n\tat ").map_or(message, |(sentence, _)| sentence);
    match kind_of(class) {
        Some(kind) => kind.because(message),
        None => RefusalKind::Invalid.because(format!("{class}: {message}")),
    }
}

impl From<Refusal> for SerializedException {
    fn from(refusal: Refusal) -> Self {
        let class_name = Some(class_of(refusal.kind).to_owned());
        Self { message: Some(refusal.message), trace: Some(String::new()), class_name }
    }
}

impl From<SerializedException> for Refusal {
    fn from(exception: SerializedException) -> Self {
        refusal(exception.class_name(), exception.message())
    }
}
