//! The node's one timer: it measures containers and the machine for the reports, looks at the size of logs, and
//! lets go of what has had its time.

use std::sync::Arc;

use heddle_model::{ExitStatus, Usage};

use crate::host::Host;
use crate::logs::cap::Watch;

/// The latest measurements. What has not been measured is absent.
#[derive(Clone, Copy, Default)]
pub struct Readings {
    pub containers: Option<Usage>,
    pub machine: Option<Usage>,
}

/// How containers have ended since the daemon started.
#[derive(Clone, Copy, Default)]
pub struct Endings {
    pub succeeded: u64,
    pub failed: u64,
    pub killed: u64,
}

impl Endings {
    pub fn count(&mut self, status: ExitStatus) {
        match status {
            ExitStatus::SUCCESS => self.succeeded += 1,
            ExitStatus::INVALID | ExitStatus(1..) => self.failed += 1,
            _ => self.killed += 1,
        }
    }
}

#[derive(Default)]
struct Monitor {
    machine: machine::Meter,
    logs: Watch,
}

impl Host {
    pub async fn monitor(self: Arc<Self>) {
        let mut monitor = Monitor::default();
        loop {
            let host = Arc::clone(&self);
            let Ok(returned) = tokio::task::spawn_blocking(move || monitor.look(&host)).await else { return };
            monitor = returned;
            tokio::time::sleep(self.settings.containment.sample_interval).await;
        }
    }
}

impl Monitor {
    fn look(mut self, host: &Host) -> Self {
        let mut containers = host.containers();
        containers.retain(|container| container.exit_status().is_none());
        let measured: Vec<Usage> = containers.iter().filter_map(|container| container.measure()).collect();
        let total = if containers.is_empty() {
            Some(Usage { millicores: Some(0), ..Usage::default() })
        } else {
            sum(&measured)
        };
        let readings = Readings { containers: total, machine: self.machine.read() };
        *host.readings.lock() = readings;
        self.logs.look(host, &containers);
        host.expire_spent_ids();
        host.supervisor.dismiss_idle_keepers();
        self
    }
}

/// A container whose CPU is not known yet adds its memory alone.
fn sum(parts: &[Usage]) -> Option<Usage> {
    let millicores = parts.iter().filter_map(|part| part.millicores).reduce(u32::saturating_add);
    let memory_mb = parts.iter().map(|part| part.memory_mb).reduce(u64::saturating_add)?;
    Some(Usage { memory_mb, millicores, ..Usage::default() })
}

#[cfg(target_os = "linux")]
mod machine {
    use heddle_model::Usage;
    use procfs::{Current, CurrentSI, KernelStats, Meminfo};

    /// The busy and the total clock ticks at the last reading.
    #[derive(Default)]
    pub struct Meter(Option<(u64, u64)>);

    impl Meter {
        pub fn read(&mut self) -> Option<Usage> {
            let (memory, kernel) = (Meminfo::current().ok()?, KernelStats::current().ok()?);
            let time = &kernel.total;
            let busy = time.user + time.nice + time.system + time.irq.unwrap_or(0) + time.softirq.unwrap_or(0);
            let total = busy + time.idle + time.iowait.unwrap_or(0) + time.steal.unwrap_or(0);
            let millicores = self.0.replace((busy, total)).and_then(|(earlier_busy, earlier_total)| {
                let spent = 1000 * kernel.cpu_time.len() as u64 * busy.checked_sub(earlier_busy)?;
                spent.checked_div(total.checked_sub(earlier_total)?)?.try_into().ok()
            });
            let memory_mb = memory.mem_total.saturating_sub(memory.mem_available?) >> 20;
            Some(Usage { memory_mb, millicores, ..Usage::default() })
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod machine {
    #[derive(Default)]
    pub struct Meter;

    impl Meter {
        pub fn read(&mut self) -> Option<heddle_model::Usage> {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_measured_is_never_summed_as_a_number() {
        let usage = |memory_mb, millicores| Usage { memory_mb, millicores, ..Usage::default() };
        assert_eq!(sum(&[]), None);
        assert_eq!(sum(&[usage(5, None)]), Some(usage(5, None)));
        assert_eq!(sum(&[usage(5, None), usage(7, Some(300))]), Some(usage(12, Some(300))));
    }
}
