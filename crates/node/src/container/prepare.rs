//! Setting a container's folders up, and describing its command to the keeper. Everything here blocks.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use heddle_contain::{Launch, Lifetime};
use heddle_model::ExitStatus;
use heddle_model::service::{InlineFile, PORT_IN_USE, fill_folders};
use heddle_wire::token::Credentials;

use super::life::Verdict;
use super::script::{SHELL, Script, expand_from_daemon};
use super::{Container, diagnose};
use crate::disk::{self, Context};
use crate::folders;
use crate::host::Host;
use crate::localize::unpack::inside;

pub const SCRIPT: &str = "launch_container.sh";
const TOKENS: &str = "container_tokens";
const LARGEST_TEMPLATE: u64 = 16 << 20;

type Variables = Vec<(String, String)>;

impl Container {
    /// Makes the folders and all that they hold before the first run. `files` are the resources, in their links' order.
    pub(super) fn prepare(&self, host: &Host, files: &[PathBuf], may_be_half_made: bool) -> Result<(), Verdict> {
        if let Some(port) = self.spec.extras.ports.iter().find(|&&port| is_taken(port)) {
            return Err(Verdict::new(ExitStatus::ABORTED, format!("{PORT_IN_USE}: {port} on {}", host.id.host)));
        }
        let prepare = || {
            let (local_root, log_root) = self.roots.clone().map_err(io::Error::other)?;
            for root in host.local_folders.good().iter().filter(|root| **root != local_root).chain([&local_root]) {
                self.owner.make_folder(root, &self.owner.local_folder(root))?;
            }
            self.owner.make_folder(&log_root, &self.owner.log_folder(&log_root))?;
            self.owner.account.act(|| self.fill_folders(host, files, may_be_half_made))
        };
        prepare().map_err(|error| {
            host.disk_trouble.notify_one();
            diagnose::failed_in("set-up", &error)
        })
    }

    fn fill_folders(&self, host: &Host, files: &[PathBuf], may_be_half_made: bool) -> io::Result<()> {
        let (work, logs) = self.folders();
        if may_be_half_made {
            disk::remove(&work)?;
        }
        for folder in [&logs, &work, &work.join("tmp")] {
            disk::create_private_folder(folder)?;
        }
        // Hadoop's readers fail on an empty file.
        let credentials = Some(self.spec.credentials.clone()).filter(|credentials| !credentials.0.is_empty());
        disk::write_new(&work.join(TOKENS), 0o600, &credentials.unwrap_or_else(|| Credentials::default().write()).0)?;
        if !self.is_exact() {
            let text = self.with_script(host, |script| script.text());
            if text.contains('\0') {
                return Err(io::Error::other("its command or environment holds a NUL character"));
            }
            disk::write_new(&work.join(SCRIPT), 0o700, text.as_bytes())?;
        }
        for (name, file) in self.spec.resources.keys().zip(files) {
            link(&work, name, file).context(|| format!("cannot link {name:?}"))?;
        }
        for file in &self.spec.extras.files {
            write_inline(&work, &logs, file).context(|| format!("cannot write {:?}", file.path))?;
        }
        Ok(())
    }

    fn with_script<T>(&self, host: &Host, work: impl FnOnce(Script) -> T) -> T {
        work(Script {
            inherited: &inherited_variables(host),
            imposed: &self.imposed_variables(host),
            environment: &self.spec.environment,
            commands: &self.spec.commands,
            log_folder: &self.folders().1.to_string_lossy(),
        })
    }

    /// The working folder and the log folder of a container that has disks.
    pub(super) fn folders(&self) -> (PathBuf, PathBuf) {
        (self.work_folder().unwrap_or_default(), self.log_folder().unwrap_or_default())
    }

    /// What the node tells every container about itself.
    fn imposed_variables(&self, host: &Host) -> Variables {
        let (work, logs) = self.folders();
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut roots = host.local_folders.good();
        roots.extend(
            self.roots.iter().map(|(own, _)| own.clone()).filter(|own| !roots.contains(own)).collect::<Vec<_>>(),
        );
        let in_each_root =
            |folder: &dyn Fn(&Path) -> String| roots.iter().map(|root| folder(root)).collect::<Vec<_>>().join(",");
        let user = &self.owner.user;
        let facts = [
            ("HADOOP_TOKEN_FILE_LOCATION", text(&work.join(TOKENS))),
            ("CONTAINER_ID", self.id.to_string()),
            ("NM_HOST", host.id.host.to_string()),
            ("NM_PORT", host.id.port.to_string()),
            ("NM_HTTP_PORT", host.http_port.to_string()),
            ("LOCAL_DIRS", in_each_root(&|root| text(&self.owner.local_folder(root)))),
            ("LOCAL_USER_DIRS", in_each_root(&|root| text(&folders::user_folder(root, user)) + "/")),
            ("LOG_DIRS", text(&logs)),
            ("USER", user.to_string()),
            ("LOGNAME", user.to_string()),
            ("HOME", host.settings.user_home.clone()),
            ("PWD", text(&work)),
        ];
        let facts = facts.into_iter().map(|(name, value)| (name.to_owned(), value));
        let services =
            host.auxiliary.metadata().map(|(name, data)| (format!("NM_AUX_SERVICE_{name}"), STANDARD.encode(data)));
        let administered =
            host.settings.admin_environment.iter().map(|(name, value)| (name.clone(), expand_from_daemon(value)));
        facts.chain(services).chain(administered.filter(|(_, value)| !value.is_empty())).collect()
    }

