//! `/logLevel`: reads and changes the process's log filter while it runs.

use std::sync::OnceLock;

use axum::extract::State;
use axum::http::{HeaderMap, Method, header};
use axum::routing::get;
use axum::{Extension, Router};
use heddle_model::{Caller, RefusalKind};
use serde::Deserialize;

use super::{Parameters, WebError};
use crate::Gate;

type Setter = dyn Fn(&str) -> Result<(), String> + Send + Sync;

struct LogControl {
    get: Box<dyn Fn() -> String + Send + Sync>,
    set: Box<Setter>,
}

/// There is one log subscriber in a process, however many daemons it holds.
static CONTROL: OnceLock<LogControl> = OnceLock::new();

/// Connects `/logLevel` to the log filter, a list such as `info,heddle_node=debug`. Only the first call counts.
pub fn install_log_control(
    get: impl Fn() -> String + Send + Sync + 'static,
    set: impl Fn(&str) -> Result<(), String> + Send + Sync + 'static,
) {
    CONTROL.get_or_init(|| LogControl { get: Box::new(get), set: Box::new(set) });
}

#[derive(Deserialize)]
struct Change {
    /// A module, such as `heddle_node`. Without it the level is everything's.
    log: Option<String>,
    level: Option<String>,
}

pub(super) fn router(gate: Gate) -> Router {
    Router::new().route("/logLevel", get(log_level).put(log_level).post(log_level)).with_state(gate)
}

async fn log_level(
    State(gate): State<Gate>,
    Extension(caller): Extension<Caller>,
    method: Method,
    headers: HeaderMap,
    Parameters(change): Parameters<Change>,
) -> Result<String, WebError> {
    gate.require_administrator(&caller, "see or change log levels").await?;
    let control = CONTROL.get().ok_or_else(|| RefusalKind::Unsupported.because("this process has no log filter"))?;
    if let Some(level) = change.level {
        // Hadoop's tools change levels with GET, but any page can make a browser send one.
        let is_browser = headers.get(header::USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla"));
        if is_browser && matches!(method, Method::GET | Method::HEAD) {
            return Err(RefusalKind::AccessDenied.because("a browser cannot change a log level with GET").into());
        }
        let level: tracing::level_filters::LevelFilter = level.parse().map_err(|_| {
            RefusalKind::Invalid.because(format!("{level:?} is not one of off, error, warn, info, debug and trace"))
        })?;
        let filter = with_level(&(control.get)(), change.log.as_deref().filter(|log| *log != "root"), level);
        (control.set)(&filter).map_err(|cause| RefusalKind::Invalid.because(cause))?;
        crate::audit::done(&caller, "set the log filter", filter);
    }
    Ok((control.get)() + "\n")
}

fn with_level(filter: &str, module: Option<&str>, level: impl std::fmt::Display) -> String {
    let new = module.map_or_else(|| level.to_string(), |module| format!("{module}={level}"));
    let others =
        filter.split(',').filter(|part| !part.is_empty() && part.split_once('=').map(|(name, _)| name) != module);
    others.chain([&*new]).collect::<Vec<_>>().join(",")
}
