//! The methods of every protocol, as Heddle's message definitions list them.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use heddle_compat::simulated::{self, Simulation};
use heddle_model::{AllocateRequest, Ask, ContainerId, LaunchSpec, Refusal, RefusalKind, Resource, Signal};
use heddle_wire::messages::{self, DESCRIPTORS, Empty};
use heddle_wire::protocol::{admin, availability, client, containers, master, tracker, tracker_extension};
use heddle_wire::rpc::{Connection, Login, RpcError};
use prost::Message;
use prost_types::FileDescriptorSet;

use super::{ADMINISTRATOR, OTHER, OWNER, Scene};

/// On the client port. They show only what every user may see, or act in the caller's own name.
const FOR_ALL: &str = "getNewApplication submitApplication getApplicationReport getApplications getClusterMetrics
    getClusterNodes getQueueInfo getQueueUserAcls getClusterNodeLabels getNodeToLabels getLabelsToNodes
    getResourceTypeInfo getResourceProfiles getResourceProfile";
/// On the client port, without Kerberos, as in YARN.
const FOR_NOBODY: &str = "getDelegationToken renewDelegationToken cancelDelegationToken";
/// On the admin port, which only trusted peers reach.
const FOR_ALL_PEERS: &str = "getGroupsForUser getServiceStatus monitorHealth";

struct Method {
    service: String,
    name: &'static str,
    protocol: &'static str,
    port: SocketAddr,
}

impl Method {
    async fn call(&self, user: &str, request: &impl Message) -> Result<Option<RefusalKind>> {
        let call = async {
            let connection = Connection::open(self.port, self.protocol, &Login::Name(user.to_owned())).await?;
            connection.call::<Empty>(self.protocol, self.name, request).await
        };
        refusal_of(call.await).with_context(|| format!("{} as {user}", self.name))
    }

    fn is_among(&self, names: &str) -> bool {
        names.split_whitespace().any(|name| name == self.name)
    }
}

fn refusal_of<T>(outcome: Result<T, RpcError>) -> Result<Option<RefusalKind>> {
    match outcome {
        Ok(_) => Ok(None),
        Err(RpcError::Refused(Refusal { kind, .. })) => Ok(Some(kind)),
        Err(other) => Err(other.into()),
    }
}

fn methods(scene: &Scene) -> Result<Vec<Method>> {
    let (ports, mut methods) = (&scene.cluster.ports, Vec::new());
    for service in FileDescriptorSet::decode(DESCRIPTORS)?.file.into_iter().flat_map(|file| file.service) {
        let (protocol, port) = match service.name() {
            "Client" => (client::NAME, &ports.client),
            "Master" => (master::NAME, &ports.scheduler),
            "Admin" => (admin::NAME, &ports.admin),
            "Availability" => (availability::NAME, &ports.admin),
            "Tracker" => (tracker::NAME, &ports.tracker),
            "TrackerExtension" => (tracker_extension::NAME, &ports.tracker),
            "Containers" => (containers::NAME, &scene.cluster.nodes[0].port),
            other => bail!("the protocol {other} is not checked"),
        };
        let method = |name: &str| Method {
            service: service.name().to_owned(),
            name: name.to_owned().leak(),
            protocol,
            port: port.address(),
        };
        methods.extend(service.method.iter().map(|described| method(described.name())));
    }
    Ok(methods)
}

