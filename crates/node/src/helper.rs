//! Long file work for a user: in a process of its own when it needs another account or the user's tokens.
//!
//! The helper is this same program. It reads one order from its standard input, becomes the account for good, does
//! the job and prints the outcome. A remote file system is always reached from a helper, which can be killed.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use heddle_files::{Access, Location};
use heddle_model::Secret;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::account::Account;
use crate::disk::{self, Context};
use crate::localize::fetch::{self, Fetch};
use crate::logs::upload::{self, Upload};

const ARGUMENT: &str = "node-helper";
/// The variable that names another `krb5.conf` than the machine's.
const KERBEROS_FILE: &str = "KRB5_CONFIG";

/// Each job ends in one number.
#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// Gives the file's modification time.
    Inspect(Location),
    /// Gives the bytes written.
    Fetch(Fetch),
    /// Gives zero.
    CreateLogRoot(Location),
    /// Gives the number of files stored.
    Upload(Box<Upload>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub account: Account,
    pub access: Access,
    /// Hadoop's credentials, with any tokens for file systems.
    pub credentials: Secret,
    pub job: Job,
}

impl Order {
    /// Does the job, and returns only once it has stopped touching files, even if it is cancelled.
    pub async fn carry_out(self, program: &Path, cancelled: &CancellationToken) -> io::Result<u64> {
        if self.account.identity().is_some() || self.is_remote() {
            return self.in_process(program, cancelled).await;
        }
        let flag = Arc::new(AtomicBool::new(false));
        let seen_flag = Arc::clone(&flag);
        let mut work = std::pin::pin!(disk::blocking(move || self.work(&seen_flag)));
        match cancelled.run_until_cancelled(&mut work).await {
            Some(outcome) => outcome,
            None => {
                flag.store(true, Ordering::Relaxed);
                work.await
            }
        }
    }

    fn is_remote(&self) -> bool {
        let location = match &self.job {
            Job::Inspect(location) | Job::CreateLogRoot(location) => location,
            Job::Upload(upload) => &upload.root,
            Job::Fetch(fetch) => &fetch.source,
        };
        !location.is_local()
    }

    fn has_tokens_to_show(&self) -> bool {
        self.is_remote() && !self.credentials.0.is_empty()
    }

    async fn in_process(&self, program: &Path, cancelled: &CancellationToken) -> io::Result<u64> {
        let mut command = Command::new(program);
        command.arg(ARGUMENT).env_clear().current_dir("/").kill_on_drop(true);
        command
            .env("TOKIO_WORKER_THREADS", "2")
            .envs(std::env::var_os(KERBEROS_FILE).map(|file| (KERBEROS_FILE, file)));
        if self.has_tokens_to_show() {
            command.env("HADOOP_TOKEN_FILE_LOCATION", "/dev/stdin");
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().cannot("run", program)?;
        let (input, output) = (child.stdin.take(), child.stdout.take());
        let exchange = async {
            input.ok_or(io::ErrorKind::BrokenPipe)?.write_all(&serde_json::to_vec(self)?).await?;
            let mut answer = Vec::new();
            tokio::io::copy(&mut output.ok_or(io::ErrorKind::BrokenPipe)?, &mut answer).await?;
            io::Result::Ok(answer)
        };
        let Some(answer) = cancelled.run_until_cancelled(exchange).await else {
            child.kill().await?;
            return Err(io::Error::other("it was cancelled"));
        };
        let status = child.wait().await?;
        let outcome: Result<u64, String> = answer
            .and_then(|answer| Ok(serde_json::from_slice(&answer)?))
            .map_err(|_| io::Error::other(format!("the helper process gave no answer ({status})")))?;
        outcome.map_err(io::Error::other)
    }

    fn work(&self, cancelled: &AtomicBool) -> io::Result<u64> {
        match &self.job {
            Job::Inspect(location) => fetch::modified_ms(location, &self.access),
            Job::Fetch(fetch) => fetch.run(&self.access, cancelled),
            Job::CreateLogRoot(root) => upload::create_root(root, &self.access).map(|()| 0),
            Job::Upload(upload) => upload.run(&self.account, &self.access),
        }
    }
}

/// Does a helper's work if this process was started as one. Call it first in `main`, before any thread exists.
pub fn run_helper_if_asked() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != ARGUMENT {
        return None;
    }
    let work = || {
        let order: Order = serde_json::from_reader(io::stdin().lock())?;
        order.account.assume().context(|| "cannot change the account".to_owned())?;
        if order.has_tokens_to_show() {
            // The HDFS client takes tokens only from a file. This one has no name, so a kill cannot leave it behind.
            let file = tempfile::tempfile().context(|| "cannot create a temporary file".to_owned())?;
            file.write_all_at(&order.credentials.0, 0)?;
            rustix::stdio::dup2_stdin(file)?;
        }
        order.work(&AtomicBool::new(false))
    };
    let outcome = work().map_err(|error| error.to_string());
    let mut output = io::stdout().lock();
    let answered = serde_json::to_writer(&mut output, &outcome).is_ok() && io::Write::flush(&mut output).is_ok();
    Some(if answered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
