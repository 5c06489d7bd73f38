//! `failover`.

use anyhow::{Result, ensure};
use heddle_api::own::Leadership;
use heddle_api::{Client, Method, escaped};

#[derive(Debug, clap::Args)]
pub struct Failover {
    /// The manager that is to lead, by its id in yarn.resourcemanager.ha.rm-ids [default: a standby]
    #[arg(value_name = "ID")]
    successor: Option<String>,
}

impl Failover {
    pub fn run(self, managers: &Client) -> Result<()> {
        let query = self.successor.map(|id| format!("?to={}", escaped(&id))).unwrap_or_default();
        let chosen: Leadership = managers.send(Method::POST, &format!("/heddle/v1/failover{query}"), &())?;
        let Leadership { id } = managers.get("/heddle/v1/leader")?;
        ensure!(id == chosen.id, "{} did not take over, and its log says why; {id} is active", chosen.id);
        eprintln!("{id} is active");
        Ok(())
    }
}
