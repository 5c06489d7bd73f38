//! Model values survive the wire, and bad messages are refused by name.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::service::LaunchExtras;
use heddle_model::*;
use heddle_wire::messages;
use proptest::prelude::*;
use prost::Message;

use crate::fixture::{ATTEMPT, grant, seeded};

const SECOND: Duration = Duration::from_secs(1);

fn read<M: Message + Default, T: TryFrom<M, Error = Refusal>>(bytes: &[u8]) -> Result<T, String> {
    T::try_from(M::decode(bytes).map_err(|error| error.to_string())?).map_err(|refusal| refusal.message)
}

fn assert_survives<M, T>(value: &T)
where
    M: Message + Default + for<'a> From<&'a T>,
    T: TryFrom<M, Error = Refusal> + PartialEq + Debug,
{
    assert_eq!(read::<M, T>(&M::from(value).encode_to_vec()).as_ref(), Ok(value));
}

fn submission() -> Submission {
    let acls = ApplicationAcls { view: Some(Acl::parse(" ops")), modify: Some(Acl::everyone()) };
    let jar = LocalResource {
        url: ResourceUrl::parse("hdfs://key@name:8020/a b.jar").expect("a URL"),
        size: 5,
        timestamp: Timestamp(6),
        kind: ResourceKind::Pattern,
        visibility: Visibility::Private,
        pattern: Some("lib/.*".into()),
    };
    let retry = RetryPolicy {
        exit_codes: Some(vec![1]),
        maximum_retries: None,
        interval: SECOND,
        failure_window: Some(SECOND),
    };
    let launch = LaunchSpec {
        keeps_tokens: true,
        resources: [("job.jar".into(), jar)].into(),
        credentials: heddle_wire::token::Credentials::default().write(),
        service_data: [("shuffle".into(), Secret("key".into()))].into(),
        environment: [("NAME".into(), "é $x".into())].into(),
        commands: vec!["true".into()],
        acls: acls.clone(),
        retry: Some(retry),
        extras: LaunchExtras { arguments: vec!["a b".into()], ..LaunchExtras::default() },
    };
    let total = Ask { partition: Some("gpu".into()), ..Ask::anywhere(0, grant().resource, 1) };
    let asks = vec![Ask { place: Place::parse("/rack"), relax_locality: false, ..total.clone() }, total];
    Submission {
        tags: vec!["nightly".into()],
        queue: Some("root.a".into()),
        priority: Some(4),
        partition: Some("".into()),
        acls,
        maximum_attempts: Some(3),
        failure_window: Some(SECOND),
        keep_containers: true,
        lifetime: Some(SECOND),
        log_aggregation: Some(LogAggregation::default()),
        ..Submission::new(ATTEMPT.application, Master::Launched(Arc::new(MasterSpec { asks, launch })))
    }
}

fn allocate_request() -> AllocateRequest {
    let targets = vec![Target::Tags { namespace: "all".into(), tags: grant().tags }, Target::Partition("gpu".into())];
    let near = Constraint::Single { scope: Scope::Rack, targets, minimum: 1, maximum: u32::MAX };
    let apart = Constraint::Single { scope: Scope::Node, targets: Vec::new(), minimum: 0, maximum: 0 };
    let constraint = Constraint::And(vec![Constraint::Or(vec![near]), Constraint::DelayedOr(vec![(apart, SECOND)])]);
    let Grant { id, resource: size, tags, .. } = grant();
    let constraint = Some(constraint);
    AllocateRequest {
        response_id: 5,
        progress: 0.5,
        asks: vec![Ask { place: Place::parse("worker-1"), request_id: 3, ..Ask::anywhere(-2, size.clone(), 7) }],
        scheduling_requests: vec![SchedulingRequest {
            priority: 1,
            request_id: 2,
            size: size.clone(),
            count: 3,
            tags,
            constraint,
        }],
        releases: vec![id],
        blacklist: BlacklistChange { add: vec!["bad".into()], remove: vec!["/good".into()] },
        updates: vec![UpdateRequest { container: id, version: 1, kind: UpdateKind::Decrease, size: Some(size) }],
        tracking_url: Some("host:1".into()),
    }
}

fn heartbeat() -> Heartbeat {
    let usage = Usage { memory_mb: 3, peak_memory_mb: Some(4), virtual_memory_mb: None, millicores: None };
    let running = ContainerStatus {
        usage: Some(usage),
        resource: Some(grant().resource),
        ..ContainerStatus::running(grant().id)
    };
    let logs = LogAggregationReport {
        application: ATTEMPT.application,
        status: LogAggregationStatus::TimedOut,
        diagnostics: "slow".into(),
    };
    Heartbeat {
        node: grant().node,
        response_id: 2,
        health: Health { healthy: false, report: "disk".into(), checked_at: Timestamp(9) },
        containers: vec![running, ContainerStatus::complete(grant().id, ExitStatus::SUCCESS, "")],
        containers_usage: Some(usage),
        machine_usage: None,
        labels: Some(Vec::new()),
        log_aggregation: vec![logs],
    }
}

fn registration() -> NodeRegistration {
    let status = ContainerStatus::complete(grant().id, ExitStatus::PREEMPTED, "room was needed");
    NodeRegistration {
        id: grant().node,
        http_port: 8042,
        capacity: grant().resource,
        version: "1".into(),
        is_heddle: true,
        separates_accounts: true,
        health: Some(heartbeat().health),
        labels: Some(vec!["gpu".into()]),
        containers: vec![HeldContainer { grant: Grant { http_port: 8042, ..grant() }, status }],
        applications: vec![ATTEMPT.application],
    }
}

