//! A command gets exactly what its launch describes, and a launch that fails says why.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use heddle_contain::{Account, Backend, Cause, Error, Family, Launch, Status, Step, Supervisor};

use crate::machine::{NOBODY, is_root};
use crate::rig::{Case, Rig, Scene};

pub fn cases() -> Vec<Case> {
    let mut cases = crate::cases![
        statuses_are_true,
        the_launch_arrives_verbatim,
        nothing_else_is_inherited,
        failures_name_their_cause,
        a_record_folder_holds_one_family,
        starts_may_overlap,
        a_keeper_serves_again_as_if_new,
    ];
    cases.extend(match is_root() {
        true => crate::cases![an_account_has_only_its_own_rights],
        false => crate::cases![another_account_is_refused],
    });
    cases
}

fn statuses_are_true(rig: &Rig) {
    for code in [0, 1, 22, 24, 127, 137, 255] {
        let end = rig.run(&mut Scene::new(&format!("exit {code}")));
        assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Code(code))));
    }
    let end = rig.run(&mut Scene::with_memory_limit("kill -9 $$", 64));
    assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Signal(9))));
}

fn the_launch_arrives_verbatim(rig: &Rig) {
    let mut scene = Scene::new(r#"printf '[%s]' "$0" "$1" "$2" "$ODD" "${#3}"; echo out >here; echo error >&2"#);
    scene.launch.arguments.extend(["a b\n$HOME".into(), String::new(), "é'\"".into(), "x".repeat(100_000)]);
    scene.launch.environment.push(("ODD".into(), "{{x}}=`y`".into()));
    scene.launch.stderr = Some("errors".into());
    fs::write(scene.path("errors"), "earlier\n").expect("a file");
    rig.run(&mut scene);
    assert_eq!(scene.output, "[a b\n$HOME][][é'\"][{{x}}=`y`][100000]");
    let read = |name| fs::read_to_string(scene.path(name)).expect("a file");
    assert_eq!([read("here"), read("errors")], ["out\n", "earlier\nerror\n"]);
}

fn nothing_else_is_inherited(rig: &Rig) {
    let mut scene = Scene::new("");
    (scene.launch.program, scene.launch.arguments) = ("env".into(), Vec::new());
    rig.run(&mut scene);
    let names: Vec<_> = scene.output.lines().filter_map(|line| line.split('=').next()).collect();
    assert_eq!(names, ["ACT", "HEDDLE_FAMILY", "PATH"]);

    let mut scene = Scene::new("for n in 3 4 5 6 7 8 9; do (: <&$n) 2>/dev/null && echo open $n; done; cat");
    rig.run(&mut scene);
    assert_eq!(scene.output, "");

    for signal in [libc::SIGHUP, libc::SIGPIPE, libc::SIGTERM] {
        assert_eq!(rig.run(&mut Scene::new(&format!("kill -{signal} $$"))).status, Some(Status::Signal(signal)));
    }
}

fn refusal(rig: &Rig, launch: &Launch) -> (Step, ErrorKind, String) {
    let error = rig.supervisor.start(launch).expect_err("the launch fails");
    let Error::Start { step, cause, .. } = &error else { panic!("{error}") };
    (*step, cause.kind(), error.to_string())
}

fn failures_name_their_cause(rig: &Rig) {
    let mut scene = Scene::new("exit 0");
    fs::write(scene.path("text"), "").expect("a file");
    let good = scene.launch.clone();
    let bad = [
        (Launch { program: "no-such-program".into(), ..good.clone() }, Step::Execute, ErrorKind::NotFound, "no-such"),
        (Launch { program: "./text".into(), ..good.clone() }, Step::Execute, ErrorKind::PermissionDenied, "./text"),
        (Launch { arguments: vec!["a\0b".into()], ..good.clone() }, Step::Execute, ErrorKind::Other, "nul byte"),
        (Launch { folder: scene.path("absent"), ..good.clone() }, Step::Folder, ErrorKind::NotFound, "absent"),
        (
            Launch { stdout: Some("text/log".into()), ..good.clone() },
            Step::Output,
            ErrorKind::NotADirectory,
            "text/log",
        ),
        (
            Launch { record_folder: scene.path("text/a"), ..good.clone() },
            Step::Record,
            ErrorKind::NotADirectory,
            "text/a",
        ),
    ];
    for (launch, step, kind, words) in bad {
        let (failed_step, failed_kind, text) = refusal(rig, &launch);
        assert_eq!((failed_step, failed_kind), (step, kind), "{text}");
        assert!(text.contains(words), "{text}");
        assert!(Family::adopt(&good.record_folder).expect("no record").is_none());
    }
    assert_eq!(rig.run(&mut scene).status, Some(Status::Code(0)));
}

fn a_record_folder_holds_one_family(rig: &Rig) {
    let mut scene = Scene::new("sleep 300");
    let mut family = rig.start(&scene);
    assert!(matches!(refusal(rig, &scene.launch), (Step::Record, ErrorKind::AlreadyExists, _)));
    assert!(scene.adopt().discard().expect_err("it is in use").to_string().contains("still running"));
    assert_eq!(scene.stop(&mut family).cause, Cause::Stopped);
    family.discard().expect("the record is removed");
    let mut again = rig.start(&scene);
    assert_eq!(scene.stop(&mut again).cause, Cause::Stopped);
}

fn starts_may_overlap(rig: &Rig) {
    std::thread::scope(|scope| {
        for code in 0..8 {
            scope.spawn(move || {
                let mut scene = Scene::with_memory_limit(&format!("echo {code}; exit {code}"), 64);
                assert_eq!(
                    (rig.run(&mut scene).status, &scene.output),
                    (Some(Status::Code(code)), &format!("{code}\n"))
                );
            });
        }
    });
}

fn a_keeper_serves_again_as_if_new(rig: &Rig) {
    let supervisor = Supervisor::new(&rig.options).expect("a supervisor");
    let start = |script: &str| {
        let scene = Scene::with_memory_limit(&format!("nice; ls /dev/fd; {script}"), 64);
        (supervisor.start(&scene.launch).expect("the family starts"), scene)
    };
    let keeper = |scene: &Scene| scene.record()["Birth"]["keeper"].take();

    // It spins until it has had a second of CPU.
    let (mut family, mut first) = start("ulimit -t 1; while :; do :; done");
    let busy = first.await_end(&mut family);
    family.stop(Duration::ZERO).expect("a late order does nothing");
    let (mut meanwhile, mut second) = start("exit 2");
    second.await_end(&mut meanwhile);
    assert_ne!(keeper(&second), keeper(&first), "a handle on its family is left");

    drop(family);
    let (mut family, mut third) = start("exit 3");
    let end = third.await_end(&mut family);
    let has_cgroup = matches!(supervisor.abilities().cpu_time_backend(), Backend::CgroupV1 | Backend::CgroupV2);
    assert_eq!(keeper(&third) == keeper(&first), has_cgroup);
    assert_eq!((end.cause, end.status, &third.output), (Cause::Exited, Some(Status::Code(3)), &first.output));
    assert!(end.cpu_time < busy.cpu_time, "{:?} includes the earlier family's time", end.cpu_time);
    assert_eq!(first.adopt().try_end(), Some(busy));
}

fn an_account_has_only_its_own_rights(rig: &Rig) {
    let mut scene = Scene::new("id -u; id -G; kill -9 $PPID 2>/dev/null || ls record 2>/dev/null || echo denied");
    scene.launch.account = Some(Account { user_id: NOBODY, group_id: NOBODY, groups: vec![4242] });

    fs::write(scene.path("secret"), "kept").expect("a file");
    std::os::unix::fs::symlink("secret", scene.path("link")).expect("a link");
    let through_link = Launch { stdout: Some("link".into()), ..scene.launch.clone() };
    assert!(matches!(refusal(rig, &through_link), (Step::Output, ErrorKind::PermissionDenied, _)));
    let in_closed_folder = Launch { folder: scene.launch.record_folder.clone(), ..scene.launch.clone() };
    assert!(matches!(refusal(rig, &in_closed_folder), (Step::Folder, ErrorKind::PermissionDenied, _)));

    fs::create_dir(scene.path("logs")).expect("a folder");
    std::os::unix::fs::chown(scene.path("logs"), Some(NOBODY), None).expect("a gift");
    scene.launch.stderr = Some("logs/stderr".into());
    rig.run(&mut scene);
    assert_eq!(scene.output, "65534\n65534 4242\ndenied\n");
    let log = fs::metadata(scene.path("logs/stderr")).expect("a log");
    assert_eq!((log.uid(), log.mode() & 0o007), (NOBODY, 0));
}

fn another_account_is_refused(rig: &Rig) {
    let mut scene = Scene::new("exit 0");
    scene.launch.account = Some(Account { user_id: 4242, group_id: 4242, groups: Vec::new() });
    let (step, kind, text) = refusal(rig, &scene.launch);
    assert_eq!((step, kind), (Step::Account, ErrorKind::PermissionDenied));
    assert!(text.starts_with("cannot switch to user id 4242: "), "{text}");
}
