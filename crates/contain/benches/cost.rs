//! What containment costs on each Linux back end: `cargo bench -p heddle-contain [-- BACKEND...]`.

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this benchmark reads procfs, so it needs Linux");
}

#[cfg(target_os = "linux")]
fn main() -> linux::Outcome<()> {
    heddle_contain::serve_keepers_if_asked();
    linux::main()
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::path::Path;
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use heddle_contain::{Cause, Family, Launch, Limits, Options, Supervisor};

    pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

    const SHORT_RUNS: u32 = 400;
    const QUIET_FAMILIES: usize = 100;
    const UNRELATED_PROCESSES: usize = 2000;
    /// The node's default.
    const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
    const SAMPLE_ROUNDS: u32 = 6;

    pub fn main() -> Outcome<()> {
        let mut names: Vec<String> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
        if names.is_empty() {
            names = ["probed", "subreaper"].map(String::from).into();
        }
        for name in names {
            let backend = if name == "probed" { None } else { Some(name.parse()?) };
            let supervisor = Supervisor::new(&Options { backend, cgroup: None })?;
            println!("{}", supervisor.abilities());
            let records = tempfile::tempdir()?;
            short_families(&supervisor, records.path())?;
            time_to_kill(&supervisor, records.path())?;
            quiet_families(&supervisor, records.path())?;
        }
        Ok(())
    }

    fn launch(script: &str, record_folder: &Path) -> Launch {
        let limits = Limits { memory_bytes: Some(128 << 20), cpu_weight: Some(2), ..Limits::default() };
        Launch { arguments: vec!["-c".into(), script.into()], limits, ..Launch::new("/bin/bash", record_folder) }
    }

    /// Takes turns with a bare spawn, so that both see the same load.
    fn short_families(supervisor: &Supervisor, records: &Path) -> Outcome<()> {
        let launch = launch("true", &records.join("short"));
        let (mut bare, mut contained) = (Vec::new(), Vec::new());
        for _ in 0..SHORT_RUNS {
            let started = Instant::now();
            Command::new(&launch.program).args(&launch.arguments).env_clear().stdin(Stdio::null()).status()?;
            bare.push(started.elapsed());
            let started = Instant::now();
            let mut family = supervisor.start(&launch)?;
            family.wait();
            family.discard()?;
            contained.push(started.elapsed());
        }
        for (name, mut times) in [("bare", bare), ("contained", contained)] {
            times.sort();
            let rate = f64::from(SHORT_RUNS) / times.iter().sum::<Duration>().as_secs_f64();
            println!(
                "  bash -c true, {name}: median {:.2?}, {rate:.0} a second, one at a time",
                times[times.len() / 2]
            );
        }
        Ok(())
    }

    fn time_to_kill(supervisor: &Supervisor, records: &Path) -> Outcome<()> {
        let hog = launch("(dd if=/dev/zero bs=160M count=1 | sleep 30); sleep 30", &records.join("hog"));
        let started = Instant::now();
        let Cause::OverLimit(_) = supervisor.start(&hog)?.wait().cause else { return Err("no kill".into()) };
        println!("  launch to the end of a family that takes 160 MB of its 128: {:.0?}", started.elapsed());
        Ok(())
    }

    fn quiet_families(supervisor: &Supervisor, records: &Path) -> Outcome<()> {
        let folders: Vec<_> = (0..QUIET_FAMILIES).map(|index| records.join(index.to_string())).collect();
        let start = |folder| supervisor.start(&launch("sleep 120 & sleep 120 & wait", folder));
        let mut families = folders.iter().map(|folder| start(folder)).collect::<Result<Vec<_>, _>>()?;
        let parent =
            |pid: u32| Ok::<_, procfs::ProcError>(procfs::process::Process::new(pid as i32)?.stat()?.ppid as u32);
        let mut guardians = families.iter().filter_map(Family::pid).map(parent).collect::<Result<Vec<_>, _>>()?;
        guardians.push(parent(guardians[0])?);

        println!("  watching {QUIET_FAMILIES} families of three: {:.3}% of a core", watch(&mut families, &guardians)?);
        let memory = guardians.iter().map(|pid| number(*pid, "smaps_rollup", "Pss:")).sum::<Outcome<u64>>()?;
        println!("  their keepers and nursery: {:.1} MB proportional", memory as f64 / 1024.0);

        let crowd = format!("for n in $(seq {UNRELATED_PROCESSES}); do sleep 120 & done; : >ready; wait");
        let crowd =
            Launch { limits: Limits::default(), folder: records.into(), ..launch(&crowd, &records.join("crowd")) };
        let crowd = supervisor.start(&crowd)?;
        while !records.join("ready").exists() {
            std::thread::sleep(Duration::from_millis(100));
        }
        println!("  beside {UNRELATED_PROCESSES} other processes: {:.3}%", watch(&mut families, &guardians)?);
        families.push(crowd);
        families.iter().try_for_each(|family| family.stop(Duration::ZERO))?;
        families.iter_mut().for_each(|family| drop(family.wait()));
        Ok(())
    }

    /// The percentage of a core that this process and the guardians use while every family is sampled.
    fn watch(families: &mut [Family], guardians: &[u32]) -> Outcome<f64> {
        let mut round = || {
            std::thread::sleep(SAMPLE_INTERVAL);
            families.iter_mut().try_for_each(|family| family.sample().map(drop).ok_or("a family ended"))
        };
        let guardians_time = || guardians.iter().map(|&pid| cpu_time(pid)).sum::<Outcome<Duration>>();
        (0..2).try_for_each(|_| round())?;
        let (guardians_before, own_before, started) =
            (guardians_time()?, cpu_time(std::process::id())?, Instant::now());
        (0..SAMPLE_ROUNDS).try_for_each(|_| round())?;
        let (own, elapsed) = (cpu_time(std::process::id())? - own_before, started.elapsed());
        Ok(100.0 * (own + guardians_time()? - guardians_before).div_duration_f64(elapsed))
    }

    /// To the nanosecond, where `stat` would give ticks.
    fn cpu_time(pid: u32) -> Outcome<Duration> {
        // The kernel brings a thread's time up to date when it yields.
        std::thread::yield_now();
        Ok(Duration::from_nanos(number(pid, "schedstat", "")?))
    }

    fn number(pid: u32, file: &str, label: &str) -> Outcome<u64> {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
        let rest = text.lines().find_map(|line| line.strip_prefix(label));
        Ok(rest.and_then(|rest| rest.split_whitespace().next()).ok_or("no such figure")?.parse()?)
    }
}
