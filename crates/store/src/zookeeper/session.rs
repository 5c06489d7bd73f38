//! A session with ZooKeeper, confined to the cluster's own znode.

use std::sync::Arc;

use heddle_model::settings::ZooKeeperSettings;
use zookeeper_client::{
    Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Error, MultiWriteError, MultiWriter, Permission,
};

use super::layout::{self, CANDIDATES, DAMAGED, EPOCH, JOURNAL, LEADER, QUESTION, RECORDS};
use crate::{FORMAT_VERSION, StoreError};

const FORMAT_PREFIX: &str = "heddle-state ";

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error {
            Error::NoAuth | Error::AuthFailed | Error::InvalidAcl => Self::Denied(error),
            _ => Self::ZooKeeper(error),
        }
    }
}

impl From<MultiWriteError> for StoreError {
    fn from(error: MultiWriteError) -> Self {
        match error {
            // The first operation is always the check of who leads.
            MultiWriteError::OperationFailed { index: 0, source: Error::BadVersion } => Self::Deposed,
            _ => Error::from(error).into(),
        }
    }
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    acls: Arc<[Acl]>,
}

impl Session {
    /// Makes the cluster's znodes if they are not there.
    pub async fn open(settings: &ZooKeeperSettings) -> Result<Self, StoreError> {
        // A server that has gone silent must be given up, perhaps twice, well within the lease.
        let connector =
            Client::connector().with_session_timeout(settings.timeout).with_connection_timeout(settings.timeout / 4);
        let connector =
            settings.digests.iter().fold(connector, |connector, login| connector.with_auth("digest", &login.0));
        let acls = settings
            .acl
            .iter()
            .map(|entry| Acl::new(permission(&entry.permissions), AuthId::new(&entry.scheme, &entry.id)));
        let mut session = Self { client: connector.connect(&settings.servers).await?, acls: acls.collect() };
        if session.client.check_stat(&settings.root).await?.is_none() {
            session.lay_out(&settings.root).await?;
        }
        let root = session.client.path().trim_end_matches('/').to_owned() + &settings.root;
        session.client = session.client.chroot(root).map_err(|_| Error::BadArguments(&"the path is not valid"))?;
        session.check_format().await?;
        Ok(session)
    }

    async fn lay_out(&self, root: &str) -> Result<(), StoreError> {
        let options = self.creating(CreateMode::Persistent);
        if let Some((parent, _)) = root.rsplit_once('/').filter(|(parent, _)| !parent.is_empty())
            && self.client.check_stat(parent).await?.is_none()
        {
            // Other clusters, with logins of their own, must be able to put their znodes beside this one.
            let shared = [Acl::new(Permission::READ | Permission::CREATE, AuthId::anyone())];
            let acls: Vec<_> = self.acls.iter().cloned().chain(shared).collect();
            self.client.mkdir(parent, &CreateMode::Persistent.with_acls(Acls::new(&acls))).await?;
        }
        let mut writer = self.client.new_multi_writer();
        writer.add_create(root, format!("{FORMAT_PREFIX}{FORMAT_VERSION}").as_bytes(), &options)?;
        let fixed = [LEADER, EPOCH, QUESTION, CANDIDATES, JOURNAL, DAMAGED, RECORDS].map(str::to_owned);
        for path in fixed.into_iter().chain(layout::buckets()) {
            writer.add_create(&format!("{root}{path}"), &[], &options)?;
        }
        match writer.commit().await.map_err(Error::from) {
            Ok(_) | Err(Error::NodeExists) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn check_format(&self) -> Result<(), StoreError> {
        let (bytes, _) = self.client.get_data("/").await?;
        let place = self.client.path();
        match String::from_utf8_lossy(&bytes).strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
            Some(..=FORMAT_VERSION) => Ok(()),
            Some(found) => Err(StoreError::NewerFormat { place: format!("the znode {place}"), found }),
            None => Err(StoreError::Foreign(place.to_owned())),
        }
    }

    pub fn creating(&self, mode: CreateMode) -> CreateOptions<'_> {
        mode.with_acls(Acls::new(&self.acls))
    }

    /// At least what one operation adds to a transaction, besides its path and data.
    pub fn overhead_bytes(&self) -> usize {
        self.client.path().len() + 256 * (1 + self.acls.len())
    }

    /// A transaction that fails unless the lease is still in `epoch`.
    pub fn fenced(&self, epoch: i32) -> Result<MultiWriter<'_>, Error> {
        let mut writer = self.client.new_multi_writer();
        writer.add_check_version(EPOCH, epoch)?;
        Ok(writer)
    }
}

fn permission(letters: &str) -> Permission {
    let all = [
        ('r', Permission::READ),
        ('w', Permission::WRITE),
        ('c', Permission::CREATE),
        ('d', Permission::DELETE),
        ('a', Permission::ADMIN),
    ];
    all.into_iter().filter(|(letter, _)| letters.contains(*letter)).fold(Permission::NONE, |sum, (_, one)| sum | one)
}
