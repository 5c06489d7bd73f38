//! Tokens from an issuer to a node, across rolls of the keys.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::{
    AllocateReply, ContainerStatus, ExitStatus, Grant, Health, Heartbeat, LogAggregation, NodeAction, NodeOrders,
    Owner, RefusalKind, Secret, Timestamp,
};
use heddle_wire::token::{
    Credentials, Issuer, KnownKeys, MASTER_KIND, ManagerKeys, MasterIdentity, NodeKeys, claimed_container,
};
use heddle_wire::{convert, messages};
use prost::Message;

use crate::fixture::{ATTEMPT, grant, secret};

const NOW: Timestamp = Timestamp(5000);
const LIFETIME: Duration = Duration::from_secs(600);

fn issuer() -> Issuer {
    Issuer { keys: ManagerKeys::generate(), manager_id: 77, container_token_lifetime: LIFETIME }
}

fn owner() -> Owner {
    let logs = LogAggregation { include: Some("std.*".into()), ..LogAggregation::default() };
    Owner { user: "ada".into(), log_aggregation: Some(Arc::new(logs)) }
}

fn registered(issuer: &Issuer) -> NodeKeys {
    let mut keys = NodeKeys::default();
    keys.read_registration(issuer.register_node_response(&NodeOrders::default())).expect("a good response");
    keys
}

/// Gives the orders as the node read them, and whether a key came.
fn heartbeat(issuer: &Issuer, keys: &mut NodeKeys, orders: &NodeOrders) -> (NodeOrders, bool) {
    let request = keys.heartbeat_request(&Heartbeat {
        node: grant().node,
        response_id: 0,
        health: Health::default(),
        containers: Vec::new(),
        containers_usage: None,
        machine_usage: None,
        labels: None,
        log_aggregation: Vec::new(),
    });
    let response = issuer.heartbeat_response(orders, KnownKeys::of(&request), NOW);
    let has_key = response.container_key.is_some() || response.node_key.is_some();
    (keys.read_heartbeat(response).expect("a good response"), has_key)
}

#[test]
fn a_container_token_says_the_whole_grant_until_it_expires() {
    let issuer = issuer();
    let (node, token) = (registered(&issuer), issuer.container_token(&grant(), &owner(), NOW));
    let permit = node.container.verify_container_token(&token, NOW + LIFETIME).unwrap();
    assert_eq!((permit.grant, permit.owner, permit.manager_id), (grant(), owner(), node.manager_id));

    let late = node.container.verify_container_token(&token, NOW + LIFETIME * 2).unwrap_err();
    assert!(late.kind == RefusalKind::InvalidToken && late.message.contains("expired"), "{late}");
    assert_eq!(claimed_container(&token), Ok(grant().id));
}

#[test]
fn an_allocation_is_written_as_its_definitions_say() {
    let (issuer, grant) = (issuer(), Grant { http_port: 8042, priority: -3, ..grant() });
    let status = ContainerStatus::complete(grant.id, ExitStatus::PREEMPTED, "room was needed");
    let reply = AllocateReply {
        response_id: 6,
        granted: vec![grant.clone()],
        completed: vec![status.clone()],
        new_nodes: vec![grant.node.clone()],
        earlier_containers: vec![grant.clone()],
        ..AllocateReply::default()
    };
    let written = issuer.allocate_response(&reply, MasterIdentity { attempt: ATTEMPT, key_id: 0 }, &owner(), NOW);
    let response: messages::AllocateResponse = written.decode();

    let earlier = messages::Container {
        id: Some(grant.id.into()),
        node_id: Some((&grant.node).into()),
        node_http_address: Some("worker-1:8042".to_owned()),
        resource: Some((&grant.resource).into()),
        priority: Some(grant.priority.into()),
        token: None,
        execution_type: Some(messages::ExecutionType::Guaranteed.into()),
        request_id: Some(12),
        version: Some(1),
        tags: vec!["region".to_owned()],
    };
    let (token, node_token) =
        (issuer.container_token(&grant, &owner(), NOW), issuer.node_token(ATTEMPT, &grant.node, "ada"));
    assert_eq!(response.granted, [messages::Container { token: Some(token.clone()), ..earlier.clone() }]);
    let entry = messages::NodeTokenEntry { node_id: earlier.node_id.clone(), token: Some(node_token.clone()) };
    assert_eq!((response.response_id, response.earlier_containers), (Some(6), vec![earlier]));
    assert_eq!((response.node_tokens, convert::read_status(&response.completed[0])), (vec![entry], Ok(status)));

    // Stock nodes check the signature against their own encoding of an identifier.
    let again = messages::ContainerTokenIdentifier::decode(&*token.identifier).unwrap().encode_to_vec();
    assert_eq!((token.identifier, &*token.service), (again.into(), "worker-1:45454"));
    let again = messages::NodeTokenIdentifier::decode(&*node_token.identifier).unwrap().encode_to_vec();
    assert_eq!((node_token.identifier, &*node_token.service), (again.into(), "worker-1:45454"));
}

