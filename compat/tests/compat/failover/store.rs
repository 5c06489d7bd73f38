//! The ZooKeeper store by itself, and backups of both stores.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Scratch, ZooKeeper};
use heddle_model::settings::{ZooKeeperAclEntry, ZooKeeperSettings};
use heddle_model::{ApplicationId, ApplicationState, Ask, Master, Resource, Secret};
use heddle_store::zookeeper::{Election, Leader, Leadership, snapshot};
use heddle_store::{Change, Store, StoreError};
use tokio::task::block_in_place;
use zookeeper_client::{Acls, CreateMode, Error};

use super::*;

fn settings(servers: &str, root: &str) -> ZooKeeperSettings {
    ZooKeeperSettings {
        servers: servers.to_owned(),
        root: root.to_owned(),
        timeout: Duration::from_secs(120),
        acl: vec![ZooKeeperAclEntry { scheme: "auth".to_owned(), id: String::new(), permissions: "rwcda".to_owned() }],
        digests: vec![Secret(ZOOKEEPER_LOGIN.into())],
    }
}

fn election(settings: ZooKeeperSettings) -> Election {
    Election::new(settings, Leader { id: "one".to_owned(), url: String::new() })
}

/// Gives up the lead and takes it again.
async fn again(election: &mut Election, leadership: Leadership) -> Leadership {
    election.resign(leadership, None).await;
    election.win().await
}

#[test]
fn commits_of_any_size_are_whole_fenced_and_private() -> Result<()> {
    let scratch = Scratch::new()?;
    let mut zookeeper = ZooKeeper::prepare(&scratch, vec![None])?;
    zookeeper.restart_stopped()?;
    let servers = zookeeper.address();
    simulated::run(async {
        records_come_back_as_committed(settings(&servers, "/heddle/sizes")).await?;
        a_commit_that_is_cut_short_is_finished_or_dropped(&servers).await?;
        what_is_not_this_managers_is_refused(&servers).await
    })
}

async fn records_come_back_as_committed(settings: ZooKeeperSettings) -> Result<()> {
    let (mut election, mut random) = (election(settings.clone()), fastrand::Rng::with_seed(8));
    let (mut leadership, mut expected) = (election.win().await, BTreeMap::new());
    for round in 0..8 {
        let mut store = leadership.store();
        assert!(block_in_place(|| store.load())? == Vec::from_iter(expected.clone()), "round {round}");
        let (count, sizes) = if round == 3 { (3000, &[0, 200][..]) } else { (4, &[0, 9, 512 << 10, 1_200_000][..]) };
        for _ in 0..2 {
            let mut change = || {
                let value = random.choice(sizes).map(|size| vec![random.u8(..); *size]).filter(|_| random.u8(..4) > 0);
                (format!("kind/{}", random.u32(..count)), value)
            };
            let changes: Vec<Change> = (0..count).map(|_| change()).collect();
            block_in_place(|| store.commit(&changes))?;
            for (key, value) in changes {
                expected.remove(&key);
                expected.extend(value.map(|value| (key, value)));
            }
        }
        leadership = again(&mut election, leadership).await;
        assert!(matches!(
            block_in_place(|| store.commit(&[("late".to_owned(), Some(vec![]))])),
            Err(StoreError::Deposed)
        ));
    }
    assert!(snapshot(&settings).await? == Vec::from_iter(expected));
    Ok(())
}

