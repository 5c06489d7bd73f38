//! Two managers on a real ZooKeeper, and one manager's own store.

mod leaders;
mod restart;
mod store;

use anyhow::Result;
use heddle_compat::{Cluster, Finished, Plan, Product, Run, ZOOKEEPER_LOGIN};
use zookeeper_client::Client;

/// No busy machine stalls a leader for this long, so the lead moves only when a test moves it.
fn steady_pair() -> Plan {
    Plan::new(Product::Heddle).with_standby(1).site(|site| site.core("hadoop.zk.timeout-ms", 120_000))
}

fn heddle(cluster: &Cluster, words: &str) -> Result<Finished> {
    cluster.heddle()?.args(words.split(' ')).finish()
}

/// A client with the managers' login.
async fn inspector(servers: &str) -> Result<Client> {
    let connector = Client::connector().with_session_timeout(std::time::Duration::from_secs(120));
    Ok(connector.with_auth("digest", ZOOKEEPER_LOGIN.as_bytes()).connect(servers).await?)
}
