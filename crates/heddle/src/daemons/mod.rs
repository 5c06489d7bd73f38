//! The commands that run daemons, and `env`, which points clients at them.

mod backup;
mod client_folder;
mod guest;
mod logging;
mod process;
mod throwaway;
mod up;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use heddle_config::{Daemons, Ports};
use heddle_manager::Manager;
use heddle_model::settings::Settings;
use heddle_node::{Containers, Node};

use self::process::Signals;
pub use self::throwaway::sweep_if_asked;
use crate::site::{FOLDER_VARIABLE, Site};

/// A node's work is mostly other processes'.
const NODE_THREADS: usize = 2;
/// Within the state folder.
const MANAGER_FOLDER: &str = "manager";

#[derive(Subcommand)]
pub enum Command {
    /// Run a manager and one node on this machine
    ///
    /// It needs no configuration, and runs containers as your own account. With a command after `--`, the cluster takes
    /// free ports and throw-away state, lasts as long as the command, and exits with its status.
    Up(up::Options),
    /// Run a cluster's manager (YARN's ResourceManager)
    Manager(Daemon),
    /// Run a node (YARN's NodeManager)
    ///
    /// SIGTERM leaves its containers running, for the next `heddle node` with the same state folder to adopt.
    Node(Daemon),
    /// Print the exports that point Spark, Hadoop and Heddle's commands at the cluster
    ///
    /// Use it as: eval "$(heddle env)"
    Env(State),
    /// Copy the manager's state to a new folder, while it runs
    Backup(backup::Options),
    /// Put a backup into an empty state folder or ZooKeeper, before any manager starts
    Restore(backup::Options),
}

#[derive(Args)]
pub struct Daemon {
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    log: logging::Options,
}

#[derive(Args)]
pub struct State {
    /// The folder of the daemons' state [default: /var/lib/heddle for root, else ~/.local/state/heddle]
    #[arg(long = "state", id = "state", value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl State {
    fn folder(&self) -> Result<PathBuf> {
        let of_user = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None if rustix::process::geteuid().is_root() => "/var/lib/heddle".into(),
            None => of_user
                .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
                .context("this account has no home folder; give --state")?
                .join("heddle"),
        };
        Ok(std::path::absolute(folder)?)
    }
}

impl Command {
    /// No thread may have been started yet.
    pub fn run(self, site: &Site) -> Result<ExitCode> {
        match self {
            Self::Up(options) => return options.run(site),
            Self::Manager(daemon) => daemon.run_manager(&site.of_local_manager())?,
            Self::Node(daemon) => daemon.run_node(site)?,
            Self::Env(state) => print_exports(site, &state)?,
            Self::Backup(options) => options.back_up(site)?,
            Self::Restore(options) => options.restore(site)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Daemon {
    fn run_manager(self, site: &Site) -> Result<()> {
        self.log.install("info")?;
        let (settings, state) = (site.settings(Daemons::Manager, Ports::Configured)?, self.state.folder()?);
        process::run(None, async {
            let mut signals = Signals::watch()?;
            let manager = start_manager(site, Ports::Configured, &settings, &state).await?;
            signals.next().await;
            manager.shutdown().await;
            Ok(())
        })
    }

    fn run_node(self, site: &Site) -> Result<()> {
        self.log.install("info")?;
        let (settings, state) = (site.settings(Daemons::Node, Ports::Configured)?, self.state.folder()?);
        process::export_for_containers(site.folder().map(std::path::absolute).transpose()?.as_deref());
        process::run(Some(NODE_THREADS), async {
            let mut signals = Signals::watch()?;
            let node = start_node(&settings, &state).await?;
            let outcome = tokio::select! {
                _ = signals.next() => Ok(()),
                error = dismissal(&node) => Err(error),
            };
            node.shutdown(Containers::Leave).await;
            outcome
        })
    }
}

async fn start_manager(site: &Site, ports: Ports, settings: &Settings, state: &Path) -> Result<Manager> {
    make_state_folder(state)?;
    Ok(Manager::start(settings, &state.join(MANAGER_FOLDER), site.loader(ports)).await?)
}

/// The manager would close every folder that it makes, and a node's containers pass through this one.
fn make_state_folder(state: &Path) -> Result<()> {
    std::fs::create_dir_all(state).with_context(|| format!("cannot make the state folder {}", state.display()))
}

async fn start_node(settings: &Settings, state: &Path) -> Result<Node> {
    let options = heddle_node::Options {
        state_folder: node_folder(state),
        own_account: settings.access.shared_account,
        program: own_program()?,
    };
    Ok(Node::start(settings, options).await?)
}

fn node_folder(state: &Path) -> PathBuf {
    state.join("node")
}

fn own_program() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}

async fn dismissal(node: &Node) -> anyhow::Error {
    anyhow!("the manager stopped the node: {}", node.stopped().await)
}

/// A folder that was named wins over the one that `heddle up` wrote, unless its state folder was named too.
fn print_exports(site: &Site, state: &State) -> Result<()> {
    let folder = match site.folder().filter(|_| state.folder.is_none()) {
        Some(folder) => std::path::absolute(folder)?,
        None => client_folder::within(&state.folder()?),
    };
    ensure!(
        folder.is_dir(),
        "{} does not exist; start `heddle up`, or name a cluster's folder with --conf",
        folder.display()
    );
    let mut output = std::io::stdout().lock();
    writeln!(output, "{}", export_line(&folder)?)?;
    if std::env::var_os(process::RIVAL_FOLDER_VARIABLE).is_some() {
        writeln!(output, "unset {}", process::RIVAL_FOLDER_VARIABLE)?;
    }
    Ok(())
}

fn export_line(folder: &Path) -> Result<String> {
    let folder = folder.to_str().with_context(|| format!("the name of {} is not UTF-8", folder.display()))?;
    Ok(format!("export {FOLDER_VARIABLE}='{}'", folder.replace('\'', r"'\''")))
}
