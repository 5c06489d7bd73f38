//! The operating-system account under which a user's containers run, and file work done with its rights.
//!
//! A daemon that switches accounts never touches a path below a user's folder with its own rights, so no link that a
//! container leaves there can make it read, write or delete what the container could not.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use heddle_contain::Account as Identity;
use heddle_model::settings::AccountSettings;
use nix::unistd::{Gid, Group, Uid, User};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

/// Numbers that no distribution hands out, searched for the account that fetches public resources.
const UNASSIGNED_IDS: std::ops::RangeInclusive<u32> = 65520..=65533;

/// Whose rights a piece of work has. The default is the daemon's own account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account(Option<Arc<Identity>>);

impl Account {
    /// The account's numbers, unless it is the daemon's own.
    pub fn identity(&self) -> Option<&Identity> {
        self.0.as_deref()
    }

    /// Runs `work` on this thread with the account's rights. It must not start a thread or a process.
    pub fn act<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let _rights = self.identity().map(rights::Borrowed::from_account).transpose()?;
        work()
    }

    /// [`Account::act`] on a thread that may block.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let account = self.clone();
        crate::disk::blocking(move || account.act(work)).await
    }

    /// Opens a regular file of this account's, from within [`Account::act`]. A container could have put a link, a pipe
    /// or another's file in its place.
    pub fn open(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = options.custom_flags(flags.bits().cast_signed()).open(path)?;
        if !self.owns_file(&file.metadata()?) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is not a regular file of the container's"));
        }
        Ok(file)
    }

    /// Whether `metadata` is that of a regular file which [`Account::open`] would accept.
    pub fn owns_file(&self, metadata: &Metadata) -> bool {
        metadata.is_file() && self.identity().is_none_or(|identity| identity.user_id == metadata.uid())
    }

    /// Becomes the account for good. For a helper process, before it starts any thread.
    pub fn assume(&self) -> io::Result<()> {
        self.identity().map_or(Ok(()), rights::assume)
    }

    fn of(user: &User) -> io::Result<Self> {
        let groups = rights::groups_of(user)?;
        Ok(Self(Some(Arc::new(Identity { user_id: user.uid.as_raw(), group_id: user.gid.as_raw(), groups }))))
    }
}

/// How a node chooses accounts.
#[derive(Clone, Debug)]
pub enum Policy {
    /// Everything runs as the daemon does.
    Own,
    /// Every container runs as one other account, because users' names are unproved.
    Shared(Account),
    /// Each container runs as its submitter.
    Submitter(AccountSettings),
}

impl Policy {
    /// The policy of a daemon that runs as root.
    pub fn for_root(settings: &AccountSettings) -> io::Result<Self> {
        if !settings.limit_users {
            return Ok(Self::Submitter(settings.clone()));
        }
        let user = find_user(&settings.local_user)?;
        if user.uid.is_root() {
            return check_listed(&user, settings).map(|()| Self::Own);
        }
        Account::of(&user).map(Self::Shared)
    }

    /// The account for a submitter's containers.
    pub async fn account_for(&self, submitter: &str) -> io::Result<Account> {
        let (settings, submitter) = match self {
            Self::Own => return Ok(Account::default()),
            Self::Shared(account) => return Ok(account.clone()),
            Self::Submitter(settings) => (settings.clone(), submitter.to_owned()),
        };
        // The answer may come from a directory service.
        crate::disk::blocking(move || {
            let user = find_user(&submitter)?;
            if user.uid.is_root() || user.uid.as_raw() < settings.minimum_user_id {
                check_listed(&user, &settings)?;
            }
            Account::of(&user)
        })
        .await
    }

    /// The owner of the public cache. With accounts it is a number that belongs to nobody, so the kernel lets it read
    /// only what everyone may, and no container can change what it wrote.
    pub fn public_account(&self) -> io::Result<Account> {
        if matches!(self, Self::Own) {
            return Ok(Account::default());
        }
        for id in UNASSIGNED_IDS.rev() {
            if User::from_uid(Uid::from_raw(id))?.is_none() && Group::from_gid(Gid::from_raw(id))?.is_none() {
                return Ok(Account(Some(Arc::new(Identity { user_id: id, group_id: id, groups: Vec::new() }))));
            }
        }
        Err(io::Error::other(format!("every user or group number in {UNASSIGNED_IDS:?} is taken")))
    }

