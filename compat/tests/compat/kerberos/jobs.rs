//! Spark and MapReduce on a Kerberized HDFS, for longer than their tokens last unrenewed.

use std::fs;

use heddle_compat::{Bundle, Hdfs, Running, repository, wait_for};
use heddle_model::Secret;
use heddle_wire::token::Credentials;

use super::*;

/// A client must submit within this time of getting its token, however busy the machine.
const TOKEN_TERM_MS: u32 = 60_000;

fn id_of(cluster: &Cluster, name: &str, client: &mut Running) -> Result<String> {
    wait_for(&format!("{name} to run"), || {
        client.check_running()?;
        let listing = call(cluster, "ada", "/ws/v1/cluster/apps?states=RUNNING", &[])?.json()?;
        let found = listing["apps"]["app"].as_array().into_iter().flatten().find(|record| record["name"] == name);
        Ok(found.and_then(|record| record["id"].as_str()).map(str::to_owned))
    })
}

/// How often the manager has done `verb` to an HDFS token of the application.
fn times(cluster: &Cluster, verb: &str, id: &str) -> usize {
    let done = format!("{verb} HDFS_DELEGATION_TOKEN");
    cluster.manager.log().lines().filter(|line| line.contains(&done) && line.contains(id)).count()
}

fn start_with_hdfs() -> Result<(Cluster, Kdc, Hdfs)> {
    let plan = Plan::new(Product::Heddle)
        .yarn("yarn.log-aggregation-enable", true)
        .yarn("yarn.resourcemanager.proxy-user-privileges.enabled", true)
        .site(|site| {
            site.core("hadoop.proxyuser.rm.hosts", "*")
                .core("hadoop.proxyuser.rm.users", "*")
                .set("hdfs-site.xml", "dfs.permissions.enabled", false)
                .set("hdfs-site.xml", "dfs.namenode.delegation.token.renew-interval", TOKEN_TERM_MS)
        });
    let mut cluster = plan.prepare_for_map_reduce(Bundle::Hadoop, &[])?;
    let kdc = Kdc::start(&mut cluster, "privacy")?;
    let hdfs = Hdfs::start(&mut cluster)?;
    cluster.restart_stopped()?;
    Ok((cluster, kdc, hdfs))
}

fn start_word_count(cluster: &Cluster, release: &str) -> Result<Running> {
    cluster.compile(Bundle::Hadoop, "compat/jobs/WordCount.java")?;
    cluster.pack_classes()?;
    let input = format!("file://{}", cluster.scratch.write("words", "to be or not to be")?.display());
    cluster.java(Bundle::Hadoop, "WordCount")?.args(["job.jar", &input, "/counts", release]).start()
}

fn run_spark(cluster: &Cluster) -> Result<()> {
    let mut spark = cluster.spark_submit()?;
    spark.args(Cluster::local_spark_jars()?).args(["--deploy-mode", "cluster", "--num-executors", "1"]);
    spark.args(["--name", "primes", "--conf", "spark.yarn.stagingDir=hdfs:///staging", "--py-files"]);
    spark.arg(repository().join("examples/spark/primes.py")).arg(repository().join("compat/jobs/spark_checks.py"));
    spark.succeed()?;
    wait_until("Spark's answer", || Ok(cluster.heddle()?.args(["logs", "primes"]).finish()?.says(r#""7": 2411"#)))
}

fn a_token_for_another_renewer_is_refused(cluster: &Cluster) -> Result<()> {
    let mut fetch = cluster.java(Bundle::Hdfs, "org.apache.hadoop.hdfs.tools.DelegationTokenFetcher")?;
    fetch.args(["--renewer", "someone", "token"]).succeed()?;
    let fetched = Credentials::read(&Secret(fs::read(cluster.folder().join("token"))?.into()))?;
    let token = fetched.tokens.values().next().context("no token was fetched")?.to_text();
    let (_, reply) = submit(cluster, "true", &[&token], true)?;
    assert_refused(&reply, 400, "the manager cannot renew HDFS_DELEGATION_TOKEN");
    assert!(!reply.body.contains(&token[..40]), "{reply:?}");
    Ok(())
}

#[test]
fn a_token_is_cancelled_with_the_last_application_that_shares_it_unless_one_keeps_it() -> Result<()> {
    let (mut cluster, _kdc) = start(Plan::new(Product::Heddle).nodes(0), "privacy")?;
    let token = || new_token(&cluster, "rm/localhost@HEDDLE.TEST");
    let (kept, shared, own) = (token()?, token()?, token()?);
    // An application's tokens are cancelled in order, so the last shows that the others have been decided.
    let (first, _) = submit(&cluster, "true", &[&shared, &own], true)?;
    let (second, _) = submit(&cluster, "true", &[&kept, &shared], true)?;
    let (keeper, _) = submit(&cluster, "true", &[&kept], false)?;
    restart_manager(&mut cluster)?;
    wait_until("the new manager to renew all", || {
        let log = cluster.manager.log();
        Ok(log.rsplit("Kerberos is required").next().unwrap_or_default().matches("renewed RM_").count() == 5)
    })?;
    let kill = |id: &str| cluster.heddle()?.args(["kill", id]).succeed();
    kill(&keeper)?;
    kill(&first)?;
    wait_until("the first's own token to be cancelled", || Ok(!is_good(&cluster, &own)?))?;
    assert!(is_good(&cluster, &shared)?);
    kill(&second)?;
    wait_until("the shared token to be cancelled", || Ok(!is_good(&cluster, &shared)?))?;
    assert!(is_good(&cluster, &kept)?);
    Ok(())
}

#[test]
fn jobs_outlive_their_tokens_first_term_and_their_logs_reach_hdfs() -> Result<()> {
    let (mut cluster, _kdc, _hdfs) = start_with_hdfs()?;
    let release = cluster.folder().join("release").display().to_string();

    // This one brings no token. The one in its launch lapses with the first manager, so its node needs the second's.
    let wait = format!("echo began; until [ -e {release} ]; do sleep 1; done; echo released");
    let (plain_id, _) = submit(&cluster, &format!("({wait}) > <LOG_DIR>/stdout"), &[], true)?;
    wait_until("the command to begin", || Ok(cluster.container_logs(&plain_id, "stdout").contains("began")))?;
    restart_manager(&mut cluster)?;

    let mut word_count = start_word_count(&cluster, &release)?;
    let id = id_of(&cluster, "word count", &mut word_count)?;
    run_spark(&cluster)?;
    a_token_for_another_renewer_is_refused(&cluster)?;
    // Renewals are half a term apart, so the third is past the first term.
    wait_until("three renewals", || word_count.check_running().map(|()| times(&cluster, "renewed", &id) >= 3))?;
    cluster.scratch.write("release", "")?;
    let word_count = word_count.finish()?.success()?;
    assert!(word_count.says("Reduce output records=4"), "{word_count}");

    for id in [&id, &plain_id] {
        wait_until("the token to be cancelled", || Ok(times(&cluster, "cancelled", id) == 1))?;
        assert_eq!(application(&cluster, id)?["logAggregationStatus"], "SUCCEEDED", "{id}");
    }
    assert!(cluster.yarn(&format!("logs -applicationId {plain_id}"))?.succeed()?.says("released"));
    Ok(())
}
