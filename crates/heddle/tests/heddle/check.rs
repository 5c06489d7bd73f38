//! `heddle check`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::{Outcome, Place};

fn write_queues(place: &Place, folder: &str, capacities: &[(&str, &str)]) -> Result<()> {
    let names: Vec<_> = capacities.iter().map(|(name, _)| *name).collect();
    let capacities = capacities.iter().map(|(name, capacity)| (format!("{name}.capacity"), (*capacity).to_owned()));
    let properties = [("queues".to_owned(), names.join(","))].into_iter().chain(capacities);
    let properties: Vec<_> =
        properties.map(|(key, value)| (format!("yarn.scheduler.capacity.root.{key}"), value)).collect();
    place.write_site(&format!("{folder}/capacity-scheduler.xml"), &properties)
}

#[test]
fn warnings_are_printed_and_refuse_nothing() -> Result<()> {
    let place = Place::new()?;
    assert_eq!(
        place.heddle(&["check"])?.output,
        "the built-in defaults: accepted (0 errors, 0 warnings, 0 settings ignored)\n"
    );
    place.write_site("conf/yarn-site.xml", &[("yarn.nodemanager.aux-service", "mapreduce_shuffle")])?;
    let outcome = place.shell(r#"HADOOP_CONF_DIR=conf "$HEDDLE" check"#)?;
    assert_eq!(outcome.code, Some(0));
    assert_eq!(
        outcome.output,
        "conf/yarn-site.xml:2: warning: yarn.nodemanager.aux-service: unknown key; did you mean yarn.nodemanager.aux-services?\n\
         conf: accepted (0 errors, 1 warning, 0 settings ignored)\n"
    );
    Ok(())
}

#[test]
fn what_check_refuses_the_daemon_refuses_in_the_same_words() -> Result<()> {
    for (daemon, key, value) in [
        (
            "manager",
            "yarn.resourcemanager.scheduler.class",
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
        ),
        ("manager", "yarn.scheduler.maximum-allocation-mb", "512"),
        ("manager", "heddle.cluster-secret-file", "absent"),
        ("node", "hadoop.security.authentication", "kerberos"),
        ("node", "yarn.nodemanager.resource.memory-mb", "lots"),
    ] {
        let place = Place::new()?;
        place.write_free_ports()?;
        place.write_site("conf/resource-types.xml", &[(key, value)])?;
        let checked = place.heddle(&["check", "--conf", "conf", "--daemon", daemon])?;
        let finding = checked.output.lines().next().unwrap();
        assert!(finding.starts_with(&format!("conf/resource-types.xml:2: error: {key}: ")), "{checked:?}");
        let started = place.heddle(&[daemon, "--conf", "conf", "--state", "state"])?;
        assert_eq!((checked.code, started.code), (Some(1), Some(1)));
        assert!(started.errors.contains(finding), "{started:?}");
    }
    Ok(())
}

#[test]
fn capacities_that_do_not_add_up_stop_only_the_manager() -> Result<()> {
    let place = Place::new()?;
    write_queues(&place, "conf", &[("a", "60"), ("b", "50")])?;
    let report: Value = serde_json::from_str(&place.heddle(&["check", "--conf", "conf", "--json"])?.output)?;
    assert_eq!(report["refusedBy"], json!(["manager"]));
    let finding = &report["findings"][0];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("conf/capacity-scheduler.xml"), &json!(3)));
    assert!(finding["message"].as_str().unwrap().contains("children of root add up to 110"), "{finding}");
    assert_eq!(place.heddle(&["check", "--conf", "conf", "--daemon", "node"])?.code, Some(0));
    Ok(())
}

#[test]
fn a_missing_folder_is_an_error() -> Result<()> {
    let outcome = Place::new()?.heddle(&["check", "--conf", "absent"])?;
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.output.starts_with("absent: error: cannot read the configuration folder"), "{outcome:?}");
    Ok(())
}

