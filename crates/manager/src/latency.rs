//! How long the manager's work takes, since the process started.

use heddle_api::monitoring::{Exposition, Histogram};

pub(crate) static ALLOCATE: Histogram = Histogram::new();
pub(crate) static HEARTBEAT: Histogram = Histogram::new();
pub(crate) static SUBMIT: Histogram = Histogram::new();
pub(crate) static COMMIT: Histogram = Histogram::new();

pub(crate) fn write(out: &mut Exposition) {
    out.histograms(
        "heddle_manager_latency_seconds",
        "How long the manager takes over a call, or its store over a commit.",
        &[("allocate", &ALLOCATE), ("heartbeat", &HEARTBEAT), ("submit", &SUBMIT), ("commit", &COMMIT)],
    );
}
