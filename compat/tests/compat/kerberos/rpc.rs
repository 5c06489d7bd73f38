//! Hadoop's own commands against a manager under Kerberos.

use std::process::Command;
use std::time::{Duration, Instant};

use heddle_compat::Bundle;
use heddle_wire::messages::Token;
use heddle_wire::token::Credentials;

use super::*;

const TICKET_LIFE: Duration = Duration::from_secs(5);

/// `yarn node -list`, with a token of ada's and no ticket.
fn list_by_token(cluster: &Cluster, token: &str) -> Result<Command> {
    let mut credentials = Credentials::default();
    credentials
        .replace_tokens([Token { service: cluster.ports.client.to_string(), ..Token::from_text(token.as_bytes())? }]);
    let mut command = cluster.yarn("node -list")?;
    command.env("HADOOP_TOKEN_FILE_LOCATION", cluster.scratch.write("token", credentials.write().0)?);
    Kdc::as_user(cluster, "stranger", &mut command);
    Ok(command)
}

#[test]
fn tickets_and_tokens_work_at_each_level_and_a_mismatch_is_named() -> Result<()> {
    let (mut cluster, _kdc) = start(Plan::new(Product::Heddle), "authentication")?;
    let token = new_token(&cluster, "")?;
    for level in ["authentication", "integrity", "privacy"] {
        cluster.configure(|site| site.core("hadoop.rpc.protection", level))?;
        cluster.nodes[0].daemon.kill()?;
        restart_manager(&mut cluster)?;
        for mut command in [cluster.yarn("node -list")?, list_by_token(&cluster, &token)?] {
            let listing = command.succeed()?;
            assert!(listing.says("Total Nodes:1"), "{level}: {listing}");
        }
        assert_eq!(cluster.heddle()?.args(["run", "--", "echo", level]).succeed()?.stdout.trim(), level);
    }

    let mismatch = r#"hadoop.rpc.protection is "privacy" on the server, and "integrity" on the client"#;
    cluster.configure(|site| site.core("hadoop.rpc.protection", "integrity"))?;
    assert_failed(&cluster.yarn("node -list")?.finish()?, mismatch);
    cluster.nodes[0].daemon.kill()?;
    cluster.spawn_all()?;
    wait_until("the node to name the mismatch", || Ok(cluster.nodes[0].daemon.log().contains(mismatch)))?;
    cluster.configure(|site| site.core("hadoop.security.authentication", "simple"))?;
    assert_failed(&cluster.yarn("node -list")?.finish()?, "this cluster requires Kerberos");
    Ok(())
}

#[test]
fn proxy_users_and_service_policies_decide_who_gets_in() -> Result<()> {
    const CLIENTS: &str = "security.applicationclient.protocol.acl";
    let plan = Plan::new(Product::Heddle).nodes(0).site(|site| {
        site.core("hadoop.security.authorization", true)
            .core("hadoop.proxyuser.ops.hosts", "127.0.0.1")
            .core("hadoop.proxyuser.ops.users", "carol")
            .set("hadoop-policy.xml", CLIENTS, "carol")
    });
    let (mut cluster, _kdc) = start(plan, "privacy")?;
    let list_for_carol = |cluster: &Cluster, user| {
        Kdc::as_user(cluster, user, &mut cluster.yarn("node -list")?).env("HADOOP_PROXY_USER", "carol").finish()
    };
    list_for_carol(&cluster, "ops")?.success()?;
    assert_failed(&list_for_carol(&cluster, "bob")?, "daemon may not act for carol");

    cluster.configure(|site| site.set("hadoop-policy.xml", &format!("{CLIENTS}.blocked"), "carol"))?;
    Kdc::as_user(&cluster, "ops", &mut cluster.yarn("rmadmin -refreshServiceAcl")?).succeed()?;
    assert_failed(&list_for_carol(&cluster, "ops")?, &format!("carol may not use this port; see {CLIENTS}"));
    Ok(())
}

#[test]
fn hadoops_client_gets_renews_and_cancels_a_token() -> Result<()> {
    let (cluster, _kdc) = start(Plan::new(Product::Heddle).nodes(0), "privacy")?;
    cluster.compile(Bundle::Hadoop, "compat/jobs/TokenLife.java")?;
    let life = cluster.java(Bundle::Hadoop, "TokenLife")?.succeed()?;
    for line in ["renewed true", "cancelled: InvalidToken"] {
        assert!(life.stdout.contains(line), "{life}");
    }
    Ok(())
}

#[test]
fn a_node_logs_in_again_and_only_the_nodes_principal_joins() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).prepare()?;
    let _kdc = Kdc::start(&mut cluster, "privacy")?;
    Kdc::administer(&cluster, &format!("modprinc -maxlife {}s nm/localhost", TICKET_LIFE.as_secs()))?;
    cluster.restart_stopped()?;
    let joined = Instant::now();
    wait_until("the node's ticket to expire", || Ok(joined.elapsed() > TICKET_LIFE))?;
    restart_manager(&mut cluster)?;
    assert_eq!(cluster.heddle()?.args(["run", "--", "echo", "again"]).succeed()?.stdout, "again\n");

    cluster.nodes[0].daemon.kill()?;
    cluster.configure_node(0, |site| site.yarn("yarn.nodemanager.principal", "nn/_HOST"))?;
    cluster.spawn_all()?;
    wait_until("the node to be refused", || Ok(cluster.nodes[0].daemon.log().contains("may not join as a node")))?;

    cluster.nodes[0].daemon.kill()?;
    cluster.configure_node(0, |site| site.yarn("yarn.nodemanager.principal", "absent/_HOST"))?;
    cluster.spawn_all()?;
    assert!(!cluster.nodes[0].daemon.wait()?.success());
    let cause = "error: yarn.nodemanager.keytab: cannot be used: no keys of absent/localhost@HEDDLE.TEST in";
    assert!(cluster.nodes[0].daemon.log().contains(cause));
    let check = |daemon| {
        cluster.heddle()?.args(["check", "--daemon", daemon, "--conf"]).arg(cluster.nodes[0].conf_folder()).finish()
    };
    assert_failed(&check("node")?, cause);
    check("manager")?.success().map(drop)
}

#[test]
fn without_the_library_only_kerberos_is_refused() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).nodes(0).prepare()?;
    cluster.scratch.write("libraries/libgssapi_krb5.so.2", "this hides the machine's own")?;
    let libraries = cluster.folder().join("libraries");
    cluster.manager.command().env("LD_LIBRARY_PATH", libraries);
    cluster.restart_stopped()?;
    cluster.manager.kill()?;
    let _kdc = Kdc::start(&mut cluster, "privacy")?;
    cluster.spawn_all()?;
    assert!(!cluster.manager.wait()?.success());
    assert!(cluster.manager.log().contains("Kerberos needs MIT's libgssapi_krb5.so.2"));
    Ok(())
}
