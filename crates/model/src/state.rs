//! The states that users see, under YARN's names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Refusal, RefusalKind};

/// `$text` is a `tt` because the derivation of the schema does not see a `literal` in an attribute.
macro_rules! named_states {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($variant:ident = $text:tt),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        /// Ignores case, as YARN's filters do.
        impl FromStr for $name {
            type Err = Refusal;

            fn from_str(text: &str) -> Result<Self, Refusal> {
                Self::ALL.iter().copied().find(|state| state.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
                    let names = [$($text),+].join(", ");
                    RefusalKind::Invalid.because(format!("{text:?} is not {}; use one of {names}", $what))
                })
            }
        }
    };
}

named_states! {
    /// Heddle accepts an application in the step that stores it, so the first three only appear in clients' filters.
    ApplicationState, "an application state" {
        New = "NEW",
        NewSaving = "NEW_SAVING",
        Submitted = "SUBMITTED",
        Accepted = "ACCEPTED",
        Running = "RUNNING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }
}

impl ApplicationState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

named_states! {
    /// The application's own verdict on its work.
    FinalStatus, "a final status" {
        Undefined = "UNDEFINED",
        Succeeded = "SUCCEEDED",
        Failed = "FAILED",
        Killed = "KILLED",
        Ended = "ENDED",
    }
}

named_states! {
    AttemptState, "an attempt state" {
        Scheduled = "SCHEDULED",
        Allocated = "ALLOCATED",
        Launched = "LAUNCHED",
        Running = "RUNNING",
        Finishing = "FINISHING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }
}

named_states! {
    ContainerState, "a container state" {
        New = "NEW",
        Running = "RUNNING",
        Complete = "COMPLETE",
    }
}

named_states! {
    NodeState, "a node state" {
        New = "NEW",
        Running = "RUNNING",
        Unhealthy = "UNHEALTHY",
        Decommissioning = "DECOMMISSIONING",
        Decommissioned = "DECOMMISSIONED",
        Lost = "LOST",
        Rebooted = "REBOOTED",
        Shutdown = "SHUTDOWN",
    }
}

impl NodeState {
    /// True while the node is part of the cluster, whether or not it takes new work.
    pub fn is_active(self) -> bool {
        matches!(self, Self::New | Self::Running | Self::Unhealthy | Self::Decommissioning)
    }
}

named_states! {
    Signal, "a signal command" {
        ThreadDump = "OUTPUT_THREAD_DUMP",
        GracefulShutdown = "GRACEFUL_SHUTDOWN",
        ForcefulShutdown = "FORCEFUL_SHUTDOWN",
    }
}

named_states! {
    LogAggregationStatus, "a log aggregation status" {
        Disabled = "DISABLED",
        NotStarted = "NOT_START",
        Running = "RUNNING",
        RunningWithFailure = "RUNNING_WITH_FAILURE",
        Succeeded = "SUCCEEDED",
        Failed = "FAILED",
        TimedOut = "TIME_OUT",
    }
}
