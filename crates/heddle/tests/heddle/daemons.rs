//! `heddle manager` and `heddle node`.

use std::io::Read;
use std::net::TcpListener;

use anyhow::{Context, Result};
use heddle_api::Client;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Place, wait_for};

#[test]
fn a_node_joins_a_manager_that_starts_later_and_both_stop_cleanly() -> Result<()> {
    let place = Place::new()?;
    place.write_free_ports()?;
    let mut node = place.start("node.log", &["node", "--conf", "conf", "--state", "state"])?;
    let mut manager = place.start("manager.log", &["manager", "--conf", "conf", "--state", "state"])?;
    wait_for(|| place.heddle(&["nodes", "--conf", "conf"]).ok().filter(|nodes| nodes.output.contains("RUNNING")))
        .with_context(|| place.read("node.log") + &place.read("manager.log"))?;
    assert!(node.stop(Signal::TERM)?.success(), "{}", place.read("node.log"));
    assert!(manager.stop(Signal::TERM)?.success(), "{}", place.read("manager.log"));
    Ok(())
}

#[test]
fn the_log_can_be_json_and_its_level_changes_while_the_daemon_runs() -> Result<()> {
    let place = Place::new()?;
    let web = place.write_free_ports()?;
    let arguments = ["manager", "--conf", "conf", "--state", "state", "--log-format", "json", "--log-level", "error"];
    let _manager = place.start("log", &arguments)?;
    let client = Client::new(&web, "the test");
    let mut filter = String::new();
    wait_for(|| client.stream("/logLevel").ok())?.read_to_string(&mut filter)?;
    assert_eq!((filter.as_str(), place.read("log").as_str()), ("audit=info,error\n", ""));
    client.stream("/logLevel?level=info")?;
    let log = place.wait_for_text("log", "}\n")?;
    let line: Value = serde_json::from_str(log.lines().next().unwrap())?;
    assert_eq!((&line["target"], &line["subject"]), (&"audit".into(), &"audit=info,info".into()));
    Ok(())
}

#[test]
fn a_port_in_use_is_named_with_the_line_that_chose_it() -> Result<()> {
    let place = Place::new()?;
    let web = place.write_free_ports()?;
    let _other = TcpListener::bind(&web)?;
    for command in ["manager", "up"] {
        let outcome = place.heddle(&[command, "--conf", "conf", "--state", "state"])?;
        assert_eq!(outcome.code, Some(1));
        assert!(
            outcome.errors.contains(&format!("{web} is in use")) && outcome.errors.contains("conf/yarn-site.xml:2"),
            "{outcome:?}"
        );
    }
    Ok(())
}

#[test]
fn a_client_says_where_it_looked_and_why_there() -> Result<()> {
    let place = Place::new()?;
    let web = place.write_free_ports()?;
    place.write_site("conf/core-site.xml", &[("hadoop.rpc.protection", "privacy")])?;
    let outcome = place.heddle(&["apps", "--conf", "conf"])?;
    assert!(outcome.errors.contains(&web) && outcome.errors.contains("conf/yarn-site.xml:2"), "{outcome:?}");

    std::fs::write(place.path("conf/yarn-site.xml"), "<configuration>")?;
    let outcome = place.heddle(&["apps", "--conf", "conf"])?;
    assert!(outcome.errors.contains("cannot tell where the manager is\nconf/yarn-site.xml:1"), "{outcome:?}");
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_raises_its_limit_of_open_files() -> Result<()> {
    let place = Place::new()?;
    let outcome = place
        .shell(r#"ulimit -Sn 256; ulimit -Hn 1024; "$HEDDLE" up -- sh -c 'grep "open files" /proc/$PPID/limits'"#)?;
    assert_eq!(outcome.output.split_whitespace().nth(3), Some("1024"), "{outcome:?}");
    Ok(())
}
