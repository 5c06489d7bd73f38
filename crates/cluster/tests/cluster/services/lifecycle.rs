use super::*;

#[test]
fn flexing_down_withdraws_unmet_demand_before_anything_that_runs() {
    let mut shop = Shop::with(3, &[component("worker", 3, json!({"resource": {"memory": "2089"}}))]);
    let running: Vec<_> = shop.rig.held.keys().copied().collect();
    shop.flex("worker", "+2");
    shop.wait(120);
    assert_eq!(shop.demand(), (2, 0), "no room can ever free for them, so none is reserved");
    shop.flex("worker", "3");
    assert_eq!((shop.demand(), shop.state()), ((0, 0), ServiceState::Stable));
    assert_eq!(shop.rig.held.keys().copied().collect::<Vec<_>>(), running);
}

#[test]
fn flexing_down_removes_what_is_broken_and_flexing_up_fills_the_gap() {
    let check = json!({"readiness_check": {"type": "PORT", "properties": {"port": "80"}}});
    let mut shop = Shop::with(2, &[component("web", 3, check)]);
    let broken = shop.container("web-1").id;
    shop.rig.step(|cluster| cluster.handle_probed(broken, false));
    shop.flex("web", "-1");
    assert_eq!(shop.at(Stage::Ready), "web-0 web-2");
    shop.command(ServiceCommand::Decommission(vec!["web-0".into()]));
    shop.flex("web", "3");
    assert_eq!(shop.at(Stage::Ready), "web-1 web-2 web-3");
}

#[test]
fn dependents_start_last_and_stop_first() {
    let db = json!({"readiness_check": {"type": "PORT", "properties": {"port": "${PORT_SQL}"}},
        "configuration": {"properties": {"heddle.ports": "sql"}}});
    let web = json!({"dependencies": ["db"], "launch_command": "serve ${DB_ADDRESS_SQL}"});
    let mut shop = Shop::new(2);
    shop.passes_probes = false;
    shop.command(ServiceCommand::Apply(spec("1", &[component("web", 1, web), component("db", 1, db)])));
    assert_eq!((shop.at(Stage::Waiting), shop.demand()), ("web-0".into(), (0, 0)));
    assert!(shop.report().summary.waiting.contains(&"web starts when db is ready".to_owned()));
    let (db, port) = (shop.container("db-0"), shop.instance("db-0").ports["SQL"]);
    shop.rig.step(|cluster| cluster.handle_probed(db.id, true));
    shop.obey();
    assert!(shop.script("web-0").contains(&format!("serve {}:{port}", db.node.host)));

    shop.try_command(ServiceCommand::Stop).unwrap();
    assert_eq!((shop.at(Stage::Stopping), shop.at(Stage::Ready)), ("web-0".into(), "db-0".into()));
    shop.obey();
    let application = shop.report().summary.application.unwrap();
    assert_eq!((shop.state(), shop.rig.held.len()), (ServiceState::Stopped, 0));
    assert_eq!(shop.rig.report(application).record.final_status(), FinalStatus::Ended);

    shop.passes_probes = true;
    shop.command(ServiceCommand::Start);
    assert_eq!((shop.container("db-0").node, shop.instance("db-0").ports["SQL"]), (db.node, port));
    assert_ne!(shop.report().summary.application, Some(application));
    shop.command(ServiceCommand::Destroy);
    assert!(shop.rig.held.is_empty() && !shop.rig.disk.keys().any(|key| key.starts_with("service/")));
}

#[test]
fn applying_again_or_applying_a_wrong_spec_changes_nothing() {
    let web = component("web", 2, json!({}));
    let mut shop = Shop::with(2, std::slice::from_ref(&web));
    let before = (shop.report(), shop.rig.disk.clone());
    shop.command(ServiceCommand::Apply(spec("1", &[web])));
    let huge = component("web", 2, json!({"resource": {"memory": "5000"}}));
    let refusal = shop.try_command(ServiceCommand::Apply(spec("2", &[huge]))).unwrap_err();
    assert!(refusal.message.starts_with("components[web].resource: no node has <memory:5000"), "{refusal}");
    let counts = [("web".to_owned(), Count::Exactly(1)), ("wbe".to_owned(), Count::Exactly(1))];
    assert!(shop.try_command(ServiceCommand::Flex(counts.into())).unwrap_err().message.ends_with("did you mean web?"));
    assert_eq!((shop.report(), shop.rig.disk.clone()), before);
}

