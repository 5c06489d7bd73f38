//! Clusters of two managers.

use std::mem::swap;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Cluster, Daemon, ManagerPorts, Product, Site, http, wait_for, wait_until};

/// The managers have the same settings, and on loopback this tells them apart.
pub(crate) const ID_VARIABLE: &str = "MANAGER_ID";
/// With which the managers log in to ZooKeeper.
pub const ZOOKEEPER_LOGIN: &str = "heddle:swordfish";

/// The manager that did not lead when [`Cluster::wait_for_leader`] last returned.
pub struct Standby {
    pub daemon: Daemon,
    pub ports: ManagerPorts,
}

impl ManagerPorts {
    /// `ACTIVE` or `STANDBY`.
    pub fn role(&self) -> Result<String> {
        self.info("haState")
    }

    fn info(&self, field: &str) -> Result<String> {
        let info = http("GET", &self.web, "/ws/v1/cluster/info", None)?.json()?;
        Ok(info["clusterInfo"][field].as_str().with_context(|| format!("the manager gives no {field}"))?.to_owned())
    }
}

impl Cluster {
    pub fn standby(&mut self) -> &mut Standby {
        self.standby.as_mut().expect("the plan has two managers")
    }

    /// Waits until a manager is active, and makes that one `manager`, with its `ports`.
    pub fn wait_for_leader(&mut self) -> Result<()> {
        wait_until("a manager to be active", || {
            self.check_running()?;
            let is_active = |ports: &ManagerPorts| ports.role().is_ok_and(|role| role == "ACTIVE");
            if let Some(standby) = self.standby.as_mut().filter(|standby| is_active(&standby.ports)) {
                swap(&mut self.manager, &mut standby.daemon);
                swap(&mut self.ports, &mut standby.ports);
            }
            Ok(is_active(&self.ports))
        })
    }

    /// [`Cluster::get`], where a busy machine may move the lead at any moment.
    pub fn ask_leader(&mut self, path: &str) -> Result<Value> {
        wait_for(path, || self.wait_for_leader().map(|()| self.get(path).ok()))
    }

    /// Waits until one manager leads, and the other could.
    pub(crate) fn wait_for_election(&mut self) -> Result<()> {
        self.wait_for_leader()?;
        wait_until("the standby to reach ZooKeeper", || {
            self.check_running()?;
            Ok(self.standby().ports.info("haZooKeeperConnectionState").is_ok_and(|state| state.ends_with("CONNECTED")))
        })
    }

    pub(crate) fn failover_site(&self) -> Site {
        let mut site = Site::default();
        let (Some(standby), Some(zookeeper)) = (&self.standby, &self.zookeeper) else { return site };
        for ports in [&self.ports, &standby.ports] {
            ports.describe(&mut site, &format!(".{}", ports.id));
        }
        site.yarn("yarn.resourcemanager.ha.enabled", true)
            .yarn("yarn.resourcemanager.ha.rm-ids", "rm1,rm2")
            .yarn("yarn.resourcemanager.cluster-id", "test")
            .yarn("yarn.resourcemanager.zk-address", zookeeper.address())
            .core("hadoop.zk.auth", format!("digest:{ZOOKEEPER_LOGIN}"));
        if self.network.is_none() {
            site.yarn("yarn.resourcemanager.ha.id", format!("${{env.{ID_VARIABLE}:-rm1}}"));
        }
        if self.product() == Product::Stock {
            let store = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";
            site.yarn("yarn.resourcemanager.recovery.enabled", true).yarn("yarn.resourcemanager.store.class", store);
        }
        site
    }
}
