//! Whose logs are aggregated: Hadoop's policy classes, by what they do.

use crate::{ContainerId, ExitStatus};

const PACKAGE: &str = "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.";
/// The ends by SIGKILL and SIGTERM, which are not a container's own failure.
const SIGNALLED: [i32; 2] = [137, 143];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogPolicy {
    All,
    None,
    MasterOnly,
    MasterOrFailed,
    Failed,
    FailedOrKilled,
    WithinLogLimit,
    /// Masters, containers that did not succeed, the first `minimum` of the others, and `rate` of the rest.
    Sample {
        rate: f64,
        minimum: u64,
    },
}

impl LogPolicy {
    /// `None` for a class that is not Hadoop's own. `parameters` are such as `SR:0.5,MIN:50`; as in Hadoop, one that is
    /// out of range leaves its default.
    pub fn of_class(class: &str, parameters: &str) -> Option<Self> {
        let parameter = |name: &str| parameters.split(',').find_map(|pair| pair.trim().strip_prefix(name));
        Some(match class.trim().strip_prefix(PACKAGE)?.strip_suffix("LogAggregationPolicy")? {
            "AllContainer" => Self::All,
            "NoneContainer" => Self::None,
            "AMOnly" => Self::MasterOnly,
            "AMOrFailedContainer" => Self::MasterOrFailed,
            "FailedContainer" => Self::Failed,
            "FailedOrKilledContainer" => Self::FailedOrKilled,
            "LimitSizeContainer" => Self::WithinLogLimit,
            "SampleContainer" => {
                let rate = parameter("SR:").and_then(|text| text.parse().ok());
                let minimum = parameter("MIN:").and_then(|text| text.parse().ok());
                let rate = rate.filter(|rate| (0.0..=1.0).contains(rate));
                Self::Sample { rate: rate.unwrap_or(0.2), minimum: minimum.unwrap_or(20) }
            }
            _ => return None,
        })
    }

    /// Whether a container's logs are wanted. One that still runs counts as successful.
    pub fn takes(self, id: ContainerId, is_master: bool, status: Option<ExitStatus>) -> bool {
        let status = status.unwrap_or(ExitStatus::SUCCESS);
        let is_unsuccessful = status != ExitStatus::SUCCESS;
        let has_failed = is_unsuccessful && !SIGNALLED.contains(&status.0);
        match self {
            Self::All => true,
            Self::None => false,
            Self::MasterOnly => is_master,
            Self::MasterOrFailed => is_master || has_failed,
            Self::Failed => has_failed,
            Self::FailedOrKilled => is_unsuccessful,
            Self::WithinLogLimit => status != ExitStatus::EXCEEDED_LOG_LIMIT,
            Self::Sample { rate, minimum } => {
                // The master is number 1.
                let place = id.sequence().saturating_sub(1).saturating_sub(minimum);
                let taken_among = |count: u64| (count as f64 * rate) as u64;
                is_master || is_unsuccessful || place == 0 || taken_among(place) > taken_among(place - 1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(name: &str, parameters: &str) -> LogPolicy {
        LogPolicy::of_class(&format!("{PACKAGE}{name}LogAggregationPolicy"), parameters).unwrap()
    }

    fn id(sequence: u64) -> ContainerId {
        format!("container_e02_1_0001_01_{sequence:06}").parse().unwrap()
    }

    #[test]
    fn each_class_takes_what_hadoops_does() {
        let containers = [(true, 0), (false, 0), (false, 1), (false, 143), (false, -109)];
        for (name, expected) in [
            ("AllContainer", [1, 1, 1, 1, 1]),
            ("NoneContainer", [0, 0, 0, 0, 0]),
            ("AMOnly", [1, 0, 0, 0, 0]),
            ("AMOrFailedContainer", [1, 0, 1, 0, 1]),
            ("FailedContainer", [0, 0, 1, 0, 1]),
            ("FailedOrKilledContainer", [0, 0, 1, 1, 1]),
            ("LimitSizeContainer", [1, 1, 1, 1, 0]),
            ("SampleContainer", [1, 0, 1, 1, 1]),
        ] {
            let policy = policy(name, "SR:0,MIN:0");
            let taken = containers.map(|(is_master, code)| policy.takes(id(5), is_master, Some(ExitStatus(code))));
            assert_eq!(taken.map(u8::from), expected, "{name}");
        }
        assert_eq!(LogPolicy::of_class("com.example.AMOnlyLogAggregationPolicy", ""), None);
    }

    #[test]
    fn a_sample_is_the_minimum_and_a_share_of_the_rest() {
        for (parameters, expected) in [("", 36), ("SR:7,MIN:-1", 36), ("SR:0.5, MIN:50", 75), ("SR:1", 100)] {
            let policy = policy("SampleContainer", parameters);
            assert_eq!((2..102).filter(|number| policy.takes(id(*number), false, None)).count(), expected);
        }
    }
}
