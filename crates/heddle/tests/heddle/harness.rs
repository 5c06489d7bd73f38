//! A folder to run the binary in, and daemons that end with their test.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use heddle_config::site_file_text;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const HEDDLE: &str = env!("CARGO_BIN_EXE_heddle");
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Place(TempDir);

/// What a command left.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Place {
    /// Other accounts may enter it, as the containers of a node that runs as root must.
    pub fn new() -> Result<Self> {
        let place = Self(tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?);
        fs::create_dir(place.path("tmp"))?;
        Ok(place)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The first property is on line 2.
    pub fn write_site(&self, name: &str, properties: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<()> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        Ok(fs::write(path, site_file_text(properties.iter().map(|(name, value)| (name.as_ref(), value.as_ref()))))?)
    }

    /// Writes a `conf/yarn-site.xml` whose ports are free, and returns the manager's web address.
    pub fn write_free_ports(&self) -> Result<String> {
        let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (web, tracker) = (listeners[0].local_addr()?.to_string(), listeners[1].local_addr()?.to_string());
        let any = "127.0.0.1:0";
        self.write_site(
            "conf/yarn-site.xml",
            &[
                ("yarn.resourcemanager.webapp.address", web.as_str()),
                ("yarn.resourcemanager.resource-tracker.address", &tracker),
                ("yarn.resourcemanager.address", any),
                ("yarn.resourcemanager.scheduler.address", any),
                ("yarn.resourcemanager.admin.address", any),
                ("yarn.nodemanager.webapp.address", any),
                ("heddle.web.proxy-port", "0"),
                ("yarn.nodemanager.resource.memory-mb", "3072"),
            ],
        )?;
        Ok(web)
    }

    /// `program`, in this folder, with `$HEDDLE` set and nothing of the user's that Heddle would read.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("TMPDIR", self.path("tmp")).env("HEDDLE", HEDDLE).stdin(Stdio::null());
        for name in ["HADOOP_CONF_DIR", "YARN_CONF_DIR", "HEDDLE_LOG", "HEDDLE_LOG_FORMAT"] {
            command.env_remove(name);
        }
        command
    }

    pub fn heddle(&self, arguments: &[&str]) -> Result<Outcome> {
        finish(self.command(HEDDLE).args(arguments))
    }

    pub fn shell(&self, script: &str) -> Result<Outcome> {
        finish(self.command("bash").args(["-euo", "pipefail", "-c", script]))
    }

    /// Starts the binary with its output in the file `log`, in a process group that no terminal has in front.
    pub fn start(&self, log: &str, arguments: &[&str]) -> Result<Running> {
        let log = File::create(self.path(log))?;
        let mut command = self.command(HEDDLE);
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Ok(Running(command.args(arguments).stdout(log.try_clone()?).stderr(log).spawn()?))
    }

    pub fn wait_for_text(&self, name: &str, text: &str) -> Result<String> {
        wait_for(|| Some(self.read(name)).filter(|content| content.contains(text)))
            .map_err(|error| error.context(format!("no {text:?} in {name}:\n{}", self.read(name))))
    }
}

fn finish(command: &mut Command) -> Result<Outcome> {
    let ended = command.output()?;
    Ok(Outcome {
        code: ended.status.code(),
        output: String::from_utf8(ended.stdout)?,
        errors: String::from_utf8(ended.stderr)?,
    })
}

pub fn wait_for<T>(mut condition: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = condition() {
            return Ok(value);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    bail!("it did not happen within {PATIENCE:?}")
}

pub struct Running(Child);

impl Running {
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    pub fn stop(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal)?;
        wait_for(|| self.0.try_wait().ok()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) && self.stop(Signal::TERM).is_err() {
            let _ = self.0.kill();
        }
    }
}
