//! What stock clients need to find in reports, and how they filter them.

use std::sync::Arc;

use heddle_model::*;
use heddle_wire::convert::{ApplicationFilter, ReportContext, cluster_metrics};
use heddle_wire::messages::{self, ApplicationsRequest, ApplicationsScope};

use crate::fixture::ATTEMPT;

fn waiting() -> ApplicationRecord {
    let attempt = AttemptRecord {
        id: ATTEMPT,
        state: AttemptState::Scheduled,
        started_at: Timestamp(1000),
        finished_at: None,
        master_container: None,
        address: None,
        master_exit_status: None,
        diagnostics: String::new(),
    };
    ApplicationRecord {
        id: ATTEMPT.application,
        submitter: Caller::named("ada"),
        name: "count".into(),
        kind: "SPARK".into(),
        tags: vec!["nightly".into()],
        queue: "root.batch.small".into(),
        priority: 0,
        partition: None,
        master: MasterKind::Launched,
        acls: ApplicationAcls::default(),
        maximum_attempts: 1,
        failure_window: None,
        keep_containers: false,
        log_aggregation: None,
        submitted_at: Timestamp(1000),
        launched_at: None,
        expires_at: None,
        attempts: vec![attempt],
        outcome: None,
    }
}

#[test]
fn an_application_that_has_nothing_yet_still_has_what_clients_dereference() {
    let links = heddle_model::Links { scheme: heddle_model::Scheme::Http, proxy: "manager:8088".into() };
    let report = ReportContext { links: &links, now: Timestamp(2000) }.application(&ApplicationReport {
        record: Arc::new(waiting()),
        progress: 0.0,
        diagnostics: String::new(),
        usage: ApplicationUsage::default(),
        log_aggregation: LogAggregationStatus::Disabled,
    });
    assert_eq!((report.host(), report.rpc_port, report.diagnostics()), ("N/A", Some(-1), ""));
    assert_eq!(report.tracking_url(), "http://manager:8088/proxy/application_17_0004/");
    assert_eq!(report.final_status, Some(messages::FinalStatus::Undefined.into()));
    let lifetime = report.timeouts[0].timeout.clone().unwrap();
    assert_eq!((lifetime.expiry(), lifetime.remaining_seconds()), ("UNLIMITED", -1));
    let usage = report.usage.unwrap();
    assert!(usage.used.is_some() && usage.reserved.is_some() && usage.needed.is_some());
}

#[test]
fn listings_filter_as_yarns_do() {
    type Change = fn(&mut ApplicationsRequest);
    let cases: [(Change, bool); 10] = [
        (|_| {}, true),
        (|request| request.application_types = vec!["MAPREDUCE".into(), "spark".into()], true),
        (|request| request.tags = vec!["Nightly".into()], true),
        (|request| request.queues = vec!["small".into()], true),
        (|request| request.queues = vec!["batch".into()], false),
        (|request| request.users = vec!["bob".into()], false),
        (|request| request.push_states(messages::ApplicationState::Running), false),
        (|request| request.start_begin = Some(1001), false),
        (|request| request.finish_begin = Some(1), false),
        (|request| request.set_scope(ApplicationsScope::Own), false),
    ];
    for (change, expected) in cases {
        let mut request = ApplicationsRequest::default();
        change(&mut request);
        let filter = ApplicationFilter::try_from(request).unwrap();
        assert_eq!(filter.matches(&waiting(), &Caller::named("bob")), expected, "{filter:?}");
    }
}

#[test]
fn expiry_times_are_in_javas_form() {
    let read = |text: &str| {
        let timeouts = vec![messages::ExpiryEntry { kind: Some(1), expiry: Some(text.into()) }];
        let request = messages::TimeoutsRequest { application_id: Some(ATTEMPT.application.into()), timeouts };
        <(ApplicationId, Timestamp)>::try_from(request).map(|(_, time)| time)
    };
    assert_eq!(read("1970-01-01T05:30:01.250+0530"), Ok(Timestamp(1250)));
    assert!(read("tomorrow").unwrap_err().message.contains("such as"));
    let written = messages::TimeoutsResponse::from(Some(Timestamp(1000)));
    assert_eq!(written.timeouts[0].expiry(), "1970-01-01T00:00:01.000+0000");
}

#[test]
fn only_active_nodes_count_as_the_cluster() {
    let metrics = cluster_metrics([NodeState::Running, NodeState::Unhealthy, NodeState::Lost]).metrics.unwrap();
    assert_eq!(
        [metrics.nodes(), metrics.active_nodes(), metrics.unhealthy_nodes(), metrics.lost_nodes()],
        [2, 1, 1, 1]
    );
}
