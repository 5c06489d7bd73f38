//! A daemon's own Kerberos identity, and callers who prove theirs.

use std::net::IpAddr;
use std::path::Path;

use heddle_kerberos::{Keytab, NameRules, Principal, with_host};
use heddle_model::settings::{GuardedProtocol, KerberosSettings, Settings};
use heddle_model::{Caller, Refusal};
use heddle_wire::rpc::{Login, Security};
use heddle_wire::token::{ClusterSecret, Key};

use crate::admission::{checked_name, denied, host_matches};
use crate::{Gate, Peer, Port, SecretError};

/// Which daemon logs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Manager,
    Node,
}

impl Role {
    /// Finds what would stop [`Gate::log_in`] on this machine.
    pub fn check_keytabs(self, settings: &Settings) -> Result<(), SecretError> {
        if settings.access.kerberos.enabled { Realm::open(settings, self).map(drop) } else { Ok(()) }
    }

    fn host(self, settings: &Settings) -> &str {
        match self {
            Self::Manager => &settings.manager.client_address.host,
            Self::Node => &settings.node.address.host,
        }
    }
}

/// What a daemon has once it has logged in.
pub(crate) struct Realm {
    security: Security,
    pub(crate) web_keytab: Keytab,
    /// Signs web callers' cookies, which therefore end with the daemon.
    pub(crate) cookie_key: Key,
    pub(crate) own_name: String,
    rules: NameRules,
    default_realm: String,
}

impl Realm {
    fn open(settings: &Settings, role: Role) -> Result<Self, SecretError> {
        let (host, settings) = (role.host(settings), &settings.access.kerberos);
        let (key, principal, file, web_principal, web_file) = match role {
            Role::Manager => (
                "yarn.resourcemanager.keytab",
                &settings.manager_principal,
                &settings.manager_keytab,
                &settings.manager_web_principal,
                &settings.manager_web_keytab,
            ),
            Role::Node => (
                "yarn.nodemanager.keytab",
                &settings.node_principal,
                &settings.node_keytab,
                &settings.node_web_principal,
                &settings.node_web_keytab,
            ),
        };
        let failed = |key| move |cause| SecretError::new(key, format_args!("cannot be used: {cause}"));
        let default_realm = heddle_kerberos::default_realm().map_err(failed("hadoop.security.authentication"))?;
        let file = file.as_deref().unwrap_or(Path::new(""));
        let keytab =
            Keytab::open(&with_host(principal.as_deref().unwrap_or_default(), host), file).map_err(failed(key))?;
        let web_file = settings.web_keytab.as_deref().or(web_file.as_deref()).unwrap_or(file);
        let web_keytab = match settings.web_principal.as_deref().or(web_principal.as_deref()) {
            None | Some("*") => Keytab::open_for_any_web_host(web_file),
            Some(principal) => Keytab::open(&with_host(principal, host), web_file),
        };
        let web_keytab = web_keytab.map_err(failed("hadoop.http.authentication.kerberos.keytab"))?;
        let bad_rules = failed("hadoop.security.auth_to_local");
        let rules = NameRules::parse(&settings.name_rules, settings.keeps_realms).map_err(bad_rules)?;
        let own_name = rules.user(keytab.principal(), &default_realm).map_err(bad_rules)?;
        let security = Security::new(settings.protections, Some(keytab));
        Ok(Self { security, web_keytab, cookie_key: Key::random(), own_name, rules, default_realm })
    }
}

impl Gate {
    /// Under Kerberos, opens the daemon's keytabs. Until then nobody is let in. The KDC is not asked.
    pub fn log_in(&self, role: Role, settings: &Settings) -> Result<(), SecretError> {
        if self.has_kerberos() {
            let realm = Realm::open(settings, role)?;
            let (principal, protection) =
                (realm.security.keytab().map(Keytab::principal), realm.security.protections());
            tracing::info!(principal, %protection, "Kerberos is required");
            self.answer_to(&heddle_kerberos::host_name(role.host(settings)));
            self.0.realm.get_or_init(|| realm);
        }
        Ok(())
    }

    pub fn has_kerberos(&self) -> bool {
        self.settings().kerberos.enabled
    }

    /// As they were at the start.
    pub fn kerberos_settings(&self) -> KerberosSettings {
        self.settings().kerberos.clone()
    }

    /// For the daemon's RPC ports, and the connections that it opens.
    pub fn security(&self) -> &Security {
        self.0.realm.get().map_or(&self.0.without_kerberos, |realm| &realm.security)
    }

    /// How a daemon whose account is `name` proves itself to the manager on `host`.
    pub fn login_to_manager(&self, host: &str, name: String) -> Login {
        match (self.security().keytab(), self.cluster_secret()) {
            (Some(keytab), _) => Login::Kerberos {
                keytab: keytab.clone(),
                server: self.settings().kerberos.manager_principal.clone().unwrap_or_default(),
                host: host.to_owned(),
            },
            (None, Some(secret)) => Login::TokenOrName(ClusterSecret::new(secret).token(&name), name),
            (None, None) => Login::Name(name),
        }
    }

    pub(crate) fn realm(&self) -> Result<&Realm, Refusal> {
        self.0.realm.get().ok_or_else(|| denied("this daemon has not logged in to Kerberos".to_owned()))
    }

    /// The user that a principal is. A user's name stays as it is.
    pub fn user_of(&self, principal: &str) -> Result<String, Refusal> {
        let realm = self.realm()?;
        let user = realm.rules.user(principal, &realm.default_realm).map_err(|cause| denied(cause.to_string()))?;
        checked_name(&user)?;
        Ok(user)
    }

    /// Lets in a caller that has proved `principal`, as that user or as the one that it acts for.
    pub async fn admit_principal(
        &self,
        port: Port,
        peer: Peer,
        principal: &str,
        acts_for: Option<&str>,
    ) -> Result<Caller, Refusal> {
        if port == Port::Tracker && !self.is_node(principal)? {
            return Err(denied(format!("{principal} may not join as a node: it is not yarn.nodemanager.principal")));
        }
        let real = self.caller(&self.user_of(principal)?).await;
        match acts_for.map(|name| self.user_of(name)).transpose()? {
            Some(user) if *user != *real.user => self.act_for(&real, peer, &user).await,
            _ => Ok(real),
        }
    }

    fn is_node(&self, principal: &str) -> Result<bool, Refusal> {
        let (settings, realm) = (self.settings(), self.realm()?);
        let pattern = settings.kerberos.node_principal.as_deref().and_then(Principal::parse);
        let pair = Principal::parse(principal).zip(pattern);
        Ok(pair.is_some_and(|(principal, pattern)| principal.matches(&pattern, &realm.default_realm)))
    }

    /// Refuses a caller whom `hadoop-policy.xml` keeps from a protocol. `caller` is asked for only if there is a policy.
    pub async fn check_policy(
        &self,
        protocol: GuardedProtocol,
        address: IpAddr,
        caller: impl FnOnce() -> Caller,
    ) -> Result<(), Refusal> {
        let settings = self.settings();
        let Some(policy) = settings.service_policies.get(&protocol) else { return Ok(()) };
        let (caller, key, address) = (caller(), protocol.key(), address.to_canonical());
        if !policy.allowed.allows(&caller) || policy.blocked.allows(&caller) {
            return Err(denied(format!("{} may not use this port; see {key}.acl in hadoop-policy.xml", caller.user)));
        }
        if !host_matches(&policy.hosts, address).await || host_matches(&policy.blocked_hosts, address).await {
            return Err(denied(format!("{address} may not use this port; see {key}.hosts in hadoop-policy.xml")));
        }
        Ok(())
    }
}