#[test]
fn nothing_is_launched_before_its_instance_is_stored() {
    let mut shop = Shop::with(1, &[component("web", 1, json!({}))]);
    shop.rig.is_store_stalled = true;
    shop.exit("web-0", 1);
    shop.wait(1);
    assert_eq!(shop.at(Stage::Starting), "web-0");
    let container = shop.container("web-0").id;
    assert!(!shop.rig.held.contains_key(&container));
    shop.rig.is_store_stalled = false;
    shop.obey();
    assert!(shop.rig.disk["service/shop/web-0/ada"].contains(&container.to_string()));
    assert_eq!(shop.state(), ServiceState::Stable);
}

#[test]
fn a_finite_service_ends_with_its_instances() {
    let mut shop = Shop::with(1, &[component("job", 2, json!({"restart_policy": "ON_FAILURE"}))]);
    shop.exit("job-0", 0);
    shop.exit("job-1", 1);
    shop.wait(1);
    assert_eq!((shop.at(Stage::Succeeded), shop.at(Stage::Ready)), ("job-0".into(), "job-1".into()));
    shop.exit("job-1", 0);
    assert_eq!(shop.state(), ServiceState::Succeeded);
}

#[test]
fn killing_the_application_stops_the_service_and_a_start_waits_for_its_containers() {
    let mut shop = Shop::with(1, &[component("web", 1, json!({}))]);
    let application = shop.report().summary.application.unwrap();
    shop.rig.step(|cluster| cluster.kill(application, "killed by bo".into())).unwrap();
    assert_eq!(shop.report().summary.notice.unwrap(), "killed by bo");
    shop.try_command(ServiceCommand::Start).unwrap();
    shop.rig.wait(2, &[]);
    assert!(shop.rig.launches.is_empty());
    shop.wait(2);
    assert_eq!((shop.state(), shop.rig.held.len()), (ServiceState::Stable, 1));
}

#[test]
fn a_plan_counts_restarts_and_names_what_would_not_fit() {
    let shop = Shop::with(2, &[component("web", 2, json!({})), component("old", 1, json!({}))]);
    let new = [component("web", 3, json!({"launch_command": "new"})), component("db", 6, json!({}))];
    let plan = shop.rig.cluster.plan_service(&key(), *spec("2", &new)).unwrap();
    let counts: Vec<_> =
        plan.components.iter().map(|plan| (&*plan.name, plan.start, plan.restart, plan.stop)).collect();
    assert_eq!(counts, [("web", 1, 2, 0), ("db", 6, 0, 0), ("old", 0, 0, 1)]);
    assert_eq!(plan.components[0].obstacle, None);
    assert_eq!(plan.components[1].obstacle.as_deref(), Some("only 5 of 6 fit: no node has another 1024 MB free"));
}

#[test]
fn a_user_is_shown_and_suggested_only_their_own_services() {
    let mut shop = Shop::with(1, &[component("web", 1, json!({}))]);
    let of = |user: &str, name: &str| ServiceKey { user: user.into(), name: name.into() };
    let create = ServiceCommand::Create { spec: spec("1", &[component("web", 1, json!({}))]), starts: false };
    shop.rig.step(|cluster| cluster.command_service(&Caller::named("bo"), &of("bo", "shop"), create)).unwrap();
    let cluster = &shop.rig.cluster;
    assert_eq!(cluster.service_keys(None), [key(), of("bo", "shop")]);
    assert_eq!((cluster.service_keys(Some("ada")), cluster.service_keys(Some("al"))), (vec![key()], vec![]));
    let refusal = |user, name| cluster.service_summary(&of(user, name)).unwrap_err().message;
    assert!(["shap", "shops"].iter().all(|name| refusal("ada", name).ends_with("did you mean shop?")));
    assert_eq!(refusal("al", "shop"), "al has no service \"shop\"");
}