/// A znode that the store does not expect makes the commit fail there: in its journal, or when half of it is applied.
async fn a_commit_that_is_cut_short_is_finished_or_dropped(servers: &str) -> Result<()> {
    let mut election = election(settings(servers, "/heddle/cut"));
    let mut leadership = election.win().await;
    let zookeeper = inspector(&format!("{servers}/heddle/cut")).await?;
    let changes: Vec<Change> = ["first", "last"].map(|key| (key.to_owned(), Some(vec![1; 600_000]))).into();
    let of_last =
        zookeeper.list_children("/records").await?.into_iter().map(|bucket| format!("/records/{bucket}/last.1"));
    for (obstacles, stored) in [(vec!["/journal/00000002".to_owned()], 0), (of_last.collect(), 2)] {
        let mut store = leadership.store();
        block_in_place(|| store.load())?;
        for path in &obstacles {
            zookeeper.create(path, &[], &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
        }
        assert!(block_in_place(|| store.commit(&changes)).is_err() && !leadership.lease.is_held());
        for path in &obstacles {
            zookeeper.delete(path, None).await?;
        }
        leadership = again(&mut election, leadership).await;
        let records = block_in_place(|| leadership.store().load())?;
        assert_eq!(records.iter().map(|(_, value)| value.len()).collect::<Vec<_>>(), vec![600_000; stored]);
        assert_eq!(zookeeper.list_children("/journal").await?, [""; 0]);
    }
    Ok(())
}

async fn what_is_not_this_managers_is_refused(servers: &str) -> Result<()> {
    let stranger = Client::connector().with_session_timeout(Duration::from_secs(120)).connect(servers).await?;
    assert_eq!(stranger.list_children("/heddle/sizes/records").await, Err(Error::NoAuth));
    let other_login = vec![Secret("other:login".into())];
    let locked_out = ZooKeeperSettings { digests: other_login.clone(), ..settings(servers, "/heddle/sizes") };
    assert!(matches!(election(locked_out).join().await, Err(StoreError::Denied(_))));
    election(ZooKeeperSettings { digests: other_login, ..settings(servers, "/heddle/beside") }).join().await?;

    stranger.mkdir("/rmstore/ZKRMStateRoot", &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    assert!(matches!(election(settings(servers, "/rmstore/ZKRMStateRoot")).join().await, Err(StoreError::Foreign(_))));
    assert_eq!(stranger.count_descendants_number("/rmstore").await?, 1);

    inspector(servers).await?.set_data("/heddle/cut", b"heddle-state 99", None).await?;
    let newer = election(settings(servers, "/heddle/cut")).join().await;
    assert!(matches!(newer, Err(StoreError::NewerFormat { found: 99, .. })));
    Ok(())
}

/// Checks that the application is live, and returns the epoch of a container that it is granted.
fn epoch_of_a_grant(cluster: &Cluster, id: ApplicationId) -> Result<u32> {
    simulated::run(async {
        let simulation = Simulation::new(cluster);
        let mut master = simulation.master(simulation.client("ada").await?.master_token(id).await?).await?;
        master.register().await?;
        simulation.client("ada").await?.wait_for_state(id, ApplicationState::Running).await?;
        master.ask([Ask::anywhere(1, Resource::new(128, 1), 1)]).await?;
        master.allocate_until("a grant", |master| !master.held.is_empty()).await?;
        Ok(master.held.keys().map(|id| id.epoch()).max().unwrap_or_default())
    })
}

#[test]
fn a_backup_of_either_store_is_restored_to_the_other() -> Result<()> {
    let plan = |plan: Plan| plan.yarn("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", 0);
    let (lone, mut pair) = (Plan::new(Product::Heddle).start()?, plan(steady_pair()).prepare()?);
    let id =
        simulated::run(async { Simulation::new(&lone).client("ada").await?.submit(Master::Unmanaged, |_| {}).await })?;
    let [first, second] = ["first", "second"].map(|name| lone.folder().join(name).display().to_string());
    heddle(&lone, &format!("backup {first} --state manager/state"))?.success()?;
    assert!(heddle(&lone, &format!("backup {first} --state manager/state"))?.says("already holds state"));
    assert!(heddle(&lone, &format!("restore {first} --state manager/state"))?.says("another manager is using"));

    pair.zookeeper.iter_mut().try_for_each(ZooKeeper::restart_stopped)?;
    heddle(&pair, &format!("restore {first}"))?.success()?;
    assert!(heddle(&pair, &format!("restore {first}"))?.says("already holds state"));
    pair.restart_stopped()?;
    assert!(epoch_of_a_grant(&pair, id)? > 1000);
    heddle(&pair, &format!("backup {second}"))?.success()?;
    drop(pair);

    let mut again = plan(Plan::new(Product::Heddle)).prepare()?;
    assert!(heddle(&again, "restore missing --state manager/state")?.says("No such file"));
    heddle(&again, &format!("restore {second} --state manager/state"))?.success()?;
    again.restart_stopped()?;
    assert!(epoch_of_a_grant(&again, id)? > 1000);
    Ok(())
}
