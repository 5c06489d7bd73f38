//! How long the node's work takes, since the process started.

use heddle_api::monitoring::{Exposition, Histogram};

pub static LOCALIZE: Histogram = Histogram::new();
pub static LAUNCH: Histogram = Histogram::new();
pub static HEARTBEAT: Histogram = Histogram::new();

pub fn write(out: &mut Exposition) {
    out.histograms(
        "heddle_node_latency_seconds",
        "How long the node takes to fetch a container's files, to start its command, or to hear from the manager.",
        &[("localize", &LOCALIZE), ("launch", &LAUNCH), ("heartbeat", &HEARTBEAT)],
    );
}
