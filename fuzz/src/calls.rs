//! A series of messages from clients, masters and nodes, decoded and given to the manager's core.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::service::ServiceCommand;
use heddle_model::settings::ManagerSettings;
use heddle_model::{
    AllocateRequest, ApplicationId, Ask, Caller, ContainerId, ContainerStatus, ExitStatus, Health, Heartbeat,
    LaunchSpec, Master, MasterRegistration, MasterSpec, Place, Resource, Submission, UpdateKind, UpdateRequest,
};
use heddle_wire::messages;
use prost::Message;

use crate::specs::YARNFILE;
use crate::world::{ADDRESS, START, World, registration};
use crate::{Target, part, parts};

const SUBMIT: u8 = 0;
const REGISTER_MASTER: u8 = 1;
const ALLOCATE: u8 = 2;
const FINISH_MASTER: u8 = 3;
const REGISTER_NODE: u8 = 4;
const HEARTBEAT: u8 = 5;
const WAIT: u8 = 6;
const SERVICE: u8 = 7;
const RESTART: u8 = 8;
const KILL: u8 = 9;
/// What a part's kind has beyond this says which application it is from.
const KINDS: u8 = 10;
const MOST_CALLS: usize = 40;

pub(crate) const TARGET: Target = Target {
    name: "calls",
    run: |input| {
        let mut settings = ManagerSettings { labels_enabled: true, ..ManagerSettings::default() };
        settings.scheduler.preemption.enabled = true;
        settings.scheduler.preemption.within_queues = true;
        play(&mut World::new(settings).expect("the settings are good"), input)
    },
    seeds: || vec![short_job(), long_job(), service()],
};

/// True if every call was accepted.
pub(crate) fn play(world: &mut World, input: &[u8]) -> bool {
    let refused = parts(input).take(MOST_CALLS).filter(|(kind, content)| call(world, *kind, content).is_none()).count();
    world.read();
    refused == 0
}

fn decode<M: Message + Default, T: TryFrom<M>>(content: &[u8]) -> Option<T> {
    M::decode(content).ok()?.try_into().ok()
}

fn application(sequence: u8) -> ApplicationId {
    ApplicationId { cluster_timestamp: START.0, sequence: sequence.into() }
}

fn call(world: &mut World, kind: u8, content: &[u8]) -> Option<()> {
    let attempt = application(1 + kind / KINDS % 2).attempt(1);
    match kind % KINDS {
        SUBMIT => {
            let submission = decode::<messages::SubmitRequest, _>(content)?;
            world.cluster.new_application_id();
            world.step(|cluster| cluster.submit(&Caller::named("ada"), submission)).ok()?;
        }
        REGISTER_MASTER => {
            let registration = decode::<messages::RegisterMasterRequest, _>(content)?;
            world.step(|cluster| cluster.register_master(attempt, registration, 0)).ok()?;
        }
        ALLOCATE => {
            let request = decode::<messages::AllocateRequest, _>(content)?;
            world.step(|cluster| cluster.allocate(attempt, request, 0)).ok()?;
        }
        FINISH_MASTER => {
            let farewell = decode::<messages::FinishMasterRequest, _>(content)?;
            world.step(|cluster| cluster.finish_master(attempt, farewell)).ok()?;
        }
        REGISTER_NODE => world.register(decode::<messages::RegisterNodeRequest, _>(content)?),
        HEARTBEAT => {
            let heartbeat = decode::<messages::HeartbeatRequest, _>(content)?;
            world.step(|cluster| cluster.heartbeat(heartbeat, ADDRESS));
        }
        WAIT => world.wait(Duration::from_secs(u64::from(*content.first()?).pow(2))),
        SERVICE => world.command_service(serde_json::from_slice(content).ok()?).then_some(())?,
        RESTART => world.restart(),
        _ => world.step(|cluster| cluster.kill(attempt.application, String::new())).ok()?,
    }
    Some(())
}

fn message(kind: u8, message: impl Message) -> Vec<u8> {
    part(kind, &message.encode_to_vec())
}

fn allocate(request: &AllocateRequest) -> Vec<u8> {
    message(ALLOCATE, messages::AllocateRequest::from(request))
}

pub(crate) fn short_job() -> Vec<u8> {
    let total = Ask::anywhere(1, Resource::new(2048, 1), 6);
    let local = Ask { place: Place::Host("host1".into()), count: 1, ..total.clone() };
    [
        message(SUBMIT, messages::SubmitRequest::from(&Submission::new(application(1), Master::Unmanaged))),
        message(REGISTER_MASTER, messages::RegisterMasterRequest::from(&MasterRegistration::default())),
        allocate(&AllocateRequest { asks: vec![total, local], ..AllocateRequest::default() }),
        part(WAIT, &[3]),
    ]
    .concat()
}

fn long_job() -> Vec<u8> {
    let container = |sequence| ContainerId::new(application(1).attempt(1), 0, sequence);
    let launch = LaunchSpec { commands: vec!["true".to_owned()], ..LaunchSpec::default() };
    let master = Arc::new(MasterSpec { asks: vec![Ask::anywhere(0, Resource::new(1024, 1), 1)], launch });
    let mut second = Submission::new(application(2), Master::Launched(master));
    (second.priority, second.queue) = (Some(1), Some("default".into()));
    let heartbeat = Heartbeat {
        node: registration(1).id,
        response_id: 0,
        health: Health { healthy: true, ..Health::default() },
        containers: vec![
            ContainerStatus::running(container(1)),
            ContainerStatus::complete(container(2), ExitStatus(1), "failed"),
        ],
        containers_usage: None,
        machine_usage: None,
        labels: None,
        log_aggregation: Vec::new(),
    };
    let grow = UpdateRequest {
        container: container(1),
        version: 0,
        kind: UpdateKind::Increase,
        size: Some(Resource::new(4096, 1)),
    };
    [
        short_job(),
        message(SUBMIT, messages::SubmitRequest::from(&second)),
        message(HEARTBEAT, messages::HeartbeatRequest::from(&heartbeat)),
        allocate(&AllocateRequest {
            response_id: 1,
            releases: vec![container(3)],
            updates: vec![grow],
            ..Default::default()
        }),
        part(RESTART, &[]),
        message(REGISTER_NODE, messages::RegisterNodeRequest::from(&registration(1))),
        part(WAIT, &[4]),
        part(KILL + KINDS, &[]),
    ]
    .concat()
}

fn service() -> Vec<u8> {
    let spec = heddle_api::service::read_json(YARNFILE).expect("a Yarnfile");
    let flex = ServiceCommand::Flex([("store".to_owned(), "+2".parse().expect("a count"))].into());
    let commands = [ServiceCommand::Apply(spec), flex, ServiceCommand::Restart(Vec::new()), ServiceCommand::Stop];
    commands.map(|command| part(SERVICE, &serde_json::to_vec(&command).expect("a command is JSON"))).concat()
}
