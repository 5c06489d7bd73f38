use super::*;

const THRESHOLD: &str = "yarn.service.container-failure-per-component.threshold";

#[test]
fn restarts_back_off_and_a_long_run_forgives() {
    let mut shop = Shop::with(1, &[component("web", 1, json!({}))]);
    let delay = |shop: &mut Shop| {
        shop.exit("web-0", 1);
        (1..).find(|_| (shop.wait(1), shop.state() == ServiceState::Stable).1).unwrap()
    };
    let delays: Vec<u32> = (0..10).map(|_| delay(&mut shop)).collect();
    assert_eq!(delays, [1, 1, 1, 1, 2, 4, 8, 16, 30, 30]);
    shop.wait(60);
    assert_eq!(delay(&mut shop), 1);
    assert_eq!(shop.instance("web-0").restarts, 11);
}

#[test]
fn only_the_commands_own_failures_count_towards_the_threshold() {
    let mut shop = Shop::with(4, &[component("web", 1, properties(json!({THRESHOLD: "1"})))]);
    for _ in 0..2 {
        shop.cut_off(&shop.container("web-0").node);
        shop.exit("web-0", ExitStatus::PREEMPTED.0);
    }
    shop.exit("web-0", 1);
    shop.wait(1);
    assert_eq!(shop.state(), ServiceState::Stable);
    shop.exit("web-0", ExitStatus::EXCEEDED_PHYSICAL_MEMORY.0);
    assert_eq!(shop.state(), ServiceState::Failed);
    assert!(shop.report().summary.notice.unwrap().contains(THRESHOLD));
}

#[test]
fn too_few_ready_for_too_long_fails_the_service() {
    let health = properties(json!({"yarn.service.container-health-threshold.percent": "90",
        "yarn.service.container-health-threshold.window-secs": "20",
        "yarn.service.container-health-threshold.init-delay-secs": "10"}));
    let mut shop = Shop::with(1, &[component("web", 5, health)]);
    shop.wait(29);
    assert_eq!(shop.state(), ServiceState::Converging);
    shop.wait(1);
    assert_eq!((shop.state(), shop.demand()), (ServiceState::Failed, (0, 0)));
}

#[test]
fn an_instance_holds_out_for_its_host_and_then_moves_unless_it_must_not() {
    for (policy, moves) in [("prefer", true), ("require", false)] {
        let mut web = component("web", 1, properties(json!({"heddle.previous-host": policy})));
        web["resource"] = json!({"memory": "4096"});
        let mut shop = Shop::with(2, &[web]);
        let home = shop.container("web-0").node;
        shop.exit("web-0", 1);
        let attempt = shop.rig.unmanaged(|_| {});
        let taken = shop.rig.run(attempt, crate::rig::gigabytes(1), 2);
        let away = taken.iter().find(|grant| grant.node != home).unwrap();
        shop.rig.exit(away.id, 0);
        shop.wait(9);
        assert_eq!(shop.at(Stage::Waiting), "web-0");
        shop.wait(3);
        assert_eq!(shop.instance("web-0").container.map(|held| held.node), moves.then(|| away.node.clone()));
    }
}

#[test]
fn holders_of_an_address_restart_when_it_moves() {
    let web = component("web", 1, json!({"launch_command": "serve ${DB_HOST}", "resource": {"memory": "4096"}}));
    let mut shop = Shop::with(3, &[component("db", 1, json!({})), web]);
    shop.exit("db-0", 1);
    shop.wait(1);
    assert_eq!(shop.instance("web-0").restarts, 0);
    shop.cut_off(&shop.container("db-0").node);
    assert!(shop.script("web-0").contains(&format!("serve {}", shop.container("db-0").node.host)));
}

#[test]
fn a_port_that_is_taken_is_given_up_and_is_no_failure() {
    let mut shop = Shop::with(1, &[component("web", 1, properties(json!({"heddle.ports": "http", THRESHOLD: "1"})))]);
    for _ in 0..3 {
        let (id, port) = (shop.container("web-0").id, shop.instance("web-0").ports["HTTP"]);
        shop.rig.held.get_mut(&id).unwrap().status = ContainerStatus::complete(id, ExitStatus::INVALID, PORT_IN_USE);
        shop.wait(2);
        assert_ne!(shop.instance("web-0").ports["HTTP"], port);
    }
}

