//! REST calls to a cluster's daemons.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::ports::Port;
use crate::wait::{PATIENCE, wait_for};

/// An HTTP response, whatever its status.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    /// The body as JSON. A status outside 200-299 is an error that quotes the body.
    pub fn json(&self) -> Result<Value> {
        ensure!((200..300).contains(&self.status), "status {}: {}", self.status, self.body);
        serde_json::from_str(&self.body).with_context(|| format!("the reply is not JSON: {}", self.body))
    }
}

/// Sends one request that accepts JSON. It uses no proxy, and follows no redirect.
pub fn http(method: &str, port: &Port, path: &str, body: Option<&Value>) -> Result<Reply> {
    let settings = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
    let agent = settings.timeout_global(Some(PATIENCE)).build().new_agent();
    let url = format!("http://{port}{path}");
    let request = ureq::http::Request::builder().method(method).uri(&url).header("Accept", "application/json");
    let response = match body {
        Some(body) => agent.run(request.header("Content-Type", "application/json").body(body.to_string())?),
        None => agent.run(request.body(())?),
    };
    let mut response = response.with_context(|| format!("{method} {url}"))?;
    Ok(Reply { status: response.status().as_u16(), body: response.body_mut().read_to_string()? })
}

impl Cluster {
    /// Gets JSON from the manager.
    pub fn get(&self, path: &str) -> Result<Value> {
        http("GET", &self.ports.web, path, None)?.json().with_context(|| format!("GET {path}"))
    }

    /// The manager's record of an application.
    pub fn application(&self, id: &str) -> Result<Value> {
        Ok(self.get(&format!("/ws/v1/cluster/apps/{id}"))?["app"].take())
    }

    /// The id of the application of this name, if it has been submitted.
    pub fn find_application(&self, name: &str) -> Result<Option<String>> {
        let listing = self.get("/ws/v1/cluster/apps")?;
        let found = listing["apps"]["app"].as_array().into_iter().flatten().find(|record| record["name"] == name);
        Ok(found.and_then(|record| record["id"].as_str()).map(str::to_owned))
    }

    /// Waits until an application is in `state`, and returns its record. Ending in another state is an error.
    pub fn wait_for_state(&self, id: &str, state: &str) -> Result<Value> {
        wait_for(&format!("{id} to be {state}"), || {
            let record = self.application(id)?;
            match record["state"].as_str() {
                Some(current) if current == state => Ok(Some(record)),
                Some(ended @ ("FINISHED" | "FAILED" | "KILLED")) => bail!("it is {ended}: {}", record["diagnostics"]),
                _ => Ok(None),
            }
        })
    }
}
