//! Saying why a container ended, in words that people can act on and that Spark and skein can parse.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use heddle_contain::{Breach, Cause, End, Error, Memory, Process, Status, Step};
use heddle_model::{ContainerId, ExitStatus};

use super::Container;
use super::life::{Ending, Verdict};
use super::prepare::SCRIPT;
use super::script::expand;
use crate::disk;
use crate::host::Host;
use crate::logs;

const LONGEST_COMMAND_SHOWN: usize = 1000;
const MOST_NAMES_LISTED: usize = 1000;

/// Stands in where an order to stop gives the real reason.
pub fn abandoned() -> Verdict {
    Verdict::new(ExitStatus::ABORTED, "Container stopped before its command began.")
}

pub fn failed_in(phase: &str, cause: &dyn Display) -> Verdict {
    Verdict::new(ExitStatus::INVALID, format!("Container failed in {phase}: {cause}"))
}

/// A program that cannot be run gets the status that a shell would give it.
pub fn not_started(container: &Container, error: &Error) -> Verdict {
    let status = match error {
        Error::Start { step: Step::Execute, cause, .. } if container.is_exact() => {
            ExitStatus(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 })
        }
        _ => ExitStatus::INVALID,
    };
    Verdict { status, ..failed_in("launch", error) }
}

/// This blocks.
pub fn ended(host: &Host, container: &Container, end: &End, ending: Ending) -> Verdict {
    let code = match (&end.cause, end.status) {
        (Cause::OverLimit(breach), _) => {
            let granted_mb = container.grant().resource.memory_mb;
            return over_limit(container.id, granted_mb, breach, end.peak_memory_bytes);
        }
        (Cause::MachineOutOfMemory, _) => {
            let why = "Container killed by the kernel because the machine ran out of memory. It was within its limit.";
            return Verdict::new(ExitStatus::ABORTED, why);
        }
        (Cause::Lost, _) => {
            let why = "Container lost: its keeper process was killed, so all of its processes were killed too.";
            return Verdict::new(ExitStatus::LOST, why);
        }
        (_, None) => return Verdict::new(ExitStatus::LOST, "Container ended, but another process took its exit code."),
        (_, Some(status)) => status.shell_code(),
    };
    if code == 0 || ending == Ending::Order {
        return Verdict::new(ExitStatus(code), "");
    }
    let mut text = format!("Container exited with a non-zero exit code {code}");
    if let Some(Status::Signal(signal)) = end.status {
        text += &format!(" (killed by signal {signal})");
    }
    let (work, log_folder) = container.folders();
    let command = match container.spec.extras.arguments.as_slice() {
        [] => expand(&container.spec.commands.join(" "), &log_folder.to_string_lossy()),
        arguments => arguments.join(" "),
    };
    let shown = &command[..command.floor_char_boundary(LONGEST_COMMAND_SHOWN)];
    text += &format!(".\nCommand: {shown}{}\n", if shown.len() < command.len() { " ..." } else { "" });
    let examined = container.owner.account.act(|| {
        text += &output_tails(container, &log_folder, host.settings.logs.stderr_tail_bytes)?;
        if container.is_exact() { Ok(()) } else { keep_evidence(container, &work, &log_folder) }
    });
    if let Err(error) = examined {
        tracing::debug!(container = %container.id, "cannot gather the evidence of a failure: {error}");
    }
    Verdict::new(ExitStatus(code), text)
}

/// The ends of the error logs. A master's `stdout` comes last, since that is where PySpark prints its traceback.
fn output_tails(container: &Container, folder: &Path, limit: u64) -> io::Result<String> {
    let account = &container.owner.account;
    let mut files = logs::list(account, folder)?;
    files.retain(|file| file.length > 0);
    let latest = |part: &str| files.iter().filter(|file| file.name.contains(part)).max_by_key(|file| file.modified);
    let has_useful_stdout = container.grant().is_master && !container.is_exact();
    let mut text = String::new();
    for file in [latest("prelaunch.err"), latest("stderr"), latest("stdout").filter(|_| has_useful_stdout)]
        .into_iter()
        .flatten()
    {
        let tail = logs::tail(account, &folder.join(&file.name), limit)?;
        text += &format!("Last {limit} bytes of {} :\n{}\n", file.name, String::from_utf8_lossy(&tail).trim_end());
    }
    Ok(text)
}

