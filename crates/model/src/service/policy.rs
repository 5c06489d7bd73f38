//! How a component's instances are looked after. Changing any of this restarts nothing.

use std::time::Duration;

use super::fault::SpecFault;
use super::options::Options;
use super::spec::RestartPolicy;

/// Restarts, failure limits, return to hosts and the pace of updates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub restart: RestartPolicy,
    /// The ceiling of the delay before a restart.
    pub longest_backoff: Duration,
    /// More failures than this within `failure_window` fail the service.
    pub failure_threshold: Option<u32>,
    pub failure_window: Duration,
    /// After this many failures in a row on one host, an instance no longer prefers it.
    pub host_failure_threshold: Option<u32>,
    pub health: Option<HealthThreshold>,
    /// The service ends when this component does, with its result.
    pub decides_result: bool,
    pub previous_host: PreviousHost,
    /// How long an instance holds out for the host that it prefers.
    pub previous_host_wait: Duration,
    /// An instance on a lost node is not replaced until the node confirms it gone or an operator says so.
    pub waits_for_lost_node: bool,
    pub update: UpdatePolicy,
    /// The `dest_file` of each file offered to clients.
    pub exported_files: Vec<String>,
}

/// The service fails when fewer than `percent` of the instances are ready for all of `window`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HealthThreshold {
    pub percent: u32,
    pub window: Duration,
    /// Time after the service starts that does not count.
    pub initial_delay: Duration,
}

/// Whether a replacement goes back to where the instance last ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreviousHost {
    Prefer,
    Require,
    Ignore,
}

/// The pace of a rolling update or restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpdatePolicy {
    pub max_unavailable: u32,
    /// How long a replaced instance must stay ready before it counts as available.
    pub min_ready: Duration,
    /// The longest time without one more instance becoming available.
    pub deadline: Duration,
    /// A failed update returns to the version before; otherwise it pauses.
    pub rolls_back: bool,
}

impl Policy {
    pub(super) fn read(restart: RestartPolicy, options: &mut Options) -> Result<Self, SpecFault> {
        let seconds = Duration::from_secs;
        let hosts =
            [("prefer", PreviousHost::Prefer), ("require", PreviousHost::Require), ("ignore", PreviousHost::Ignore)];
        let backoff_ms = options.number::<u32>("yarn.service.container-failure.retry-interval-ms")?;
        let host_failures = options.number::<i32>("yarn.service.node-blacklist.threshold")?.unwrap_or(3);
        Ok(Self {
            restart,
            longest_backoff: Duration::from_millis(backoff_ms.unwrap_or(30_000).into()),
            failure_threshold: options.limit("yarn.service.container-failure-per-component.threshold")?,
            failure_window: options.seconds("yarn.service.failure-count-reset.window")?.unwrap_or(seconds(21_600)),
            host_failure_threshold: u32::try_from(host_failures).ok().filter(|&limit| limit > 0),
            health: HealthThreshold::read(options)?,
            decides_result: options.flag("yarn.service.container-state-report-as-service-state")?.unwrap_or(false),
            previous_host: options.choice("heddle.previous-host", &hosts)?.unwrap_or(PreviousHost::Prefer),
            previous_host_wait: options.seconds("heddle.previous-host.wait-seconds")?.unwrap_or(seconds(10)),
            waits_for_lost_node: options
                .choice("heddle.on-lost-node", &[("replace", false), ("wait", true)])?
                .unwrap_or(false),
            update: UpdatePolicy {
                max_unavailable: options
                    .read("heddle.update.max-unavailable", "1 or more", |text| text.parse().ok().filter(|&n| n > 0))?
                    .unwrap_or(1),
                min_ready: options.seconds("heddle.update.min-ready-seconds")?.unwrap_or(seconds(5)),
                deadline: options.seconds("heddle.update.deadline-seconds")?.unwrap_or(seconds(300)),
                rolls_back: options.flag("heddle.update.roll-back")?.unwrap_or(true),
            },
            exported_files: options.list("heddle.exported-files"),
        })
    }
}

impl HealthThreshold {
    fn read(options: &mut Options) -> Result<Option<Self>, SpecFault> {
        const PERCENT: &str = "yarn.service.container-health-threshold.percent";
        let ten_minutes = Duration::from_secs(600);
        let window = options.seconds("yarn.service.container-health-threshold.window-secs")?.unwrap_or(ten_minutes);
        let initial_delay =
            options.seconds("yarn.service.container-health-threshold.init-delay-secs")?.unwrap_or(ten_minutes);
        match options.limit(PERCENT)? {
            Some(101..) => Err(options.fault(PERCENT, "must be at most 100")),
            percent => Ok(percent.map(|percent| Self { percent, window, initial_delay })),
        }
    }
}