    /// Whether a container on this node might run as `uid`.
    pub fn may_run_as(&self, uid: u32) -> bool {
        match self {
            Self::Own => false,
            Self::Shared(account) => account.identity().is_some_and(|identity| identity.user_id == uid),
            Self::Submitter(settings) => uid != 0 && uid >= settings.minimum_user_id,
        }
    }
}

fn check_listed(user: &User, settings: &AccountSettings) -> io::Result<()> {
    if settings.allowed_system_users.contains(&user.name) {
        return Ok(());
    }
    let (name, uid) = (&user.name, user.uid);
    let key = "heddle.node.allowed-system-users";
    Err(io::Error::other(format!("\"{name}\" is a system account (uid {uid}), and {key} does not list it")))
}

fn find_user(name: &str) -> io::Result<User> {
    User::from_name(name)?.ok_or_else(|| io::Error::other(format!("this machine has no account \"{name}\"")))
}

/// Linux keeps credentials for each thread, which spares a process for every small piece of file work.
#[cfg(target_os = "linux")]
mod rights {
    use std::ffi::CString;
    use std::io;

    use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
    use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

    use super::Identity;

    /// The thread's own credentials, put back on drop.
    pub struct Borrowed(Uid, Gid, Vec<Gid>);

    impl Borrowed {
        pub fn from_account(identity: &Identity) -> io::Result<Self> {
            let own = Self(geteuid(), getegid(), getgroups()?);
            set_thread_groups(&groups(identity))?;
            set_thread_res_gid(None, Gid::from_raw(identity.group_id), None)?;
            set_thread_res_uid(None, Uid::from_raw(identity.user_id), None)?;
            Ok(own)
        }
    }

    impl Drop for Borrowed {
        fn drop(&mut self) {
            let restored = set_thread_res_uid(None, self.0, None)
                .and_then(|()| set_thread_res_gid(None, self.1, None))
                .and_then(|()| set_thread_groups(&self.2));
            // A daemon that could not change its groups in the first place has nothing to put back.
            assert!(restored.is_ok() || (geteuid(), getegid()) == (self.0, self.1), "a thread kept a user's rights");
        }
    }

    pub fn assume(identity: &Identity) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(identity.user_id), Gid::from_raw(identity.group_id));
        set_thread_groups(&groups(identity))?;
        set_thread_res_gid(gid, gid, gid)?;
        Ok(set_thread_res_uid(uid, uid, uid)?)
    }

    pub fn groups_of(user: &super::User) -> io::Result<Vec<u32>> {
        let groups = nix::unistd::getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        Ok(groups.into_iter().map(super::Gid::as_raw).collect())
    }

    fn groups(identity: &Identity) -> Vec<Gid> {
        identity.groups.iter().copied().map(Gid::from_raw).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod rights {
    use std::io;

    use super::Identity;

    pub struct Borrowed;

    impl Borrowed {
        pub fn from_account(identity: &Identity) -> io::Result<Self> {
            assume(identity).map(|()| Self)
        }
    }

    pub fn assume(_: &Identity) -> io::Result<()> {
        Err(unsupported())
    }

    pub fn groups_of(_: &super::User) -> io::Result<Vec<u32>> {
        Err(unsupported())
    }

    fn unsupported() -> io::Error {
        io::Error::other("running containers under other accounts needs Linux; start the node as an ordinary user")
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn system_accounts_are_refused_unless_listed() {
        let mut settings = AccountSettings { limit_users: false, ..AccountSettings::default() };
        let refusal = Policy::for_root(&settings).unwrap().account_for("root").await.unwrap_err();
        assert!(refusal.to_string().contains("heddle.node.allowed-system-users"), "{refusal}");
        assert!(
            Policy::for_root(&AccountSettings { local_user: "root".into(), ..AccountSettings::default() }).is_err()
        );

        settings.allowed_system_users.push("root".into());
        let listed = Policy::for_root(&settings).unwrap();
        assert_eq!(listed.account_for("root").await.unwrap().identity().unwrap().user_id, 0);
        assert!(listed.account_for("missing").await.unwrap_err().to_string().contains("no account \"missing\""));
    }

    #[tokio::test]
    async fn borrowed_rights_never_reach_a_private_file_and_are_given_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let nobody = Policy::for_root(&AccountSettings::default()).unwrap().account_for("anyone").await.unwrap();
        // Root is refused at the file, and any other account at the switch.
        let error = nobody.act(|| std::fs::read(file.path())).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
        assert!(std::fs::read(file.path()).is_ok());
    }
}
