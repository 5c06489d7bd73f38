//! Names and groups of the machine's accounts. Lookups may go to a directory server, so they run on blocking
//! threads and are remembered for a while.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use nix::unistd::{Uid, User};
use parking_lot::Mutex;

/// The default of Hadoop's `hadoop.security.groups.cache.secs`.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);
/// Callers choose their names, so the number remembered needs a bound.
const MOST_REMEMBERED: usize = 50_000;

#[derive(Default)]
pub(crate) struct Accounts {
    names: Cache<Uid, String>,
    groups: Cache<String, Vec<String>>,
}

impl Accounts {
    /// The account's name, or its number if it has none, as is common in containers.
    pub(crate) async fn name(&self, account: Uid) -> String {
        let name = self.names.get(account, |account| Ok(User::from_uid(*account)?.map(|user| user.name))).await;
        name.unwrap_or_else(|| account.to_string())
    }

    /// The user's groups, the primary one first; none for a name that is no account.
    pub(crate) async fn groups(&self, user: &str) -> Vec<String> {
        self.groups.get(user.to_owned(), |user| groups_of(user)).await.unwrap_or_default()
    }

    pub(crate) fn forget(&self) {
        self.names.0.lock().clear();
        self.groups.0.lock().clear();
    }
}

type Entries<Key, Value> = HashMap<Key, (Instant, Option<Value>)>;

struct Cache<Key, Value>(Mutex<Entries<Key, Value>>);

impl<Key, Value> Default for Cache<Key, Value> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<Key: Clone + Eq + Hash + Send + 'static, Value: Clone + Send + 'static> Cache<Key, Value> {
    /// A failed lookup is not remembered, and yields the last answer if there was one.
    async fn get(&self, key: Key, look_up: fn(&Key) -> std::io::Result<Option<Value>>) -> Option<Value> {
        let known = self.0.lock().get(&key).cloned();
        if let Some((read_at, value)) = &known
            && read_at.elapsed() < REMEMBERED_FOR
        {
            return value.clone();
        }
        let (key, found) = tokio::task::spawn_blocking(move || (key.clone(), look_up(&key))).await.ok()?;
        match found {
            Ok(value) => {
                let mut entries = self.0.lock();
                if entries.len() >= MOST_REMEMBERED {
                    entries.clear();
                }
                entries.insert(key, (Instant::now(), value.clone()));
                value
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the machine's accounts");
                known?.1
            }
        }
    }
}

#[cfg(not(target_vendor = "apple"))]
fn groups_of(user: &str) -> std::io::Result<Option<Vec<String>>> {
    let Some(account) = User::from_name(user)? else { return Ok(None) };
    let mut groups = nix::unistd::getgrouplist(&std::ffi::CString::new(user)?, account.gid)?;
    groups.sort_by_key(|group| *group != account.gid);
    let mut names = Vec::with_capacity(groups.len());
    for group in groups {
        names.extend(nix::unistd::Group::from_gid(group)?.map(|group| group.name));
    }
    Ok(Some(names))
}

#[cfg(target_vendor = "apple")]
fn groups_of(user: &str) -> std::io::Result<Option<Vec<String>>> {
    let output = std::process::Command::new("/usr/bin/id").args(["-Gn", "--", user]).output()?;
    let names = String::from_utf8_lossy(&output.stdout).split_whitespace().map(str::to_owned).collect();
    Ok(output.status.success().then_some(names))
}
