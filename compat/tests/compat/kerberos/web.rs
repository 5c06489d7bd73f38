//! The web ports, and Heddle's own commands, under Kerberos.

use heddle_compat::{Port, http};

use super::*;

const USER: &str = "/ws/v1/cluster/userinfo";
const NODE: &str = "/ws/v1/node/info";

fn user_seen(cluster: &Cluster, user: &str, query: &str, options: &[&str]) -> Result<Value> {
    Ok(call(cluster, user, &format!("{USER}{query}"), options)?.json()?["requestedUser"].take())
}

#[test]
fn every_web_port_wants_a_ticket_and_takes_no_claimed_name() -> Result<()> {
    let proxy = Port::free()?;
    let plan = Plan::new(Product::Heddle).yarn("heddle.web.proxy-port", proxy.number());
    let plan =
        plan.site(|site| site.core("hadoop.proxyuser.ops.hosts", "*").core("hadoop.proxyuser.ops.users", "carol"));
    let (cluster, _kdc) = start(plan, "privacy")?;
    for (port, path, status) in
        [(&cluster.ports.web, "/jmx", 200), (&cluster.nodes[0].web, NODE, 200), (&proxy, "/", 303)]
    {
        assert_refused(&http("GET", port, &format!("{path}?user.name=ops"), None)?, 401, "requires Kerberos");
        assert_eq!(Kdc::curl(&cluster, "bob", port.number(), path, &[])?.status, status, "{path}");
    }
    assert_eq!(user_seen(&cluster, "bob", "?user.name=ops", &["-c", "cookies"])?, "daemon");
    assert_eq!(user_seen(&cluster, "stranger", "", &["-b", "cookies"])?, "daemon");
    assert_eq!(user_seen(&cluster, "ops", "?doAs=carol", &[])?, "carol");
    assert_refused(&call(&cluster, "bob", &format!("{USER}?doAs=carol"), &[])?, 403, "may not act for carol");
    assert_refused(&call(&cluster, "stranger", USER, &["-H", "Authorization: Negotiate AAAA"])?, 403, "Kerberos: ");

    let heddle =
        |user, words: &str| Kdc::as_user(&cluster, user, &mut cluster.heddle()?).args(words.split(' ')).finish();
    assert_failed(&heddle("stranger", "apps")?, "kinit");
    let account = heddle("bob", "run --name mine -- id -un")?.success()?.stdout;
    assert!(account == "daemon\n" || !nix::unistd::geteuid().is_root(), "{account}");
    assert_failed(&heddle("ada", "logs mine")?, "cannot perform operation VIEW_APP");
    assert!(heddle("ops", "logs mine")?.success()?.says(&account));
    Ok(())
}

#[test]
fn a_token_opens_both_daemons_until_it_is_cancelled_or_expires() -> Result<()> {
    let (mut cluster, kdc) = start(Plan::new(Product::Heddle), "privacy")?;
    let token = new_token(&cluster, "ops@HEDDLE.TEST")?;
    let [shown, named] = ["X-Hadoop", "Hadoop-YARN-RM"].map(|header| format!("{header}-Delegation-Token: {token}"));
    let on_node =
        |cluster: &Cluster| Kdc::curl(cluster, "stranger", cluster.nodes[0].web.number(), NODE, &["-H", &shown]);
    restart_manager(&mut cluster)?;
    assert_eq!(user_seen(&cluster, "stranger", "", &["-H", &shown])?, kdc.own_user);
    on_node(&cluster)?.json()?;
    assert_refused(&call(&cluster, "stranger", TOKENS, &["-H", &shown, "-d", "{}"])?, 403, "a Kerberos ticket");

    let renew = |user| call(&cluster, user, &format!("{TOKENS}/expiration"), &["-X", "POST", "-H", &named]);
    assert!(renew("ops")?.json()?["expiration-time"].is_u64());
    assert_refused(&renew("ada")?, 403, "may not renew");
    let cancel = |user| call(&cluster, user, TOKENS, &["-X", "DELETE", "-H", &named]);
    assert_refused(&cancel("bob")?, 403, "may not cancel");
    assert_eq!(cancel("ada")?.status, 200);
    assert_refused(&on_node(&cluster)?, 403, "was cancelled");

    cluster.configure(|site| site.yarn("yarn.resourcemanager.delegation.token.renew-interval", 500))?;
    restart_manager(&mut cluster)?;
    assert_refused(&call(&cluster, "stranger", USER, &["-H", &shown])?, 403, "was cancelled");
    let brief = new_token(&cluster, "")?;
    wait_until("a token to expire", || Ok(!is_good(&cluster, &brief)?))?;
    for log in [cluster.manager.log(), cluster.nodes[0].daemon.log()] {
        assert!(!log.contains(&token[..token.len() - 30]), "{log}");
    }
    Ok(())
}
