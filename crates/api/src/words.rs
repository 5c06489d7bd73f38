//! Amounts as people read them, alike in the terminal and on the pages.

use heddle_model::queue::QueueState;
use heddle_model::{ApplicationId, ApplicationState, ContainerId, FinalStatus};

/// Such as `512 MB` or `1.5 GB`.
pub fn memory(megabytes: u64) -> String {
    let (amount, unit) = match megabytes {
        0..1024 => return format!("{megabytes} MB"),
        1024..1_048_576 => (megabytes as f64 / 1024.0, "GB"),
        _ => (megabytes as f64 / 1_048_576.0, "TB"),
    };
    format!("{} {unit}", (amount * 10.0).round() / 10.0)
}

/// The same for a file or a process, which may be small.
pub fn bytes(count: u64) -> String {
    match count {
        0..1024 => format!("{count} B"),
        1024..1_048_576 => format!("{} KB", (count + 512) >> 10),
        _ => memory(count >> 20),
    }
}

/// A length of time in its two largest units, such as `3m 05s`.
pub fn span(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds}ms"),
        seconds @ 1..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Enough of an id's end to tell it from those of the manager's other runs. Commands accept it.
pub fn short_id(id: ApplicationId) -> String {
    format!("{:04}_{:04}", id.cluster_timestamp % 10_000, id.sequence)
}

/// The end of a container's id, which tells it from its application's others.
pub fn short_container_id(id: ContainerId) -> String {
    format!("{:02}_{:06}", id.attempt.number, id.sequence())
}

/// One word for an application: its own verdict once it has finished, since a failed job may still finish cleanly.
pub fn standing(state: ApplicationState, status: FinalStatus) -> &'static str {
    if state == ApplicationState::Finished && status != FinalStatus::Undefined { status.name() } else { state.name() }
}

pub fn queue_state(state: QueueState) -> &'static str {
    match state {
        QueueState::Running => "RUNNING",
        QueueState::Draining => "DRAINING",
        QueueState::Stopped => "STOPPED",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_take_the_largest_unit_that_fits() {
        assert_eq!([1023, 1024, 1536, 3_145_728].map(memory), ["1023 MB", "1 GB", "1.5 GB", "3 TB"]);
        assert_eq!(
            [12, 59_999, 185_000, 3_660_000, 90_000_000].map(span),
            ["12ms", "59s", "3m 05s", "1h 01m", "1d 1h"]
        );
    }
}
