//! `heddle up`: both daemons in one process, for good or for one command.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use clap::Args;
use heddle_api::words::memory;
use heddle_config::{Daemons, Ports};
use heddle_model::settings::{ManagerSettings, Settings};
use heddle_node::Containers;
use rustix::process::Signal;

use super::process::{self, Signals};
use super::throwaway::ThrowawayState;
use super::{Daemon, client_folder, dismissal, export_line, guest, start_manager, start_node};
use crate::site::{Site, reachable};

const SHUFFLE: &str = "mapreduce_shuffle";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    daemon: Daemon,
    /// A command to run against the cluster, with HADOOP_CONF_DIR set
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Options {
    pub fn run(self, site: &Site) -> Result<ExitCode> {
        self.daemon.log.install("warn")?;
        let ports = if self.command.is_empty() { Ports::Configured } else { Ports::Free };
        let mut settings = site.settings(Daemons::Both, ports)?;
        settings.access.shared_account = true;
        if settings.node.auxiliary_services.is_empty() {
            settings.node.auxiliary_services.push(SHUFFLE.to_owned());
            settings.node.shuffle_port = 0;
        }
        if ports == Ports::Free {
            // The site's folders may be a real node's.
            settings.node.local_dirs.clear();
            settings.node.log_dirs.clear();
        }
        if ports == Ports::Configured || self.daemon.state.folder.is_some() {
            return self.serve(site, ports, settings, &self.daemon.state.folder()?);
        }
        settings.manager.recovery_enabled = false;
        self.serve(site, ports, settings, &ThrowawayState::new()?.path)
    }

    fn serve(&self, site: &Site, ports: Ports, mut settings: Settings, state: &Path) -> Result<ExitCode> {
        process::export_for_containers(Some(&client_folder::within(state)));
        process::run(None, async {
            let mut signals = Signals::watch()?;
            let manager = start_manager(site, ports, &settings, state).await?;
            let bound = manager.settings();
            settings.node.managers = vec![reachable(&bound.tracker_address)];
            settings.manager.web_address = reachable(&bound.web_address);
            let with_node = async {
                client_folder::write(state, site.folder(), bound)?;
                let node = start_node(&settings, state).await?;
                let outcome = tokio::select! {
                    outcome = async {
                        tokio::select! {
                            () = node.registered() => self.host(bound, &settings, state, &mut signals).await,
                            signal = signals.next() => Ok(self.status_when_stopped_early(signal)),
                        }
                    } => outcome,
                    error = dismissal(&node) => Err(error),
                };
                node.shutdown(Containers::End).await;
                outcome
            };
            let outcome = with_node.await;
            manager.shutdown().await;
            outcome
        })
    }

    /// The same as a moment later, when the cluster is up: a plain stop, or a command that the signal ended.
    fn status_when_stopped_early(&self, signal: Signal) -> ExitCode {
        if self.command.is_empty() {
            ExitCode::SUCCESS
        } else {
            guest::exit_code(ExitStatus::from_raw(signal.as_raw()))
        }
    }

    /// What happens while the cluster is up.
    async fn host(
        &self,
        manager: &ManagerSettings,
        settings: &Settings,
        state: &Path,
        signals: &mut Signals,
    ) -> Result<ExitCode> {
        let size = &settings.node.capacity;
        let web = manager.scheme.origin(reachable(&manager.web_address));
        let summary = format!("Heddle is up at {web}/ with {} and {} vcores.", memory(size.memory_mb), size.vcores);
        if let Some((program, arguments)) = self.command.split_first() {
            // Standard output is the command's.
            eprintln!("{summary}");
            return guest::run(program, arguments, signals).await;
        }
        eprintln!(
            "{summary} In another terminal:\n\n  {}\n  heddle run -- echo hello\n  spark-submit --master yarn job.py\n\n\
             Ctrl-C stops it and its containers.",
            export_line(&client_folder::within(state))?
        );
        signals.next().await;
        Ok(ExitCode::SUCCESS)
    }
}