/// Puts the script and a listing of the working folder among the logs, which outlast that folder.
fn keep_evidence(container: &Container, work: &Path, log_folder: &Path) -> io::Result<()> {
    let mut script = container.owner.account.open(&work.join(SCRIPT), File::options().read(true))?;
    io::copy(&mut script, &mut File::create_new(log_folder.join(SCRIPT))?)?;
    let mut listing = String::new();
    for entry in fs::read_dir(work)?.take(MOST_NAMES_LISTED) {
        let entry = entry?;
        let target = fs::read_link(entry.path()).map(|target| format!(" -> {}", target.display())).unwrap_or_default();
        listing += &format!("{:>12} {}{target}\n", entry.metadata()?.len(), entry.file_name().display());
    }
    disk::write_new(&log_folder.join("directory.info"), 0o640, listing.as_bytes())
}

fn over_limit(id: ContainerId, granted_mb: u64, breach: &Breach, peak_bytes: Option<u64>) -> Verdict {
    let (status, kind) = match breach.memory {
        Memory::Physical => (ExitStatus::EXCEEDED_PHYSICAL_MEMORY, "physical"),
        Memory::Virtual => (ExitStatus::EXCEEDED_VIRTUAL_MEMORY, "virtual"),
    };
    let Breach { used_bytes, limit_bytes, .. } = *breach;
    // The kernel stops a container at its limit, so there is then no excess to name.
    let excess = if used_bytes > limit_bytes { format!("{}B ", used_bytes - limit_bytes) } else { String::new() };
    let mut text = format!(
        "Container [containerID={id}] is running {excess}beyond the '{}' memory limit. Current usage: {} of {} {kind} \
         memory used. Killing container.\n",
        kind.to_uppercase(),
        size(used_bytes),
        size(limit_bytes),
    );
    let peak_bytes = if breach.memory == Memory::Physical { peak_bytes.max(Some(used_bytes)) } else { peak_bytes };
    if let Some(peak) = peak_bytes {
        text += &format!("Peak physical memory: {}.\n", size(peak));
    }
    if !breach.largest.is_empty() {
        text += "Largest processes:\n";
    }
    for process in &breach.largest {
        let bytes = if breach.memory == Memory::Physical { process.memory_bytes } else { process.virtual_bytes };
        text += &format!("  {:>9}  pid {}  {}\n", bytes.map_or("?".to_owned(), size), process.pid, process.command);
    }
    // It was stopped while growing, so what it needs is more than what was seen.
    let needed_mb = granted_mb as f64 * used_bytes.max(limit_bytes) as f64 / limit_bytes.max(1) as f64 * 1.5;
    text += &format!("Try a container of {} MB", (needed_mb as u64).next_multiple_of(128));
    text += match breach.memory {
        Memory::Physical => ".",
        Memory::Virtual => ", or set yarn.nodemanager.vmem-check-enabled to false.",
    };
    Verdict::new(status, text)
}

/// As YARN writes sizes: `1.2 GB`, in powers of 1024. Spark's pattern knows only KB, MB and GB.
fn size(bytes: u64) -> String {
    let (unit, shift) =
        [("GB", 30), ("MB", 20)].into_iter().find(|(_, shift)| bytes >> shift > 0).unwrap_or(("KB", 10));
    if bytes.is_multiple_of(1 << shift) {
        format!("{} {unit}", bytes >> shift)
    } else {
        format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64)
    }
}

/// Empty unless some process has outlived SIGKILL.
pub fn unkillable(processes: &[Process]) -> String {
    let line = |process: &Process| format!("Process {} ({}) has outlived SIGKILL.\n", process.pid, process.command);
    processes.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memory_kill_has_the_sentence_that_spark_looks_for_and_a_size_to_try() {
        let largest =
            vec![Process { pid: 7, command: "java".into(), memory_bytes: Some(900 << 20), virtual_bytes: None }];
        let breach = Breach {
            memory: Memory::Physical,
            limit_bytes: 1 << 30,
            used_bytes: 1229 << 20,
            by_kernel: false,
            largest,
        };
        let verdict = over_limit("container_1_1_1_2".parse().unwrap(), 1024, &breach, Some(1 << 20));
        assert_eq!(verdict.status, ExitStatus(-104));
        for part in [
            "1.2 GB of 1 GB physical memory used",
            "Peak physical memory: 1.2 GB",
            "900 MB  pid 7  java",
            "of 1920 MB.",
        ] {
            assert!(verdict.diagnostics.contains(part), "{part:?} is not in {}", verdict.diagnostics);
        }
    }
}
