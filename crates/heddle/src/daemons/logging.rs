//! The daemons' own log: structured lines on standard error, at a level that `/logLevel` can change.

use std::io::IsTerminal;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use heddle_gate::audit;
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{fmt, reload};

#[derive(Args)]
#[group(id = "log")]
pub struct Options {
    /// What to log: a level, or a list such as warn,heddle_node=debug [default: info, or warn for `up`]
    #[arg(long, env = "HEDDLE_LOG", value_name = "FILTER")]
    log_level: Option<String>,
    /// How to write the log
    #[arg(long, env = "HEDDLE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn install(&self, default_level: &str) -> Result<()> {
        let level = self.log_level.as_deref().filter(|level| !level.is_empty()).unwrap_or(default_level);
        // Whatever the level is set to, a daemon keeps its audit log. `heddle up` has a terminal to keep quiet.
        let keeps_audit = default_level == "info";
        let parse = move |text: &str| {
            let filter = parse_filter(text)?;
            Ok::<_, String>(if keeps_audit { filter.with_target(audit::TARGET, LevelFilter::INFO) } else { filter })
        };
        let (filter, handle) = reload::Layer::new(parse(level).map_err(|cause| anyhow!("--log-level: {cause}"))?);
        let has_colour =
            std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let is_json = self.log_format == Format::Json;
        // Complaining about a closed standard error, on standard error, would panic.
        let text = (!is_json)
            .then(|| fmt::layer().with_ansi(has_colour).with_writer(std::io::stderr).log_internal_errors(false));
        let json = is_json
            .then(|| fmt::layer().json().flatten_event(true).with_writer(std::io::stderr).log_internal_errors(false));
        // It warns of the way in which every Java client says goodbye, and its errors reach us as values anyway.
        let without_tls = filter_fn(|event| !event.target().starts_with("rustls"));
        tracing_subscriber::registry().with(filter).with(without_tls).with(text).with(json).try_init()?;
        let reading = handle.clone();
        heddle_gate::install_log_control(
            move || reading.with_current(Targets::to_string).unwrap_or_default(),
            move |text| handle.reload(parse(text)?).map_err(|error| error.to_string()),
        );
        Ok(())
    }
}

/// `Targets` would take a misspelt level for the name of a module, and so silence everything.
fn parse_filter(text: &str) -> Result<Targets, String> {
    text.split(',').try_fold(Targets::new().with_default(LevelFilter::WARN), |targets, item| {
        let (target, level) =
            item.rsplit_once('=').map_or((None, item), |(target, level)| (Some(target.trim()), level));
        let level: LevelFilter = Some(level.trim())
            .filter(|level| !level.is_empty())
            .and_then(|level| level.parse().ok())
            .ok_or_else(|| format!("{level:?} is not one of off, error, warn, info, debug and trace"))?;
        Ok(match target {
            Some(target) => targets.with_target(target, level),
            None => targets.with_default(level),
        })
    })
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn naming_one_module_leaves_the_others_warnings_on() {
        let filter = parse_filter("heddle_node=debug").unwrap();
        assert!(filter.would_enable("heddle_node::tracker", &Level::DEBUG));
        assert!(filter.would_enable("heddle_manager", &Level::WARN));
        assert!(!filter.would_enable("heddle_manager", &Level::INFO));
    }

    #[test]
    fn a_misspelt_level_is_refused() {
        for text in ["degub", "info,", "heddle_node=loud"] {
            assert!(parse_filter(text).is_err(), "{text}");
        }
    }
}
