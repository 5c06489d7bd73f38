//! `rmadmin -getServiceState` and its kin, which a standby answers too.

use heddle_model::{Caller, Refusal, RefusalKind};
use heddle_wire::messages::{Empty, Requester, Role, RoleResponse, TransitionRequest};
use heddle_wire::protocol::availability::Handler;

use super::AdminPort;
use crate::office::HAND_OVER;

impl Handler for AdminPort {
    async fn get_service_status(&self, _: &Caller, _: Empty) -> Result<RoleResponse, Refusal> {
        let role = if self.office.current().is_ok() { Role::Active } else { Role::Standby };
        let is_ready = self.office.seat.as_ref().is_none_or(|seat| seat.witness.is_connected());
        let why_not_ready = (!is_ready).then(|| "it is not in touch with ZooKeeper".to_owned());
        Ok(RoleResponse { role: role.into(), is_ready_to_lead: Some(is_ready), why_not_ready })
    }

    async fn monitor_health(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        match self.get_service_status(caller, Empty {}).await?.why_not_ready {
            Some(cause) => Err(RefusalKind::Invalid.because(cause)),
            None => Ok(Empty {}),
        }
    }

    async fn transition_to_standby(&self, caller: &Caller, request: TransitionRequest) -> Result<Empty, Refusal> {
        if request.origin.is_none_or(|origin| origin.requester() != Requester::UserForcing) {
            return Err(
                RefusalKind::Invalid.because("the leader is elected; add --forcemanual, or run `heddle failover`")
            );
        }
        match self.office.hand_over(caller, None).await {
            Err(refusal) if refusal.kind != RefusalKind::Standby => Err(refusal),
            _ => Ok(Empty {}),
        }
    }

    async fn transition_to_active(&self, caller: &Caller, _: TransitionRequest) -> Result<Empty, Refusal> {
        self.office.gate.require_administrator(caller, HAND_OVER).await?;
        let advice = format!("only the leader can give up the lead; run `heddle failover {}`", self.office.seat()?.id);
        self.office.term().await.map(|_| Empty {}).map_err(|_| RefusalKind::Invalid.because(advice))
    }
}