#[test]
fn against_shows_who_gains_and_who_loses() -> Result<()> {
    let place = Place::new()?;
    write_queues(&place, "old", &[("same", "25"), ("etl", "50"), ("gone", "25")])?;
    write_queues(&place, "new", &[("same", "2w"), ("etl", "5w"), ("fresh", "1w")])?;
    let outcome = place.heddle(&["check", "--conf", "new", "--against", "old"])?;
    let rows: Vec<_> = outcome.output.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        rows[1..4],
        [
            "root.etl gains 50% -> 62.5% 100%",
            "root.fresh new - -> 12.5% - -> 100%",
            "root.gone removed 25% -> - 100% -> -"
        ]
    );

    write_queues(&place, "new", &[("etl", "[memory=1024,vcores=1]")])?;
    let arguments = ["check", "--conf", "new", "--against", "old", "--json", "--cluster-size", "memory=4096,vcores=4"];
    assert!(place.heddle(&arguments[..6])?.errors.contains("--cluster-size"));
    let report: Value = serde_json::from_str(&place.heddle(&arguments)?.output)?;
    let change = &report["queueChanges"][0];
    assert_eq!((&change["queue"], &change["change"]), (&json!("root.etl"), &json!("loses")));
    assert_eq!(change["after"]["guarantee"], 0.25);
    Ok(())
}

/// spotify/snakebite#243
#[test]
fn a_site_file_that_only_includes_another_takes_effect_or_names_the_missing_one() -> Result<()> {
    let place = Place::new()?;
    place.write_site("conf/part.xml", &[("yarn.nodemanager.resource.memory-mb", "3072")])?;
    let include =
        r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="part.xml"/></configuration>"#;
    std::fs::write(place.path("conf/yarn-site.xml"), include)?;
    assert!(place.heddle(&["up", "--conf", "conf", "--", "true"])?.errors.contains("with 3 GB"));

    std::fs::remove_file(place.path("conf/part.xml"))?;
    for arguments in [&["check", "--conf", "conf"][..], &["up", "--conf", "conf", "--", "true"]] {
        let Outcome { code, output, errors } = place.heddle(arguments)?;
        assert_eq!(code, Some(1));
        assert!((output + &errors).contains("conf/yarn-site.xml:1: error: cannot include `part.xml`"), "{errors}");
    }
    Ok(())
}

/// INSATunisia/TP-BigData#2
#[test]
fn a_key_that_lacks_some_words_is_corrected_by_check_and_by_a_start() -> Result<()> {
    let place = Place::new()?;
    let stem = "yarn.nodemanager.disk-health-checker.max-disk-utilization";
    place.write_site("conf/yarn-site.xml", &[(format!("{stem}-percentage"), "99")])?;
    let warning = format!("{stem}-percentage: unknown key; did you mean {stem}-per-disk-percentage?");
    for arguments in [&["check", "--conf", "conf"][..], &["up", "--conf", "conf", "--", "true"]] {
        let Outcome { code, output, errors } = place.heddle(arguments)?;
        assert_eq!(code, Some(0));
        assert!((output + &errors).contains(&warning), "{errors}");
    }
    Ok(())
}

#[test]
fn no_host_that_the_files_name_is_contacted() -> Result<()> {
    let (place, listener) = (Place::new()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    let address = listener.local_addr()?.to_string();
    let (web, hdfs) = (format!("http://{address}/list"), format!("hdfs://{address}/list"));
    place.write_site(
        "conf/yarn-site.xml",
        &[
            ("fs.defaultFS", format!("hdfs://{address}")),
            ("hadoop.zk.address", address.clone()),
            ("yarn.resourcemanager.webapp.address", address.clone()),
            ("yarn.resourcemanager.nodes.exclude-path", hdfs.clone()),
            ("yarn.nodemanager.remote-app-log-dir", hdfs),
        ],
    )?;
    std::fs::write(
        place.path("conf/core-site.xml"),
        format!(r#"<!DOCTYPE configuration SYSTEM "{web}"><configuration/>"#),
    )?;
    assert!(place.heddle(&["check", "--conf", "conf"])?.output.contains("exclude-path"));
    listener.set_nonblocking(true)?;
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    Ok(())
}
