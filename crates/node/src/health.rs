//! Whether the node is fit for new work: its disks, and the site's health script.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::settings::HealthSettings;
use heddle_model::{Health, Timestamp};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::disk::{self, Context};
use crate::host::Host;

const LONGEST_SCRIPT_OUTPUT: u64 = 64 << 10;
/// However many launches fail, disks are not looked at more often.
const SHORTEST_DISK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Findings {
    script_complaint: Option<String>,
    checked_at: Timestamp,
    /// What the manager was last hurried to hear.
    was_unhealthy: bool,
}

impl Host {
    /// A healthy node's report may still name a bad folder.
    pub fn health(&self) -> Health {
        let findings = self.findings.lock();
        let kinds = [&self.local_folders, &self.log_folders];
        let lacks_disks = kinds.iter().any(|kind| kind.shortage(self.settings.disks.min_healthy_fraction).is_some());
        let reports = kinds.iter().filter_map(|kind| kind.report()).chain(findings.script_complaint.clone());
        Health {
            healthy: !lacks_disks && findings.script_complaint.is_none(),
            report: reports.collect::<Vec<_>>().join("; "),
            checked_at: findings.checked_at.max(self.started_at),
        }
    }

    /// Unused cached files are given up before a disk is called full. This blocks.
    pub fn check_disks(&self) {
        if !self.settings.disks.enabled {
            return;
        }
        let settings = &self.settings.disks;
        let make_room = |root: &Path| self.drop_unused_resources(root);
        self.local_folders.check(settings, &self.policy, make_room);
        self.log_folders.check(settings, &self.policy, |_| {});
        self.note_check();
    }

    pub async fn watch_disks(self: Arc<Self>) {
        let interval = self.settings.disks.interval;
        loop {
            tokio::time::timeout(interval, self.disk_trouble.notified()).await.ok();
            let host = Arc::clone(&self);
            tokio::task::spawn_blocking(move || host.check_disks()).await.ok();
            tokio::time::sleep(SHORTEST_DISK_INTERVAL.min(interval)).await;
        }
    }

    pub async fn watch_script(self: Arc<Self>) {
        let settings = &self.settings.health;
        let Some(script) = &settings.script else { return };
        loop {
            let complaint = run_script(script, settings).await.unwrap_or_else(|error| Some(error.to_string()));
            self.findings.lock().script_complaint = complaint;
            self.note_check();
            tokio::time::sleep(settings.interval).await;
        }
    }

    fn note_check(&self) {
        let health = self.health();
        let mut findings = self.findings.lock();
        findings.checked_at = crate::now();
        if std::mem::replace(&mut findings.was_unhealthy, !health.healthy) == health.healthy {
            match health.healthy {
                true => tracing::info!("the node is healthy again"),
                false => tracing::warn!("the node is unhealthy: {}", health.report),
            }
            self.news.notify_one();
        }
    }
}

/// As on stock YARN, the exit code is ignored, so that a slip in the script cannot take a whole cluster out.
async fn run_script(script: &Path, settings: &HealthSettings) -> io::Result<Option<String>> {
    let mut command = Command::new(script);
    command.args(&settings.arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.process_group(0).kill_on_drop(true).spawn().cannot("run the health script", script)?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut output = Vec::new();
    let finish = async {
        (&mut stdout).take(LONGEST_SCRIPT_OUTPUT).read_to_end(&mut output).await?;
        tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
        child.wait().await
    };
    if tokio::time::timeout(settings.timeout, finish).await.is_err() {
        if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            disk::warn_on_failure(kill_process_group(group, Signal::KILL).cannot("kill", script));
        }
        return Ok(Some(format!("the health script {} ran longer than {:?}", script.display(), settings.timeout)));
    }
    let output = String::from_utf8_lossy(&output);
    Ok(output.lines().any(|line| line.starts_with("ERROR")).then(|| output.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn complaint(text: &str, timeout: Duration) -> Option<String> {
        let settings = HealthSettings { arguments: vec!["-c".into(), text.into()], timeout, ..Default::default() };
        run_script(Path::new("/bin/sh"), &settings).await.unwrap()
    }

    #[tokio::test]
    async fn only_an_error_line_or_a_timeout_is_a_complaint() {
        let patient = Duration::from_secs(120);
        assert_eq!(complaint("echo no ERROR here; exit 3", patient).await, None);
        assert_eq!(complaint("echo fine; echo ERROR disk", patient).await.unwrap(), "fine\nERROR disk");
        assert!(complaint("sleep 600", Duration::from_millis(20)).await.unwrap().contains("ran longer than 20ms"));
    }
}
