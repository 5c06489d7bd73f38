//! Bad RPC input to the running daemons gets an error that names the cause, and they go on serving.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use heddle_compat::simulated::{self, Master, Simulation, eventually};
use heddle_compat::{Cluster, Plan, Port, Product};
use heddle_model::{Ask, ContainerId, ExitStatus, LaunchSpec, Refusal, RefusalKind, Resource, Timestamp};
use heddle_wire::messages::{ApplicationRequest, ContainerTokenIdentifier, SubmitRequest, Token};
use heddle_wire::protocol::{self, client};
use heddle_wire::rpc::{Connection, Login, RpcError};
use prost::Message;

const SIZE: Resource = Resource::new(128, 1);

fn expect_refusal<T, E: Into<anyhow::Error>>(outcome: Result<T, E>, kind: RefusalKind, cause: &str) -> Result<()> {
    let error = outcome.err().with_context(|| format!("it was not refused for {cause:?}"))?.into();
    let refusal = error.downcast::<RpcError>().map(Refusal::from).or_else(|error| error.downcast())?;
    ensure!(refusal.kind == kind && refusal.message.contains(cause), "expected {kind:?} and {cause:?}: {refusal:?}");
    Ok(())
}

async fn master_with_a_container(cluster: &Cluster) -> Result<(Master, ContainerId)> {
    let mut master = Simulation::new(cluster).client("ada").await?.start_unmanaged(|_| {}).await?;
    master.ask([Ask::anywhere(1, SIZE, 1)]).await?;
    master.allocate_until("a container", |master| !master.held.is_empty()).await?;
    let container = *master.held.keys().next().context("none is held")?;
    Ok((master, container))
}

fn succeed() -> LaunchSpec {
    LaunchSpec { commands: vec!["true".to_owned()], ..LaunchSpec::default() }
}

async fn run_to_success(master: &mut Master, container: ContainerId) -> Result<()> {
    master.launch(container, &succeed()).await?;
    master.allocate_until("its end", |master| !master.held.contains_key(&container)).await?;
    ensure!(master.completed[0].exit_status == ExitStatus::SUCCESS, "{:?}", master.completed);
    Ok(())
}

fn with_a_wrong_password(token: &Token) -> Token {
    Token { password: token.password.iter().map(|byte| !byte).collect(), ..token.clone() }
}

fn answer(port: &Port, bytes: &[u8]) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(port.address())?, Vec::new());
    stream.write_all(bytes)?;
    stream.shutdown(Shutdown::Write)?;
    stream.read_to_end(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

#[test]
fn bad_frames_are_named_on_every_port() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    let ports = &cluster.ports;
    for port in [&ports.client, &ports.scheduler, &ports.tracker, &ports.admin, &cluster.nodes[0].port] {
        for (bytes, cause) in [
            (&b"hello\n"[..], "speaks Hadoop RPC"),
            (b"GET /cluster HTTP/1.1\r\n\r\n", "REST are on the web port"),
            (b"hrpc\x07\x00\x00", "client version 7"),
            (b"hrpc\x09\x00\xdf\x00\x00\x00\x03\x02\xff\xff", "malformed call header"),
            (b"hrpc\x09\x00\xdf\x00\x00\x00\x20cut", "truncated RPC frame"),
            (b"hrpc\x09\x00\xdf\x7f\xff\xff\xff", "over the limit"),
        ] {
            let answer = answer(port, bytes)?;
            assert!(answer.contains(cause), "expected {cause:?} from {port} in {answer:?}");
        }
    }
    simulated::run(async {
        let (mut master, container) = master_with_a_container(&cluster).await?;
        run_to_success(&mut master, container).await
    })
}

#[test]
fn wrong_tokens_are_refused() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    simulated::run(async {
        let (mut master, container) = master_with_a_container(&cluster).await?;
        let node_token = master.node_tokens.values().next().context("no node token came")?.clone();
        for (port, name, own, other) in [
            (&cluster.ports.scheduler, protocol::master::NAME, &master.token, &node_token),
            (&cluster.nodes[0].port, protocol::containers::NAME, &node_token, &master.token),
        ] {
            let open = async |login| Connection::open(port.address(), name, &login).await;
            let wrong = Login::Token(with_a_wrong_password(own));
            expect_refusal(open(wrong).await, RefusalKind::InvalidToken, "password is wrong")?;
            expect_refusal(open(Login::Token(other.clone())).await, RefusalKind::InvalidToken, "token")?;
            let empty = heddle_wire::messages::Empty {};
            let unproved =
                open(Login::Name("ada".into())).await?.call::<heddle_wire::messages::Empty>(name, "", &empty).await;
            expect_refusal(unproved, RefusalKind::AccessDenied, "token")?;
        }

        let genuine = master.held[&container].clone();
        master.held.entry(container).and_modify(|held| held.token = held.token.as_ref().map(with_a_wrong_password));
        expect_refusal(master.launch(container, &succeed()).await, RefusalKind::InvalidToken, "wrong password")?;
        master.held.insert(container, genuine);
        run_to_success(&mut master, container).await
    })
}

#[test]
fn an_expired_container_token_is_refused() -> Result<()> {
    let plan = Plan::new(Product::Heddle).yarn("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", 1000);
    let cluster = plan.start()?;
    simulated::run(async {
        let (master, container) = master_with_a_container(&cluster).await?;
        let token = master.held[&container].token.clone().context("it has no token")?;
        let expiry = Timestamp(ContainerTokenIdentifier::decode(token.identifier)?.expiry().try_into()?);
        eventually("the expiry", async || Ok((Timestamp::from(SystemTime::now()) > expiry).then_some(()))).await?;
        expect_refusal(master.launch(container, &succeed()).await, RefusalKind::InvalidToken, "expired")
    })
}

#[test]
fn bad_requests_are_refused_and_the_connection_serves_on() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    simulated::run(async {
        let user = Simulation::new(&cluster).client("ada").await?;
        let no_context = client::submit_application(&user.connection, &SubmitRequest::default()).await;
        expect_refusal(no_context, RefusalKind::Invalid, "submission context is missing")?;
        let no_id = client::get_application_report(&user.connection, &ApplicationRequest::default()).await;
        expect_refusal(no_id, RefusalKind::Invalid, "application id is missing")?;
        let unused = user.new_application().await?;
        expect_refusal(user.report(unused).await, RefusalKind::ApplicationNotFound, &unused.to_string())?;
        let nowhere = user.submit(simulated::launched_master(SIZE), |job| job.queue = Some("nowhere".into())).await;
        expect_refusal(nowhere, RefusalKind::Invalid, "nowhere")?;
        let huge = Resource::new(999_999, 1);
        expect_refusal(
            user.submit(simulated::launched_master(huge.clone()), |_| {}).await,
            RefusalKind::InvalidAsk,
            "999",
        )?;

        let (mut master, container) = master_with_a_container(&cluster).await?;
        expect_refusal(master.ask([Ask::anywhere(2, huge, 1)]).await, RefusalKind::InvalidAsk, "maximum")?;
        run_to_success(&mut master, container).await
    })
}
