//! Readiness checks. A probe goes only to the instance's own host.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::fault::{SpecFault, require};
use super::options::Options;
use super::spec::{CheckKind, ReadinessCheck};

/// A check that the manager makes from outside the container. `Port` is text until its variables are filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe<Port = u16> {
    pub port: Port,
    /// Without this, an accepted connection is enough.
    pub http: Option<HttpProbe>,
    pub timeout: Duration,
    /// The time between checks of a ready instance. One that is not ready yet is checked sooner.
    pub interval: Duration,
}

/// The request of an HTTP check, and the statuses that pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpProbe {
    pub path: String,
    pub passing: RangeInclusive<u16>,
}

const PROPERTIES: &str = "readiness_check.properties";

impl Probe<String> {
    /// `None` stands for the default check: the instance is ready once its command has started.
    pub(super) fn read(check: &ReadinessCheck, interval: Duration) -> Result<Option<Self>, SpecFault> {
        if check.kind == CheckKind::Default {
            return Ok(None);
        }
        let mut options = Options::new(&check.properties, PROPERTIES);
        let timeout = Duration::from_millis(options.limit("timeout")?.unwrap_or(1000).into());
        let key = if check.kind == CheckKind::Http { "url" } else { "port" };
        let target = options.text(key).ok_or_else(|| options.fault(key, "is required"))?;
        let (port, http) = if check.kind == CheckKind::Http {
            let (port, path) = split_url(target).ok_or_else(|| {
                options.fault(key, format!("expected http://${{THIS_HOST}}[:PORT][/PATH], found {target:?}"))
            })?;
            let passing = options.number("min.success")?.unwrap_or(200)..=options.number("max.success")?.unwrap_or(299);
            require(!passing.is_empty(), PROPERTIES, "min.success is above max.success")?;
            (port, Some(HttpProbe { path: path.to_owned(), passing }))
        } else {
            (target, None)
        };
        // YARN's DNS conditions hold whenever an instance runs here, since the manager itself answers for the names.
        options.text("dns.check.enabled");
        options.text("dns.address");
        options.refuse_unknown("")?;
        Ok(Some(Self { port: port.to_owned(), http, timeout, interval }))
    }

    /// Fills in variables through `fill`.
    pub(super) fn resolve(&self, mut fill: impl FnMut(&str) -> String) -> Result<Probe, SpecFault> {
        let text = fill(&self.port);
        let port = text.parse().ok().filter(|&port| port > 0).ok_or_else(|| {
            SpecFault::new(PROPERTIES, format!("{text:?} is neither a port nor one of heddle.ports as ${{PORT_NAME}}"))
        })?;
        let http = self.http.as_ref().map(|http| HttpProbe { path: fill(&http.path), passing: http.passing.clone() });
        let is_plain = http.iter().all(|http| http.path.bytes().all(|byte| byte.is_ascii_graphic()));
        require(is_plain, PROPERTIES, "the url's path may hold only visible ASCII; percent-encode the rest")?;
        Ok(Probe { port, http, timeout: self.timeout, interval: self.interval })
    }
}

fn split_url(url: &str) -> Option<(&str, &str)> {
    let rest = url.strip_prefix("http://${THIS_HOST}")?;
    let (port, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
    Some((if port.is_empty() { "80" } else { port.strip_prefix(':')? }, path))
}