#[test]
fn no_byte_of_a_container_token_can_be_changed() {
    let issuer = issuer();
    let (node, token) = (registered(&issuer), issuer.container_token(&grant(), &owner(), NOW));
    for place in 0..token.identifier.len() + token.password.len() {
        let mut identifier = [&token.identifier[..], &token.password].concat();
        identifier[place] ^= 1;
        let mut changed = token.clone();
        changed.password = identifier.split_off(token.identifier.len()).into();
        changed.identifier = identifier.into();
        assert_eq!(node.container.verify_container_token(&changed, NOW).unwrap_err().kind, RefusalKind::InvalidToken);
    }
}

#[test]
fn a_node_has_each_key_before_it_is_used_and_forgets_old_ones() {
    let mut issuer = issuer();
    let (mut node, first) = (registered(&issuer), issuer.node_token(ATTEMPT, &grant().node, "ada"));
    for roll in 1..=3 {
        assert!(!heartbeat(&issuer, &mut node, &NodeOrders::default()).1);
        issuer.keys.node.begin_roll();
        assert!(heartbeat(&issuer, &mut node, &NodeOrders::default()).1);
        issuer.keys.node.finish_roll();
        let token = issuer.node_token(ATTEMPT, &grant().node, "ada");
        let (identity, password) = node.node.read_node_token(&token.identifier).unwrap();
        assert_eq!(
            (identity.attempt, identity.node, password.as_bytes()),
            (ATTEMPT, grant().node, &token.password[..])
        );
        assert_eq!(node.node.read_node_token(&first.identifier).is_ok(), roll < 3);
    }
}

#[test]
fn a_node_that_is_turned_away_gets_no_keys() {
    let (issuer, mut node) = (issuer(), NodeKeys::default());
    for action in [NodeAction::Resync, NodeAction::Shutdown] {
        let orders = NodeOrders { action, diagnostics: "not in the include list".into(), ..NodeOrders::default() };
        assert_eq!(node.read_registration(issuer.register_node_response(&orders)), Ok(orders.clone()));
        assert_eq!(heartbeat(&issuer, &mut node, &orders), (orders, false));
        assert_eq!((&node.node, &node.container), (&Default::default(), &Default::default()));
    }
}

#[test]
fn orders_reach_the_node_whole() {
    let (issuer, id) = (issuer(), grant().id);
    let orders = NodeOrders {
        response_id: 8,
        next_heartbeat: Duration::from_millis(1500),
        clean_up: vec![id],
        acknowledged: vec![id, id],
        finished_applications: vec![id.application()],
        signals: vec![(id, heddle_model::Signal::GracefulShutdown)],
        updated: vec![(owner(), grant())],
        capacity: Some(grant().resource),
        ..NodeOrders::default()
    };
    assert_eq!(heartbeat(&issuer, &mut registered(&issuer), &orders).0, orders);
}

#[test]
fn a_master_is_given_a_new_token_once_a_roll_begins() {
    let mut issuer = issuer();
    let (identity, _) = issuer.keys.master.read_master_token(&issuer.master_token(ATTEMPT).identifier).unwrap();
    let renewal = |issuer: &Issuer| {
        let response = issuer.allocate_response(&AllocateReply::default(), identity, &owner(), NOW);
        response.decode::<messages::AllocateResponse>().master_token
    };
    assert_eq!(renewal(&issuer), None);
    issuer.keys.master.begin_roll();
    let token = renewal(&issuer).unwrap();
    assert_eq!(token.service, "");
    assert_eq!(issuer.keys.master.read_master_token(&token.identifier).unwrap().0.key_id, identity.key_id + 1);
}

#[test]
fn a_masters_credentials_keep_the_submitters_and_hold_one_master_token() {
    let issuer = issuer();
    let mut submitted = Credentials::default();
    submitted.tokens.insert("files".into(), secret().token("ada"));
    submitted.tokens.insert("parent".into(), issuer.master_token(ATTEMPT.application.attempt(9)));
    submitted.secrets.insert("shuffle".into(), Secret("key".into()));
    let launched = Credentials::read(&issuer.master_credentials(ATTEMPT, &submitted.write()).unwrap()).unwrap();
    assert_eq!(launched.tokens.keys().collect::<Vec<_>>(), ["", "files"]);
    assert_eq!(launched.token_of_kind(MASTER_KIND), Some(&issuer.master_token(ATTEMPT)));
    assert_eq!(launched.secrets, submitted.secrets);
}
