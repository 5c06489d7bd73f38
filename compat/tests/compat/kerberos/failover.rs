//! Two managers under Kerberos.

use super::*;

#[test]
fn a_token_is_sent_on_by_the_standby_and_outlives_a_failover() -> Result<()> {
    let pair = Plan::new(Product::Heddle).with_standby(1).site(|site| site.core("hadoop.zk.timeout-ms", 120_000));
    let (mut cluster, _kdc) = start(pair, "privacy")?;
    let shown = format!("X-Hadoop-Delegation-Token: {}", new_token(&cluster, "")?);
    let standby = cluster.standby().ports.web.number();
    let by_token = |cluster: &Cluster, port, path| Kdc::curl(cluster, "stranger", port, path, &["-H", &shown]);
    assert_eq!(by_token(&cluster, standby, "/ws/v1/cluster/apps")?.status, 307);

    assert_failed(&cluster.heddle()?.arg("failover").finish()?, "yarn.admin.acl");
    Kdc::as_user(&cluster, "ops", cluster.heddle()?.arg("failover")).succeed()?;
    cluster.wait_until_ready()?;
    assert_eq!(cluster.ports.web.number(), standby);
    by_token(&cluster, standby, "/ws/v1/cluster/apps")?.json()?;
    by_token(&cluster, cluster.nodes[0].web.number(), "/ws/v1/node/info")?.json()?;
    assert_eq!(cluster.heddle()?.args(["run", "--", "echo", "after"]).succeed()?.stdout, "after\n");
    let state = cluster.yarn(&format!("rmadmin -getServiceState {}", cluster.ports.id))?.succeed()?;
    assert_eq!(state.stdout.trim(), "active");
    Ok(())
}