#[test]
fn requests_survive_the_wire() {
    assert_survives::<messages::SubmitRequest, _>(&submission());
    assert_survives::<messages::SubmitRequest, _>(&Submission::new(ATTEMPT.application, Master::Unmanaged));
    assert_survives::<messages::AllocateRequest, _>(&allocate_request());
    assert_survives::<messages::HeartbeatRequest, _>(&heartbeat());
    assert_survives::<messages::RegisterNodeRequest, _>(&registration());
}

#[test]
fn named_resources_count_once_and_in_base_units() {
    let named = |name: &str, value, units: &str| messages::NamedResource {
        name: name.into(),
        value: Some(value),
        units: Some(units.into()),
        kind: None,
    };
    let read = |named| Resource::try_from(messages::Resource { memory: Some(512), virtual_cores: Some(1), named });
    let types =
        vec![named("memory-mb", 9, "Gi"), named("disk", 2, "Ki"), named("net", 3, "k"), named("part", 2000, "m")];
    assert_eq!(read(types), Ok(Resource::new(512, 1).with("disk", 2048).with("net", 3000).with("part", 2)));
    for bad in [named("disk", -1, ""), named("disk", 1, "GB"), named("disk", 1500, "m")] {
        assert!(read(vec![bad]).unwrap_err().message.contains("is not an amount of \"disk\""));
    }
}

#[test]
fn what_a_stock_node_has_not_measured_is_absent() {
    let mut request = messages::HeartbeatRequest::from(&heartbeat());
    let stock = |physical_memory| messages::Utilization { physical_memory, cpu: Some(-1.0), ..Default::default() };
    let mut status = messages::NodeStatus::decode(request.status.unwrap()).unwrap();
    (status.containers_utilization, status.node_utilization) = (Some(stock(Some(-1))), Some(stock(Some(7))));
    request.status = Some(status.encode_to_vec().into());
    let read = Heartbeat::try_from(request).unwrap();
    assert_eq!((read.containers_usage, read.machine_usage), (None, Some(Usage { memory_mb: 7, ..Usage::default() })));
}

#[test]
fn bad_submissions_are_refused_by_name() {
    type Damage = fn(&mut messages::SubmissionContext);
    let cases: [(Damage, &str); 5] = [
        (|context| context.application_id = None, "application id is missing"),
        (|context| context.master_launch = None, "launch context is missing"),
        (|context| (context.resource, context.master_requests) = (None, Vec::new()), "master's size is missing"),
        (|context| context.master_requests.truncate(1), "resource name *"),
        (
            |context| {
                context.master_launch.as_mut().unwrap().local_resources[0].resource.as_mut().unwrap().kind = Some(9)
            },
            "\"job.jar\": the type cannot be 9",
        ),
    ];
    for (damage, cause) in cases {
        let mut request = messages::SubmitRequest::from(&submission());
        damage(request.context.as_mut().unwrap());
        let refusal = Submission::try_from(request).unwrap_err();
        assert!(refusal.message.contains(cause), "expected {cause:?} in {refusal}");
    }
}

#[test]
fn bad_asks_are_refused_as_asks() {
    type Damage = fn(&mut messages::ResourceRequest);
    let cases: [(Damage, &str); 4] = [
        (|ask| ask.priority = None, "priority is missing"),
        (|ask| ask.resource = None, "capability is missing"),
        (|ask| ask.count = Some(-1), "number of containers cannot be -1"),
        (|ask| ask.resource.as_mut().unwrap().memory = Some(-5), "memory cannot be -5"),
    ];
    for (damage, cause) in cases {
        let mut request = messages::AllocateRequest::from(&allocate_request());
        damage(&mut request.asks[0]);
        let refusal = AllocateRequest::try_from(request).unwrap_err();
        assert!(refusal.kind == RefusalKind::InvalidAsk && refusal.message.contains(cause), "{refusal:?}");
    }
}

#[test]
fn a_constraint_nested_without_end_is_refused() {
    let deep = (0..200).fold(Constraint::And(Vec::new()), |inner, _| Constraint::And(vec![inner]));
    let error =
        read::<messages::Constraint, Constraint>(&messages::Constraint::from(&deep).encode_to_vec()).unwrap_err();
    assert!(error.contains("recursion limit"), "{error}");
}

/// A damaged message is refused, or read as a value that itself survives the wire.
fn check_damaged<M, T>(value: &T, damage: &[(prop::sample::Index, u8)])
where
    M: Message + Default + for<'a> From<&'a T>,
    T: TryFrom<M, Error = Refusal> + PartialEq + Debug,
{
    let mut bytes = M::from(value).encode_to_vec();
    damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    if let Ok(value) = read::<M, T>(&bytes) {
        assert_survives::<M, T>(&value);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn damage_never_panics(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..3)) {
        check_damaged::<messages::SubmitRequest, _>(&submission(), &damage);
        check_damaged::<messages::AllocateRequest, _>(&allocate_request(), &damage);
        check_damaged::<messages::HeartbeatRequest, _>(&heartbeat(), &damage);
        check_damaged::<messages::RegisterNodeRequest, _>(&registration(), &damage);
    }
}
