//! The port of applications' masters. Only a master's token opens it, and the token says which attempt is calling.

use std::sync::Arc;
use std::time::SystemTime;

use heddle_cluster::Allocated;
use heddle_gate::{Account, Pacer, audit};
use heddle_model::settings::GuardedProtocol;
use heddle_model::{ApplicationId, Caller, Refusal, RefusalKind};
use heddle_wire::protocol::master::{self, Handler};
use heddle_wire::rpc::{Accepts, Call, DenialLog, Identity, Peer, Reply, Security, Service};
use heddle_wire::token::{MasterIdentity, Password};
use heddle_wire::{Written, messages};

use crate::engine::Engine;
use crate::keys::Keys;

pub(crate) struct MasterPort {
    engine: Engine,
    keys: Keys,
    pacer: Pacer<ApplicationId>,
}

type Session = (MasterIdentity, Arc<Account>);

impl MasterPort {
    pub(crate) fn new(engine: Engine, keys: Keys) -> Self {
        Self { engine, keys, pacer: Pacer::default() }
    }
}

impl Service for MasterPort {
    type Token = MasterIdentity;
    type Session = Session;

    const DENIAL_LOG: DenialLog = audit::refused;

    fn accepts(&self) -> Accepts {
        Accepts::Tokens
    }

    fn security(&self) -> &Security {
        self.engine.gate().security()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(MasterIdentity, Password), Refusal> {
        self.keys.signer().issuer.keys.master.read_master_token(identifier)
    }

    async fn admit(&self, peer: Peer<MasterIdentity>) -> Result<Session, Refusal> {
        let Identity::Token(master) = peer.identity else {
            return Err(RefusalKind::AccessDenied.because("this port takes only masters' tokens"));
        };
        // As in YARN, a master goes by its attempt's id.
        let caller = || Caller::named(&master.attempt.to_string());
        self.engine.gate().check_policy(GuardedProtocol::Master, peer.remote.ip(), caller).await?;
        Ok((master, self.pacer.account(master.attempt.application)))
    }

    fn call(&self, session: &Session, call: Call) -> impl Future<Output = Reply> + Send {
        session.1.clone().run(|| master::dispatch(self, session, call))
    }
}

impl Handler for MasterPort {
    async fn register_application_master(
        &self,
        (master, _): &Session,
        request: messages::RegisterMasterRequest,
    ) -> Result<messages::RegisterMasterResponse, Refusal> {
        let (registration, signer) = (request.try_into()?, self.keys.signer());
        let ((answer, settings), stored) = self.engine.step_and_store(|cluster| {
            (
                cluster.register_master(master.attempt, registration, signer.node_key_generation),
                cluster.settings().clone(),
            )
        });
        let Allocated { owner, reply } = answer?;
        // Waiting lets the master see itself running. It registers again after a restart, so a failure loses nothing.
        stored.await.ok();
        Ok(messages::RegisterMasterResponse {
            client_key: self.engine.gate().has_kerberos().then(|| signer.issuer.client_key(master.attempt).0),
            ..signer.issuer.register_master_response(&reply, master.attempt, &owner, &settings.scheduler.resource_types)
        })
    }

    async fn allocate(&self, (master, _): &Session, request: messages::AllocateRequest) -> Result<Written, Refusal> {
        let _timer = crate::latency::ALLOCATE.start();
        let (request, signer) = (request.try_into()?, self.keys.signer());
        let Allocated { owner, reply } =
            self.engine.step(|cluster| cluster.allocate(master.attempt, request, signer.node_key_generation))?;
        Ok(signer.issuer.allocate_response(&reply, *master, &owner, SystemTime::now().into()))
    }

    async fn finish_application_master(
        &self,
        (master, _): &Session,
        request: messages::FinishMasterRequest,
    ) -> Result<messages::FinishMasterResponse, Refusal> {
        let (answer, stored) =
            self.engine.step_and_store(|cluster| cluster.finish_master(master.attempt, request.into()));
        answer?;
        // The master asks again until it hears that its verdict is stored.
        Ok(messages::FinishMasterResponse { unregistered: Some(stored.await.is_ok()) })
    }
}
