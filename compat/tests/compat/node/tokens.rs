//! Who may start and touch a container.

use heddle_compat::simulated::eventually;
use heddle_model::ContainerState;
use heddle_wire::messages::{StartContainersRequest, Token};
use heddle_wire::rpc::Login;

use super::*;

async fn refusal(connection: &Connection, token: Token) -> Result<String> {
    let response = containers::start_containers(connection, &StartContainersRequest::one(&script("true"), token)).await;
    Ok(response.and_then(|response| Ok(response.into_result()?)).err().context("it was started")?.to_string())
}

fn token_of(job: &Job, id: ContainerId) -> Result<Token> {
    job.master.held[&id].token.clone().context("no token")
}

#[test]
fn only_the_right_tokens_start_or_touch_a_container() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let id = job.grant(128).await?;
        let token = token_of(job, id)?;
        let nameless = async {
            let login = Login::Name("ada".into());
            refusal(&Connection::open(cluster.nodes[0].port.address(), containers::NAME, &login).await?, token.clone())
                .await
        };
        let text = nameless.await.unwrap_or_else(|error| error.to_string());
        assert!(text.to_lowercase().contains("token"), "{text}");
        let forged = Token { password: vec![0; 20].into(), ..token.clone() };
        assert!(refusal(&job.connect().await?, forged).await?.contains("wrong password"));

        let mut other = Job::start(cluster, "bob").await?;
        other.grant(128).await?;
        assert!(refusal(&other.connect().await?, token).await?.contains("gives no right"));
        job.master.launch(id, &script("echo up; sleep 600")).await?;
        job.first_line(id)?;
        assert!(other.stop(id).await.unwrap_err().to_string().contains("gives no right"));

        let ids = [id].into_iter().collect();
        assert!(containers::get_container_statuses(&other.connect().await?, &ids).await?.statuses.is_empty());
        let status = containers::get_container_statuses(&job.connect().await?, &ids).await?.statuses.remove(0);
        assert_eq!(heddle_wire::convert::read_status(&status)?.state, ContainerState::Running);
        Ok(())
    })
}

#[test]
fn a_token_for_another_node_or_from_an_earlier_manager_is_refused() -> Result<()> {
    with_job(plan().nodes(2).yarn("yarn.scheduler.maximum-allocation-mb", 65536), async |cluster, job| {
        let (first, second) = (job.grant(40000).await?, job.grant(40000).await?);
        let is_here = job.master.held[&first].node_id == Some((&job.node).into());
        let (here, elsewhere) = if is_here { (first, second) } else { (second, first) };
        assert!(refusal(&job.connect().await?, token_of(job, elsewhere)?).await?.contains("and this node is"));

        cluster.manager.kill()?;
        cluster.restart_stopped()?;
        // The manager lists a node a moment before the node has read that it is registered.
        let mut later = Job::start(cluster, "ada").await?;
        for _ in 0..2 {
            let id = later.grant(20000).await?;
            later.master.launch(id, &script("true")).await?;
        }
        let text = refusal(&job.connect().await?, token_of(job, here)?).await?;
        assert!(text.contains("another run of the manager"), "{text}");
        Ok(())
    })
}

#[test]
fn a_repeated_start_never_launches_twice() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let (runs, gate) = (cluster.folder().join("runs"), cluster.folder().join("gate"));
        let spec = script(&format!("echo run >> '{}'; {}", runs.display(), until_exists(&gate)));
        let id = job.grant(128).await?;
        let token = token_of(job, id)?;
        let (first, second) = tokio::join!(job.master.launch(id, &spec), job.master.launch(id, &spec));
        first.and(second)?;
        fs::write(gate, "")?;
        assert_ended(&job.end(id).await?, 0, "");
        eventually("the node to let the container go", async || {
            job.master.ask([]).await?;
            Ok((node_get(cluster, &format!("/ws/v1/node/containers/{id}"))?.status == 404).then_some(()))
        })
        .await?;

        cluster.nodes[0].daemon.kill()?;
        cluster.restart_stopped()?;
        wait_until("the node", || Ok(node_get(cluster, "/ws/v1/node").is_ok()))?;
        assert!(refusal(&job.connect().await?, token).await?.contains("already run here"));
        assert_eq!(fs::read_to_string(runs)?, "run\n");
        Ok(())
    })
}
