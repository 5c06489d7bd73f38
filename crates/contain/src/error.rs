//! What can go wrong. Every message names the object and the cause.

use std::path::PathBuf;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::Backend;

/// An error of this library. Its text is complete, so it has no `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command did not start, and nothing of it is left.
    #[error("cannot {step} {subject}: {cause}")]
    Start {
        /// What was being done.
        step: Step,
        /// The path or account that it was done to.
        subject: String,
        /// The system's reason.
        cause: io::Error,
    },
    /// The back end or cgroup that was asked for cannot be used here.
    #[error("the {backend} back end is not available: {reason}")]
    Unavailable {
        /// The back end.
        backend: Backend,
        /// What it lacks.
        reason: String,
    },
    /// A name is not that of a [`Backend`].
    #[error("unknown back end {0:?}: use cgroup-v2, cgroup-v1, subreaper or portable")]
    UnknownBackend(String),
    /// A number is not that of a signal.
    #[error("{0} is not a signal")]
    UnknownSignal(i32),
    /// A keeper could not be started, or does not take orders.
    #[error("cannot reach the keeper process: {0}")]
    Keeper(io::Error),
    /// A family's record cannot be used. It is left as it is.
    #[error("cannot use the record {path:?}: {reason}")]
    Record {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

/// A step of starting a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Creating the record and the keeper's socket.
    Record,
    /// Creating, limiting or joining a cgroup.
    Cgroup,
    /// Creating a process.
    Fork,
    /// Taking on the account.
    Account,
    /// Entering the working folder.
    Folder,
    /// Opening a file for standard output or error.
    Output,
    /// Executing the program.
    Execute,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Record => "keep a record in",
            Self::Cgroup => "set up the cgroup",
            Self::Fork => "create a process for",
            Self::Account => "switch to user id",
            Self::Folder => "enter the folder",
            Self::Output => "open the output file",
            Self::Execute => "run",
        })
    }
}

/// An [`Error::Start`] on its way between processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    step: Step,
    subject: String,
    number: Option<i32>,
    text: String,
}

impl Failure {
    pub(crate) fn new(step: Step, subject: impl fmt::Debug, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        Self { step, subject: format!("{subject:?}"), number: cause.raw_os_error(), text: cause.to_string() }
    }
}

impl From<Failure> for Error {
    fn from(Failure { step, subject, number, text }: Failure) -> Self {
        let cause = number.map_or_else(|| io::Error::other(text), io::Error::from_raw_os_error);
        Self::Start { step, subject, cause }
    }
}
