use super::*;

fn web(version: &str, settings: Value) -> Value {
    let mut web = component("web", 4, properties(settings));
    web["launch_command"] = json!(format!("serve {version}"));
    web["readiness_check"] = json!({"type": "PORT", "properties": {"port": "80"}});
    web
}

impl Shop {
    /// Which version each instance of `web` was launched with.
    fn versions(&self) -> String {
        (0..4)
            .map(|ordinal| if self.script(&format!("web-{ordinal}")).contains("serve old") { 'o' } else { 'n' })
            .collect()
    }
}

#[test]
fn an_update_replaces_only_what_changed_and_keeps_within_its_bound() {
    let (db, bound) = (component("db", 1, json!({})), json!({"heddle.update.max-unavailable": "2"}));
    let mut shop = Shop::with(2, &[db.clone(), web("old", json!({}))]);
    shop.try_command(ServiceCommand::Apply(spec("2", &[db, web("new", bound)]))).unwrap();
    while shop.obey_once() {
        assert_eq!(shop.at(Stage::Ready), "db-0 web-2 web-3");
    }
    shop.wait(4);
    assert_eq!((shop.versions(), shop.state()), ("nnoo".into(), ServiceState::Updating(Pace::Rolling)));
    shop.wait(6);
    assert_eq!((shop.versions(), shop.state()), ("nnnn".into(), ServiceState::Stable));
    assert_eq!(shop.instance("db-0").restarts, 0);

    shop.command(ServiceCommand::RollBack(None));
    shop.wait(20);
    assert_eq!((shop.versions(), shop.report().summary.revision), ("oooo".into(), 3));
}

#[test]
fn a_crash_of_the_new_version_rolls_back_even_after_a_restart_of_the_manager() {
    let mut shop = Shop::with(2, &[web("old", json!({}))]);
    shop.command(ServiceCommand::Apply(spec("2", &[web("new", json!({}))])));
    shop.wait(6);
    shop.rig.restart();
    shop.live.clone().iter().for_each(|node| drop(shop.rig.register(node)));
    shop.obey();
    assert_eq!(shop.versions(), "nnoo");
    shop.exit("web-1", 1);
    shop.wait(15);
    let summary = shop.report().summary;
    assert_eq!((shop.versions(), summary.state, &*summary.version), ("oooo".into(), ServiceState::Stable, "1"));
    assert!(summary.notice.unwrap().starts_with("revision 2 (version 2) was given up: web-1 ended with status 1"));
    assert_eq!(shop.instance("web-3").restarts, 0);
}

#[test]
fn a_version_that_is_never_ready_is_given_up_at_the_deadline() {
    for (rolls_back, pace, versions) in [("true", Pace::RollingBack, "oooo"), ("false", Pace::Paused, "nooo")] {
        let settings = json!({"heddle.update.deadline-seconds": "20", "heddle.update.roll-back": rolls_back});
        let mut shop = Shop::with(2, &[web("old", json!({}))]);
        shop.passes_probes = false;
        shop.command(ServiceCommand::Apply(spec("2", &[web("new", settings)])));
        shop.wait(60);
        assert_eq!((shop.versions(), shop.state()), (versions.into(), ServiceState::Updating(pace)));
        assert_eq!(shop.at(Stage::Ready), "web-1 web-2 web-3");
    }
}

#[test]
fn a_manual_upgrade_replaces_only_what_is_named() {
    let mut shop = Shop::with(2, &[web("old", json!({}))]);
    let pace = Pace::Manual { finalizes: false };
    shop.command(ServiceCommand::Upgrade { spec: spec("2", &[web("new", json!({}))]), pace });
    shop.command(ServiceCommand::Approve(vec!["web-2".into()]));
    shop.wait(600);
    assert_eq!(shop.versions(), "oono");
    assert_eq!(shop.try_command(ServiceCommand::Start).unwrap_err().message, "web-0 has not been upgraded yet");
    shop.command(ServiceCommand::Approve(vec!["web".into()]));
    shop.wait(20);
    assert_eq!((shop.versions(), shop.state()), ("nnnn".into(), ServiceState::Updating(pace)));
    shop.command(ServiceCommand::Start);
    assert_eq!((shop.state(), shop.instance("web-2").restarts), (ServiceState::Stable, 1));
}

#[test]
fn demand_that_was_never_met_does_not_hold_up_an_update() {
    let overfull = |version| {
        let mut web = web(version, json!({}));
        web["number_of_containers"] = json!(6);
        web
    };
    let mut shop = Shop::with(1, &[overfull("old")]);
    shop.command(ServiceCommand::Apply(spec("2", &[overfull("new")])));
    shop.wait(25);
    assert_eq!((shop.versions(), shop.state()), ("nnnn".into(), ServiceState::Converging));
}

#[test]
fn the_history_is_bounded() {
    let mut shop = Shop::new(2);
    (0..30)
        .for_each(|version| shop.command(ServiceCommand::Apply(spec(&version.to_string(), &[web("old", json!({}))]))));
    let numbers: Vec<_> = shop.report().history.iter().map(|revision| revision.number).collect();
    assert_eq!(numbers, [1].into_iter().chain(21..=30).collect::<Vec<_>>(), "the first is what still runs");
    assert_eq!(shop.instance("web-0").restarts, 0);
}
