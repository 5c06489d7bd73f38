//! A temporary folder that takes its processes with it.
//!
//! Containers outlive their node by design, and leave its session, so neither parents nor process groups find them.
//! What they all keep is an environment that names the folder: `LOCAL_DIRS` in a container, and a marker in whatever
//! [`Scratch::command`] starts. A janitor process sweeps by that when its pipe closes, even if this process is killed.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Variables through which the user's own Hadoop or Spark would leak into a test.
const FOREIGN_PREFIXES: [&str; 3] = ["HADOOP_", "YARN_", "SPARK_"];

/// A temporary folder. Dropping it ends the processes that were started in it, with all of their containers.
pub struct Scratch {
    path: PathBuf,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        // Containers may run under another account, which must be able to reach their folders.
        let folder = tempfile::Builder::new().prefix("heddle-compat-").rand_bytes(8).tempdir()?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        fs::create_dir(folder.path().join("tmp"))?;
        let path = folder.keep().canonicalize()?;
        let keep = std::env::var_os("HEDDLE_COMPAT_KEEP").is_some();
        let janitor = Command::new("sh")
            .args(["-c", include_str!("janitor.sh"), "janitor"])
            .arg(&path)
            .arg(if keep { "keep" } else { "remove" })
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the janitor")?;
        Ok(Self { path, janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file at a relative path, with its folders.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A command that runs in this folder, keeps its temporary files here, and ends with it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if FOREIGN_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        crate::kdc::confine(&self.path, &mut command);
        command.current_dir(&self.path).env("TMPDIR", self.path.join("tmp")).stdin(Stdio::null());
        command
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the janitor's pipe first.
        if let Err(error) = self.janitor.wait() {
            eprintln!("cannot clean {}: {error}", self.path.display());
        }
    }
}
