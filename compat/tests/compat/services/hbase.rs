//! `examples/hbase`, with real HBase.

use heddle_compat::{Bundle, heddle_binary, repository};

use super::*;

fn daemon_pid(cluster: &Cluster, name: &str) -> Result<String> {
    let folder = work_folder(cluster, &instance(&status(cluster, "hbase")?, name)?)?;
    Ok(std::fs::read_to_string(folder.join("daemon.pid"))?.trim().to_owned())
}

/// Runs the example's client with the configuration that the service exports now.
fn rows(cluster: &Cluster, actions: &[&str]) -> Result<()> {
    cluster.scratch.write("classes/hbase-site.xml", service(cluster, "export hbase hbase-site.xml")?.stdout)?;
    let done = cluster.java(Bundle::HBase, "Rows")?.args(actions).succeed()?;
    assert!(done.says("100 rows add up to 5050"), "{done:?}");
    Ok(())
}

#[test]
fn hbase_keeps_its_rows_through_a_kill_flexes_and_a_restart() -> Result<()> {
    let cluster = cluster(1)?;
    cluster.compile(Bundle::HBase, "examples/hbase/Rows.java")?;
    let mut deploy = cluster.scratch.command(repository().join("examples/hbase/deploy"));
    deploy
        .env("HEDDLE_BINARY", heddle_binary()?)
        .env("HADOOP_CONF_DIR", cluster.conf_folder())
        .arg("data")
        .succeed()?;
    rows(&cluster, &["write", "read"])?;

    // SLIDER-1055: the script that started it is long gone, and its memory still counts.
    let server = daemon_pid(&cluster, "regionserver-0")?;
    await_status(&cluster, "hbase", "the region server's true memory", |status| {
        let resident = cluster.scratch.command("ps").args(["-o", "rss=", "-p", &server]).succeed();
        let resident_mb = resident.ok().and_then(|ps| ps.stdout.trim().parse::<u64>().ok()).unwrap_or(0) / 1024;
        let measured = instance(status, "regionserver-0").ok().and_then(|server| server["usage"]["memory_mb"].as_u64());
        resident_mb > 100 && measured.is_some_and(|measured| measured.abs_diff(resident_mb) < resident_mb / 3)
    })?;

    cluster.scratch.command("kill").args(["-KILL", &server]).succeed()?;
    await_status(&cluster, "hbase", "a new region server", |status| {
        is_stable(status) && instance(status, "regionserver-0").is_ok_and(|server| server["restarts"] == 1)
    })?;
    rows(&cluster, &["read"])?;

    service(&cluster, "flex hbase regionserver +1")?;
    let mut pids = vec![daemon_pid(&cluster, "regionserver-1")?];
    service(&cluster, "flex hbase regionserver -1")?;
    let daemons = || {
        ["zookeeper-0", "master-0", "regionserver-0"]
            .map(|name| daemon_pid(&cluster, name))
            .into_iter()
            .collect::<Result<Vec<_>>>()
    };
    pids.extend(daemons()?);
    service(&cluster, "stop hbase")?;
    service(&cluster, "start hbase")?;
    rows(&cluster, &["read"])?;

    pids.extend(daemons()?);
    service(&cluster, "destroy hbase")?;
    for pid in pids {
        assert!(!is_alive(&pid), "{pid} is left");
    }
    Ok(())
}