pub(super) fn check(scene: &Scene) -> Result<()> {
    const DENIED: Option<RefusalKind> = Some(RefusalKind::AccessDenied);
    let methods = methods(scene)?;
    for method in &methods {
        let call = |user| simulated::run(method.call(user, &Empty {}));
        ensure!(scene.strangers_host.inside(|| call(OWNER))? == DENIED, "a stranger may call {}", method.name);
        if method.service != "Client" {
            // Being a user, even an administrator, opens no other port.
            for user in [OTHER, OWNER, ADMINISTRATOR] {
                ensure!(call(user)? == DENIED, "{user} may call {} from a host that is no peer", method.name);
            }
        }
    }
    let peer = scene.cluster.nodes[0].daemon.host().context("the node has no host")?;
    for method in methods.iter().filter(|method| ["Admin", "Availability"].contains(&&*method.service)) {
        let mut forced = messages::TransitionRequest::default();
        forced.origin.get_or_insert_default().set_requester(messages::Requester::UserForcing);
        for user in [OTHER, OWNER] {
            let outcome = peer.inside(|| match &*method.service {
                "Admin" => simulated::run(method.call(user, &messages::RefreshNodesRequest::default())),
                _ => simulated::run(method.call(user, &forced)),
            })?;
            let is_kept_out = outcome == DENIED || outcome == Some(RefusalKind::Unsupported);
            ensure!(is_kept_out != method.is_among(FOR_ALL_PEERS), "{} gives {user} {outcome:?}", method.name);
        }
    }
    simulated::run(check_masters(scene, &methods))?;
    simulated::run(check_clients(scene, &methods))?;
    for line in [
        &["refused", r#"user="bob""#, r#"action="forceKillApplication""#][..],
        &["refused", r#"user="bob""#, r#"action="refreshQueues""#],
        &["refused", r#"action="log in""#, &format!("address={}", scene.strangers_host.address())],
        &["done", r#"user="ada""#, r#"action="kill""#],
    ] {
        ensure!(scene.has_audited(line), "the audit log lacks {line:?}");
    }
    Ok(())
}

async fn check_clients(scene: &Scene, methods: &[Method]) -> Result<()> {
    let (container, mut guarded) = (scene.container, Vec::new());
    let (id, attempt) =
        (container.application(), messages::AttemptRequest { attempt_id: Some(container.attempt.into()) });
    let application_id = Some(id.into());
    macro_rules! for_the_owner {
        ($($name:literal: $request:expr,)+) => {$(
            let method = methods.iter().find(|method| method.service == "Client" && method.name == $name).context($name)?;
            let outcomes = [method.call(OTHER, &$request).await?, method.call(OWNER, &$request).await?];
            ensure!(outcomes == [Some(RefusalKind::AccessDenied), None], "{} gives {outcomes:?}", $name);
            guarded.push($name);
        )+};
    }
    let lifetime = messages::ExpiryEntry { kind: Some(1), expiry: Some("2099-01-01T00:00:00.000+0000".to_owned()) };
    for_the_owner! {
        "getApplicationAttempts": messages::ApplicationRequest::from(id),
        "getApplicationAttemptReport": attempt,
        "getContainers": attempt,
        "getContainerReport": messages::ContainerRequest { container_id: Some(container.into()) },
        "moveApplicationAcrossQueues": messages::MoveRequest { application_id, queue: Some("default".to_owned()) },
        "updateApplicationPriority": messages::PriorityRequest { application_id, priority: Some(0.into()) },
        "updateApplicationTimeouts": messages::TimeoutsRequest { application_id, timeouts: vec![lifetime.clone()] },
        "signalToContainer": messages::SignalRequest::from((container, Signal::ThreadDump)),
    }
    // A service has no attempt to fail.
    let owner = Simulation::new(&scene.cluster).client(OWNER).await?;
    let job = owner.submit(simulated::launched_master(Resource::new(128, 1)), |_| {}).await?;
    for_the_owner! {
        "failApplicationAttempt": messages::AttemptRequest { attempt_id: Some(job.attempt(1).into()) },
        "forceKillApplication": messages::KillRequest { application_id, diagnostics: None },
    }
    for method in methods.iter().filter(|method| method.service == "Client" && !guarded.contains(&method.name)) {
        for user in [OTHER, OWNER] {
            let outcome = method.call(user, &Empty {}).await?;
            let is_right = match method.is_among(FOR_ALL) {
                true => outcome != Some(RefusalKind::AccessDenied),
                false => outcome == Some(RefusalKind::Unsupported) || method.is_among(FOR_NOBODY) && outcome.is_some(),
            };
            ensure!(is_right, "{} gives {user} {outcome:?}", method.name);
        }
    }
    Ok(())
}

/// A master's tokens give it its own containers, and no other's.
async fn check_masters(scene: &Scene, methods: &[Method]) -> Result<()> {
    let simulation = Simulation::new(&scene.cluster);
    let mut masters = Vec::new();
    for user in [OTHER, OWNER] {
        let mut master = simulation.client(user).await?.start_unmanaged(|_| {}).await?;
        master.ask([Ask::anywhere(1, Resource::new(128, 1), 1)]).await?;
        master.allocate_until("a container", |master| !master.held.is_empty()).await?;
        masters.push(master);
    }
    let (&id, granted) = masters[1].held.first_key_value().context("no container")?;
    let token = granted.token.clone().context("no token")?;
    let launch = LaunchSpec { commands: vec!["sleep 600".to_owned()], ..LaunchSpec::default() };
    let (ids, tokens) = (
        messages::ContainerIds { container_ids: vec![id.into()] },
        messages::ContainerTokens { tokens: vec![token.clone()] },
    );
    for (master, is_owner) in masters.iter().zip([false, true]) {
        let node = master.connect_to(&scene.node).await?;
        let start = messages::StartContainersRequest::one(&launch, token.clone());
        let succeeded = [
            containers::start_containers(&node, &start).await?.into_result().is_ok(),
            containers::get_container_statuses(&node, &ids).await?.failed.is_empty(),
            containers::update_container(&node, &tokens).await?.failed.is_empty(),
            containers::increase_containers_resource(&node, &tokens).await?.failed.is_empty(),
            refusal_of(containers::signal_to_container(&node, &(id, Signal::ThreadDump).into()).await)?
                != Some(RefusalKind::AccessDenied),
            containers::stop_containers(&node, &ids).await?.failed.is_empty(),
        ];
        ensure!(succeeded == [is_owner; 6], "the owner: {is_owner}; on the node: {succeeded:?}");
        for method in methods.iter().filter(|method| method.service == "Containers").skip(succeeded.len()) {
            let outcome = refusal_of(node.call::<Empty>(method.protocol, method.name, &Empty {}).await)?;
            ensure!(outcome == Some(RefusalKind::Unsupported), "{} is served, and not checked", method.name);
        }
    }
    let release = |id: ContainerId| AllocateRequest { releases: vec![id], ..AllocateRequest::default() };
    ensure!(masters[0].allocate(release(id)).await.is_err(), "another user's master may release the container");
    masters[1].allocate(release(id)).await.map(drop)
}