    pub(super) fn launch(&self, host: &Host) -> Launch {
        let (work, logs) = self.folders();
        let extras = &self.spec.extras;
        let mut launch = if self.is_exact() {
            self.exact_launch(host, &extras.arguments, self.keeper_folder(host))
        } else {
            let (arguments, environment) = match self.with_script(host, |script| script.evaluate()) {
                Some(evaluated) => (vec!["-c".to_owned(), evaluated.command], evaluated.environment),
                None => (vec![work.join(SCRIPT).to_string_lossy().into_owned()], Vec::new()),
            };
            Launch {
                arguments,
                environment,
                stdout: Some(logs.join("prelaunch.out")),
                stderr: Some(logs.join("prelaunch.err")),
                ..self.plain_launch(host, SHELL, self.keeper_folder(host))
            }
        };
        launch.lifetime = match &extras.pid_file {
            _ if !extras.daemonizes => Lifetime::Command,
            Some(file) => {
                Lifetime::PidFile(work.join(fill_folders(file, &work.to_string_lossy(), &logs.to_string_lossy())))
            }
            None => Lifetime::Processes,
        };
        launch
    }

    pub(super) fn stop_launch(&self, host: &Host) -> Launch {
        self.exact_launch(host, &self.spec.extras.stop_arguments, self.stopper_folder(host))
    }

    fn exact_launch(&self, host: &Host, arguments: &[String], record_folder: PathBuf) -> Launch {
        let (work, logs) = self.folders();
        let can_enter = |folder: &&String| {
            Path::new(folder).is_absolute() && self.owner.account.act(|| fs::metadata(format!("{folder}/."))).is_ok()
        };
        let folder = self.spec.extras.working_folder.as_ref().filter(can_enter).map_or(work, PathBuf::from);
        let mut environment: BTreeMap<_, _> = inherited_variables(host).into_iter().collect();
        environment.extend(self.spec.environment.clone());
        environment.extend(self.imposed_variables(host));
        environment.insert("PWD".to_owned(), folder.to_string_lossy().into_owned());
        // A command that a person typed expects the home that they gave it.
        environment
            .extend(self.spec.environment.get_key_value("HOME").map(|(name, home)| (name.clone(), home.clone())));
        Launch {
            arguments: arguments[1..].to_vec(),
            environment: environment.into_iter().collect(),
            folder,
            stdout: Some(logs.join("stdout")),
            stderr: Some(logs.join("stderr")),
            ..self.plain_launch(host, &arguments[0], record_folder)
        }
    }

    fn plain_launch(&self, host: &Host, program: &str, record_folder: PathBuf) -> Launch {
        Launch {
            folder: self.folders().0,
            account: self.owner.account.identity().cloned(),
            limits: self.limits(host),
            leftover_grace: host.settings.containment.kill_delay,
            ..Launch::new(program, record_folder)
        }
    }
}

fn inherited_variables(host: &Host) -> Variables {
    let names = host.settings.environment_whitelist.iter();
    names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect()
}

/// Binds without listening, so nothing can connect meanwhile.
fn is_taken(port: u16) -> bool {
    let bind = || {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::UNSPECIFIED, port).into())
    };
    bind().is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

/// A name whose last part is `*` links each child of a folder into the working folder.
fn link(work: &Path, name: &str, target: &Path) -> io::Result<()> {
    if name.rsplit('/').next() != Some("*") {
        return symlink(target, place_for(work, name)?);
    }
    // As on stock YARN, the same child may come from two resources.
    let link_child = |child: &PathBuf| symlink(child, work.join(child.file_name().unwrap_or_default()));
    disk::children(target)?.iter().try_for_each(|child| disk::ignoring(ErrorKind::AlreadyExists, link_child(child)))
}

/// The path of `name` in the working folder, with its parents made. It never passes through a link into the cache.
fn place_for(work: &Path, name: &str) -> io::Result<PathBuf> {
    let path = inside(work, Path::new(name))?;
    let parents: Vec<&Path> =
        path.ancestors().skip(1).take_while(|parent| parent.starts_with(work) && *parent != work).collect();
    for parent in parents.into_iter().rev() {
        disk::create_private_folder(parent)?;
        if !fs::symlink_metadata(parent)?.is_dir() {
            return Err(io::Error::other(format!("{} is a resource or a file, not a folder", parent.display())));
        }
    }
    Ok(path)
}

fn write_inline(work: &Path, logs: &Path, file: &InlineFile) -> io::Result<()> {
    let mut template = String::new();
    if let Some(source) = file.template.as_ref().map(|template| &template.source) {
        let path = inside(work, Path::new(source))?;
        let read = heddle_files::open_local(&path)
            .and_then(|opened| opened.take(LARGEST_TEMPLATE + 1).read_to_string(&mut template));
        if read.cannot("read", &path)? as u64 > LARGEST_TEMPLATE {
            return Err(io::Error::other(format!("its template is larger than {LARGEST_TEMPLATE} bytes")));
        }
    }
    let text = file.text(&template, &work.to_string_lossy(), &logs.to_string_lossy());
    disk::write_new(&place_for(work, &file.path)?, 0o700, text.as_bytes())
}
