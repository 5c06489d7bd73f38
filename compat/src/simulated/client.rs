//! A user who submits applications.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use heddle_model::{ApplicationId, ApplicationState, Ask, LaunchSpec, MasterSpec, Resource, Submission};
use heddle_wire::convert::required;
use heddle_wire::messages::{self, ApplicationReport, Empty};
use heddle_wire::protocol::client;
use heddle_wire::rpc::{Connection, Login};

use super::{Master, Simulation, eventually};

/// A master of this size for a simulated node to launch. On a real node it only sleeps.
pub fn launched_master(size: Resource) -> heddle_model::Master {
    let launch = LaunchSpec { commands: vec!["sleep 600".to_owned()], ..LaunchSpec::default() };
    heddle_model::Master::Launched(Arc::new(MasterSpec { asks: vec![Ask::anywhere(0, size, 1)], launch }))
}

#[derive(Clone)]
pub struct Client {
    /// For the other functions of `heddle_wire::protocol::client`.
    pub connection: Connection,
    simulation: Simulation,
}

impl Simulation {
    pub async fn client(&self, user: &str) -> Result<Client> {
        let connection = Connection::open(self.client, client::NAME, &Login::Name(user.to_owned())).await?;
        Ok(Client { connection, simulation: self.clone() })
    }
}

impl Client {
    pub async fn new_application(&self) -> Result<ApplicationId> {
        let response = client::get_new_application(&self.connection, &Empty {}).await?;
        Ok(required(response.application_id, "application id")?)
    }

    /// Submits under a new id. `change` sets the queue and anything else. A refusal is an `RpcError`.
    pub async fn submit(
        &self,
        master: heddle_model::Master,
        change: impl FnOnce(&mut Submission),
    ) -> Result<ApplicationId> {
        let mut submission = Submission::new(self.new_application().await?, master);
        change(&mut submission);
        client::submit_application(&self.connection, &(&submission).into()).await?;
        Ok(submission.id)
    }

    /// Submits an application whose master the caller runs, and registers as that master.
    pub async fn start_unmanaged(&self, change: impl FnOnce(&mut Submission)) -> Result<Master> {
        let application = self.submit(heddle_model::Master::Unmanaged, change).await?;
        let mut master = self.simulation.master(self.master_token(application).await?).await?;
        master.register().await?;
        Ok(master)
    }

    /// Waits for the token of an unmanaged master.
    pub async fn master_token(&self, application: ApplicationId) -> Result<messages::Token> {
        let token = eventually("the master's token", async || {
            let report = self.report(application).await?;
            ensure!(!ApplicationState::from(report.state()).is_final(), "it ended: {}", report.diagnostics());
            Ok(report.master_token.zip(report.current_attempt_id))
        });
        let (token, attempt_id) = token.await?;
        // A stock manager shows the token a moment before it will take a registration.
        let request = messages::AttemptRequest { attempt_id: Some(attempt_id) };
        eventually("the attempt's launch", async || {
            let report = client::get_application_attempt_report(&self.connection, &request).await?.report;
            let state = report.unwrap_or_default().state();
            Ok(matches!(state, messages::AttemptState::Launched | messages::AttemptState::Running).then_some(()))
        })
        .await?;
        Ok(token)
    }

    pub async fn report(&self, application: ApplicationId) -> Result<ApplicationReport> {
        client::get_application_report(&self.connection, &application.into()).await?.report.context("no report came")
    }

    pub async fn wait_for_state(
        &self,
        application: ApplicationId,
        state: ApplicationState,
    ) -> Result<ApplicationReport> {
        eventually(&format!("{application} to be {state}"), async || {
            let report = self.report(application).await?;
            let current = ApplicationState::from(report.state());
            ensure!(current == state || !current.is_final(), "it is {current}: {}", report.diagnostics());
            Ok((current == state).then_some(report))
        })
        .await
    }

    /// Returns when the manager says that the application has ended.
    pub async fn kill(&self, application: ApplicationId) -> Result<()> {
        let request = messages::KillRequest { application_id: Some(application.into()), diagnostics: None };
        eventually("the kill", async || {
            Ok(client::force_kill_application(&self.connection, &request).await?.completed().then_some(()))
        })
        .await
    }
}
