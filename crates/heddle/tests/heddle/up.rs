//! `heddle up`, `heddle up -- COMMAND` and `heddle env`.

use std::fs;

use anyhow::Result;
use heddle_config::SiteFile;
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::Value;

use crate::harness::{Place, wait_for};

#[test]
fn the_command_has_a_cluster_and_leaves_nothing_behind() -> Result<()> {
    let place = Place::new()?;
    let outcome = place.heddle(&["up", "--", "sh", "-c", r#""$HEDDLE" nodes --json; exit 7"#])?;
    assert_eq!(outcome.code, Some(7), "{outcome:?}");
    let nodes: Value = serde_json::from_str(&outcome.output)?;
    assert_eq!(nodes[0]["state"], "RUNNING", "{nodes}");
    assert_eq!(fs::read_dir(place.path("tmp"))?.count(), 0);
    Ok(())
}

#[test]
fn the_status_is_what_a_shell_would_give() -> Result<()> {
    let place = Place::new()?;
    assert_eq!(place.heddle(&["up", "--", "sh", "-c", "kill -KILL $$"])?.code, Some(137));
    assert_eq!(place.heddle(&["up", "--", "./tmp"])?.code, Some(126));
    let missing = place.heddle(&["up", "--", "./absent"])?;
    assert_eq!(missing.code, Some(127));
    assert!(missing.errors.contains("cannot run \"./absent\""), "{missing:?}");
    Ok(())
}

#[test]
fn a_signal_reaches_the_command_while_the_cluster_is_still_there() -> Result<()> {
    let place = Place::new()?;
    let script = r#"trap '"$HEDDLE" nodes; exit 9' TERM INT; echo waiting; while sleep 0.05; do :; done"#;
    for signal in [Signal::TERM, Signal::INT] {
        let mut up = place.start("log", &["up", "--", "sh", "-c", script])?;
        place.wait_for_text("log", "waiting")?;
        assert_eq!(up.stop(signal)?.code(), Some(9));
        assert!(place.read("log").contains("RUNNING"));
    }
    Ok(())
}

#[test]
fn a_second_request_to_end_kills_the_command() -> Result<()> {
    let place = Place::new()?;
    let script = "trap 'echo declined' TERM; echo waiting; while sleep 0.05; do :; done";
    let mut up = place.start("log", &["up", "--", "sh", "-c", script])?;
    place.wait_for_text("log", "waiting")?;
    up.signal(Signal::TERM)?;
    place.wait_for_text("log", "declined")?;
    assert_eq!(up.stop(Signal::TERM)?.code(), Some(137));
    Ok(())
}

#[test]
fn clients_get_the_sites_files_with_this_clusters_addresses() -> Result<()> {
    let place = Place::new()?;
    let address = "yarn.resourcemanager.address";
    place.write_site("conf/yarn-site.xml", &[(address, "manager.invalid:1"), ("yarn.client.some", "a<b")])?;
    place.write_site("conf/mapred-site.xml", &[("mapreduce.framework.name", "local")])?;
    fs::write(place.path("conf/log4j.properties"), "kept")?;
    let outcome = place.heddle(&["up", "--conf", "conf", "--", "sh", "-c", r#"cp -RL "$HADOOP_CONF_DIR" seen"#])?;
    assert_eq!(outcome.code, Some(0), "{outcome:?}");

    let value = |file: &str, name: &str| {
        let entries = SiteFile::read(&place.path(file)).unwrap().unwrap().entries;
        entries.into_iter().find(|entry| entry.name == name).unwrap().value.unwrap()
    };
    assert!(value("seen/yarn-site.xml", address).starts_with("127.0.0.1:"));
    assert_eq!(value("seen/yarn-site.xml", "yarn.client.some"), "a<b");
    assert_eq!(value("seen/mapred-site.xml", "mapreduce.framework.name"), "local");
    assert_eq!(place.read("seen/log4j.properties"), "kept");
    assert_eq!(value("conf/yarn-site.xml", address), "manager.invalid:1");
    Ok(())
}

#[test]
fn a_command_never_reaches_the_managers_of_a_site_that_has_several() -> Result<()> {
    let place = Place::new()?;
    let real_manager = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    place.write_site(
        "conf/yarn-site.xml",
        &[
            ("yarn.resourcemanager.ha.enabled", "true"),
            ("yarn.resourcemanager.ha.rm-ids", "real"),
            ("yarn.resourcemanager.hostname.real", "127.0.0.1"),
            ("yarn.resourcemanager.webapp.address.real", &real_manager),
            ("yarn.resourcemanager.cluster-id", "site"),
            ("hadoop.zk.address", &real_manager),
            ("hadoop.zk.auth", "digest:heddle:word"),
            ("yarn.web-proxy.address", &real_manager),
        ],
    )?;
    let script = r#""$HEDDLE" nodes && grep web-proxy "$HADOOP_CONF_DIR/yarn-site.xml""#;
    let outcome = place.heddle(&["up", "--conf", "conf", "--", "sh", "-c", script])?;
    assert!(outcome.output.contains("RUNNING") && outcome.output.contains("<value></value>"), "{outcome:?}");
    Ok(())
}

#[test]
fn env_points_at_a_running_cluster_even_through_a_restart() -> Result<()> {
    let place = Place::new()?;
    let state = "it's $here";
    assert!(place.heddle(&["env", "--state", state])?.errors.contains("start `heddle up`"));
    place.write_free_ports()?;
    fs::write(place.path("conf/log4j.properties"), "kept")?;
    for conf in ["conf", &format!("{state}/generated-conf")] {
        let mut up = place.start("log", &["up", "--conf", conf, "--state", state])?;
        assert!(place.wait_for_text("log", "Ctrl-C")?.contains("with 3 GB"));
        let script =
            r#"eval "$("$HEDDLE" env --state "it's \$here")"; cd /; "$HEDDLE" nodes; cat "$HADOOP_CONF_DIR"/log4j*"#;
        let outcome = place.shell(script)?;
        assert!(outcome.output.contains("RUNNING") && outcome.output.ends_with("kept"), "{outcome:?}");
        assert!(up.stop(Signal::INT)?.success());
    }
    Ok(())
}

#[test]
fn containers_see_the_clients_configuration_and_end_with_the_cluster() -> Result<()> {
    let place = Place::new()?;
    place.write_free_ports()?;
    let mut up = place.start("up.log", &["up", "--conf", "conf", "--state", "state"])?;
    place.wait_for_text("up.log", "Ctrl-C")?;
    let script = r#"echo "$HADOOP_CONF_DIR $$" >"$0"; exec sleep 300"#;
    let report = place.path("report");
    let run =
        place.start("run.log", &["run", "--conf", "conf", "--", "sh", "-c", script, &report.to_string_lossy()])?;
    let report = place.wait_for_text("report", "\n")?;
    let (folder, process) = report.trim().rsplit_once(' ').unwrap();
    assert!(folder.ends_with("state/generated-conf"), "{folder}");

    assert!(up.stop(Signal::TERM)?.success());
    run.signal(Signal::KILL)?;
    assert!(test_kill_process(Pid::from_raw(process.parse()?).unwrap()).is_err());
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn even_a_killed_cluster_takes_its_command_its_containers_and_its_folder_with_it() -> Result<()> {
    let place = Place::new()?;
    let container = r#"setsid sleep 300 & echo "$0 $$ $! started" >report; wait"#;
    let script = r#"exec "$HEDDLE" run -- sh -c "$0" $$"#;
    let mut up = place.start("log", &["up", "--", "sh", "-c", script, container])?;
    let report = place.wait_for_text("report", "started")?;
    up.stop(Signal::KILL)?;
    wait_for(|| fs::read_dir(place.path("tmp")).ok()?.next().is_none().then_some(()))?;
    // A zombie has no command line.
    let is_gone = |process| fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default().is_empty();
    wait_for(|| report.split(' ').take(3).all(is_gone).then_some(()))
}