#[test]
fn an_instance_that_must_not_run_twice_waits_for_its_node_or_its_owner() {
    let mut shop = Shop::with(3, &[component("db", 1, properties(json!({"heddle.on-lost-node": "wait"})))]);
    let lost = shop.container("db-0").node;
    shop.cut_off(&lost);
    shop.wait(60);
    assert_eq!((shop.at(Stage::CutOff), shop.rig.held.len()), ("db-0".into(), 1));
    shop.rig.register(&lost);
    shop.rig.wait(3, &[]);
    assert_eq!(shop.at(Stage::CutOff), "db-0", "the old copy has not been ended yet");
    shop.live.push(lost);
    shop.wait(2);
    assert_eq!((shop.state(), shop.rig.held.len()), (ServiceState::Stable, 1));

    shop.cut_off(&shop.container("db-0").node);
    shop.command(ServiceCommand::Replace(vec!["db-0".into()]));
    assert_eq!(shop.state(), ServiceState::Stable);
}

#[test]
fn a_restarted_manager_keeps_what_runs_and_repairs_what_ended() {
    let mut shop = Shop::with(2, &[component("web", 2, properties(json!({"heddle.ports": "http"})))]);
    let (kept, ended) = (shop.instance("web-0"), shop.container("web-1").id);
    shop.rig.held.get_mut(&ended).unwrap().status = ContainerStatus::complete(ended, ExitStatus(7), "");
    shop.rig.restart();
    shop.rig.wait(2, &[]);
    assert!(shop.rig.launches.is_empty());
    shop.live.clone().iter().for_each(|node| drop(shop.rig.register(node)));
    shop.wait(1);
    assert_eq!((shop.instance("web-0"), shop.state()), (kept, ServiceState::Stable));
    assert_eq!(shop.instance("web-1").last_failure.unwrap().status, ExitStatus(7));
}

#[test]
fn a_run_never_starts_a_command_twice_and_ends_without_a_client() {
    let mut shop = Shop::new(2);
    let request =
        RunRequest { arguments: vec!["work".into()], count: 2, size: Resource::new(4096, 1), ..Default::default() };
    let id = shop.rig.step(|cluster| cluster.start_run(&Caller::named("ada"), request)).unwrap();
    let key = ServiceKey { user: "ada".into(), name: id.to_string().into() };
    shop.obey();
    shop.cut_off(&node(0));
    shop.rig.restart();
    shop.rig.register(&node(1));
    let events = shop.rig.step(|cluster| cluster.attach_to_run(&key)).unwrap();
    let ended = events
        .iter()
        .filter(|event| matches!(event, RunEvent::Ended { exit, .. } if exit.status == ExitStatus::ABORTED));
    assert_eq!((events.len(), ended.count()), (3, 1));
    shop.wait(90);
    assert_eq!((shop.rig.launch_specs.len(), shop.rig.report(id).record.state()), (2, ApplicationState::Running));

    shop.rig.restart();
    shop.rig.register(&node(1));
    shop.wait(61);
    assert_eq!(shop.rig.report(id).record.final_status(), FinalStatus::Killed);
}

#[test]
fn waiting_for_a_container_to_go_stores_nothing() {
    let mut shop = Shop::with(2, &[component("db", 2, properties(json!({"heddle.on-lost-node": "wait"})))]);
    let stored_while_waiting = |shop: &mut Shop| {
        let before = shop.rig.disk.clone();
        shop.rig.wait(3, &[]);
        shop.rig.disk != before
    };
    shop.cut_off(&shop.container("db-0").node);
    assert!(shop.instance("db-0").stage == Stage::CutOff && !stored_while_waiting(&mut shop));

    let mut shop = Shop::with(1, &[component("web", 1, json!({}))]);
    let application = shop.report().summary.application.unwrap();
    shop.rig.step(|cluster| cluster.kill(application, String::new())).unwrap();
    assert!(shop.instance("web-0").stage == Stage::Stopping && !stored_while_waiting(&mut shop));
}
