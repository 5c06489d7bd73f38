//! `heddle check`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::Place;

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
