//! The manager's own delegation tokens, with the check of who may get, renew and cancel them.

use std::sync::Arc;

use heddle_cluster::Cluster;
use heddle_gate::audit;
use heddle_model::{Caller, Delegation, DelegationRecord, Refusal, RefusalKind, Timestamp};
use heddle_wire::messages::Token;
use heddle_wire::token::{Password, delegation_password, delegation_secret, read_delegation, verify_delegation_token};

use crate::engine::Engine;

impl Engine {
    /// Were a token enough to get another, it would never end.
    pub(crate) fn require_ticket(&self, caller: &Caller) -> Result<(), Refusal> {
        if !self.gate().has_kerberos() {
            return Err(RefusalKind::Unsupported.because("delegation tokens are not supported without Kerberos"));
        }
        let refusal = || RefusalKind::AccessDenied.because("only a caller with a Kerberos ticket may handle tokens");
        (!caller.lacks_ticket).then_some(()).ok_or_else(refusal)
    }

    /// `renewer` is a user or a principal, or empty for nobody.
    pub(crate) async fn issue_token(&self, caller: &Caller, renewer: &str) -> Result<Arc<DelegationRecord>, Refusal> {
        self.require_ticket(caller)?;
        let renewer = if renewer.is_empty() { String::new() } else { self.gate().user_of(renewer)? };
        let (settings, secret) = (self.gate().kerberos_settings(), delegation_secret());
        let times = [settings.token_renewal, settings.token_life];
        let record = self.commit(|cluster| cluster.issue_delegation(&caller.user, renewer, secret, times)).await?;
        audit::done(caller, "get a token", subject(&record.delegation));
        Ok(record)
    }

    /// Gives the new expiry.
    pub(crate) async fn renew_token(&self, caller: &Caller, token: &Token) -> Result<Timestamp, Refusal> {
        let renewal = self.gate().kerberos_settings().token_renewal;
        let may = |claim: &Delegation| claim.renewer == *caller.user;
        self.change_token(caller, token, "renew", may, |cluster, claim| cluster.renew_delegation(claim, renewal)).await
    }

    pub(crate) async fn cancel_token(&self, caller: &Caller, token: &Token) -> Result<(), Refusal> {
        let may = |claim: &Delegation| claim.renewer == *caller.user || claim.owner == *caller.user;
        let remove = |cluster: &mut Cluster, claim: &Delegation| {
            cluster.remove_delegation(claim.sequence);
            Ok(())
        };
        self.change_token(caller, token, "cancel", may, remove).await
    }

    async fn change_token<T>(
        &self,
        caller: &Caller,
        token: &Token,
        verb: &str,
        may: impl FnOnce(&Delegation) -> bool,
        change: impl FnOnce(&mut Cluster, &Delegation) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.require_ticket(caller)?;
        let claim = self.check_token(token)?;
        if !may(&claim) {
            let (user, subject, renewer) = (&caller.user, subject(&claim), &claim.renewer);
            return Err(RefusalKind::AccessDenied
                .because(format!("{user} may not {verb} {subject}: its renewer is {renewer:?}")));
        }
        let answer = self.commit(|cluster| change(cluster, &claim)).await?;
        audit::done(caller, &format!("{verb} a token"), subject(&claim));
        Ok(answer)
    }

    /// For `Service::read_token`. Gives the owner's name.
    pub(crate) fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        let record = self.token_record(identifier)?;
        Ok((record.delegation.owner.clone(), delegation_password(&record, identifier)))
    }

    /// What a whole token says, if it is good.
    pub(crate) fn check_token(&self, token: &Token) -> Result<Delegation, Refusal> {
        let record = self.token_record(&token.identifier)?;
        verify_delegation_token(&record, token).map(|()| record.delegation.clone())
    }

    fn token_record(&self, identifier: &[u8]) -> Result<Arc<DelegationRecord>, Refusal> {
        let claim = read_delegation(identifier)?;
        self.step(|cluster| cluster.delegation(&claim).cloned())
    }
}

fn subject(token: &Delegation) -> String {
    format!("delegation token {} of {}", token.sequence, token.owner)
}
