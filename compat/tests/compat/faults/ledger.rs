//! What clients were told and what containers saw, and the invariants that these must meet.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use heddle_compat::Cluster;
use heddle_model::{ApplicationId, ContainerId};
use serde_json::Value;

/// A grant was decided at some moment between these two.
pub struct Grant {
    pub id: ContainerId,
    pub asked_at: Instant,
    pub received_at: Instant,
}

#[derive(Default)]
pub struct Entries {
    /// Acknowledged submissions, each with whether its success was acknowledged too.
    pub submissions: BTreeMap<ApplicationId, bool>,
    pub grants: Vec<Grant>,
    /// Answers that no fault excuses.
    pub failures: Vec<String>,
}

pub struct Ledger {
    /// Containers write to files here.
    folder: PathBuf,
    entries: Mutex<Entries>,
}

impl Ledger {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        cluster.scratch.write("ledger/instance.sh", include_str!("instance.sh"))?;
        cluster.scratch.write("ledger/overlaps", "")?;
        Ok(Self { folder: cluster.folder().join("ledger"), entries: Mutex::default() })
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn instance_command(&self) -> String {
        format!("sh {0}/instance.sh {0} ${{COMPONENT_INSTANCE_NAME}}", self.folder.display())
    }

    pub fn task_command(&self) -> String {
        format!("echo $CONTAINER_ID >>{}/launches; sleep 2", self.folder.display())
    }

    pub fn has_grant_since(&self, moment: Instant) -> bool {
        self.entries().grants.iter().any(|grant| grant.asked_at > moment)
    }

    pub fn check_jobs(&self) -> Result<()> {
        let failures = &self.entries().failures;
        ensure!(failures.is_empty(), "jobs failed: {failures:#?}");
        Ok(())
    }

    /// `listing` has the cluster's applications, and `logs` what the managers logged. Returns a summary.
    pub fn check(&self, listing: &Value, logs: &str) -> Result<String> {
        let entries = self.entries();
        check_submissions(&entries.submissions, listing)?;
        let leaders = check_grants(&entries.grants)?;
        let launches = fs::read_to_string(self.folder.join("launches"))?;
        let mut launched = BTreeSet::new();
        if let Some(twice) = launches.lines().find(|id| !launched.insert(*id)) {
            bail!("{twice} was launched twice");
        }
        let overlaps = fs::read_to_string(self.folder.join("overlaps"))?;
        let lost: String = logs.lines().filter(|line| line.contains("a node is lost")).collect();
        for overlap in overlaps.lines() {
            let is_excused = overlap.starts_with("eager") && overlap.split(' ').skip(1).any(|id| lost.contains(id));
            ensure!(is_excused, "an instance ran twice: {overlap}");
        }
        Ok(format!(
            "{} submissions, {} grants by {leaders} leaders, {} launches, {} instances doubled on lost nodes",
            entries.submissions.len(),
            entries.grants.len(),
            launched.len(),
            overlaps.lines().count()
        ))
    }
}

fn check_submissions(submissions: &BTreeMap<ApplicationId, bool>, listing: &Value) -> Result<()> {
    let listed = listing["apps"]["app"].as_array().into_iter().flatten();
    let listed: BTreeMap<_, _> = listed.filter_map(|record| Some((record["id"].as_str()?, record))).collect();
    for (id, has_succeeded) in submissions {
        let record = listed.get(&*id.to_string()).with_context(|| format!("{id} was acknowledged, and is lost"))?;
        ensure!(!has_succeeded || record["finalStatus"] == "SUCCEEDED", "the end of {id} is lost: {record}");
    }
    Ok(())
}

/// Each leader has an epoch of its own. Returns how many granted.
fn check_grants(grants: &[Grant]) -> Result<usize> {
    let (mut ids, mut by_epoch) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for grant in grants {
        ensure!(ids.insert(grant.id), "{} was granted twice", grant.id);
        by_epoch.entry(grant.id.epoch()).or_default().push(grant);
    }
    let mut last_before: Option<&Grant> = None;
    for grants in by_epoch.values() {
        if let Some(old) = last_before
            && let Some(new) = grants.iter().find(|new| new.received_at < old.asked_at)
        {
            bail!("two managers granted at once: {} was asked for after {} was granted", old.id, new.id);
        }
        last_before = grants.iter().copied().chain(last_before).max_by_key(|grant| grant.asked_at);
    }
    Ok(by_epoch.len())
}
