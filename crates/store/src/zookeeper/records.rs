//! Records as znodes. A commit that fits is one transaction. A larger one is first written whole to the journal, so that
//! the next leader can finish it.

use std::collections::{BTreeMap, HashMap};

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use heddle_model::settings::ZooKeeperSettings;
use tokio::runtime::Handle;
use zookeeper_client::{Client, CreateMode, Error};

use super::Lease;
use super::layout::{self, DAMAGED, JOURNAL, piece_name, piece_path};
use super::session::Session;
use crate::{Change, Records, Store, StoreError};

/// The most in a transaction or a znode: half of what ZooKeeper takes by default. So a record of several pieces always
/// goes through the journal.
const MOST_BYTES: usize = 512 * 1024;
/// Exists only while the journal is complete.
const SEAL: &str = "/journal/sealed";
const MOST_SNAPSHOT_TRIES: usize = 20;
/// A session's requests are answered in order, so the lease would run out if its renewal waited behind all of a large load.
const READS_AT_ONCE: usize = 512;

/// By key and index.
type Pieces = BTreeMap<String, BTreeMap<usize, Vec<u8>>>;

enum Operation<'a> {
    Create(String, &'a [u8], CreateMode),
    Set(String, &'a [u8]),
    Delete(String),
}

/// A leader's store, which must be loaded before it is changed. Any failure ends the lease, since a write whose answer
/// is lost may have been made.
pub struct ZooKeeperStore {
    session: Session,
    epoch: i32,
    lease: Lease,
    runtime: Handle,
    /// The indexes of each record's pieces.
    stored: HashMap<String, Vec<usize>>,
}

impl Store for ZooKeeperStore {
    fn load(&mut self) -> Result<Records, StoreError> {
        self.run(async |store| {
            let client = &store.session.client;
            let journal = read_all(client, list_paths(client, JOURNAL).await?).await?;
            let mut pieces = store.read_and_index().await?;
            if journal.contains_key(SEAL) {
                let bytes: Vec<_> = journal.values().flatten().copied().collect();
                let changes =
                    layout::decode_journal(&bytes).ok_or_else(|| StoreError::Damaged(store.place(JOURNAL)))?;
                let operations = store.plan(&changes);
                store.write(&operations).await?;
                pieces = store.read_and_index().await?;
            }
            store.clear_journal(journal.into_keys().collect()).await?;
            Ok(joined(pieces))
        })
    }

    fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        self.run(async |store| {
            let operations = store.plan(changes);
            if store.batches(&operations).len() <= 1 && operations.iter().all(|one| store.size(one) <= MOST_BYTES) {
                return store.write(&operations).await;
            }
            let bytes = layout::encode_journal(changes);
            let numbered =
                bytes.chunks(MOST_BYTES).zip(0..).map(|(part, index)| (format!("{JOURNAL}/{index:08}"), part));
            let journal: Vec<_> = numbered.chain([(SEAL.to_owned(), &[][..])]).collect();
            let creations =
                journal.iter().map(|(path, part)| Operation::Create(path.clone(), part, CreateMode::Persistent));
            store.write(&creations.collect::<Vec<_>>()).await?;
            store.write(&operations).await?;
            store.clear_journal(journal.into_iter().map(|(path, _)| path).collect()).await
        })
    }

    fn set_aside(&mut self, key: &str, _: &str) -> Result<String, StoreError> {
        self.run(async |store| {
            for index in store.stored.get(key).cloned().unwrap_or_default() {
                let (bytes, _) = store.session.client.get_data(&piece_path(key, index)).await?;
                let copy = format!("{DAMAGED}/{}-", piece_name(key, index));
                store.write(&[Operation::Create(copy, &bytes, CreateMode::PersistentSequential)]).await?;
            }
            Ok(())
        })?;
        self.commit(&[(key.to_owned(), None)])?;
        Ok(self.place(DAMAGED))
    }
}

impl ZooKeeperStore {
    pub(super) fn new(session: Session, epoch: i32, lease: Lease) -> Self {
        Self { session, epoch, lease, runtime: Handle::current(), stored: HashMap::new() }
    }

    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let (runtime, lease) = (self.runtime.clone(), self.lease.clone());
        let outcome = runtime.block_on(lease.token().run_until_cancelled(work(self)));
        outcome.unwrap_or(Err(StoreError::Deposed)).inspect_err(|_| lease.end())
    }

    fn place(&self, path: &str) -> String {
        format!("the znode {}{path}", self.session.client.path())
    }

    async fn read_and_index(&mut self) -> Result<Pieces, StoreError> {
        let pieces = read_pieces(&self.session.client).await?;
        self.stored = pieces.iter().map(|(key, pieces)| (key.clone(), pieces.keys().copied().collect())).collect();
        Ok(pieces)
    }

    /// What the changes take. From here on they count as stored.
    fn plan<'a>(&mut self, changes: &'a [Change]) -> Vec<Operation<'a>> {
        let mut operations = Vec::new();
        for (key, value) in changes {
            let before = self.stored.remove(key).unwrap_or_default();
            let pieces: Vec<&[u8]> = match value.as_deref() {
                Some([]) => vec![&[]],
                value => value.unwrap_or_default().chunks(MOST_BYTES).collect(),
            };
            operations.extend(pieces.iter().enumerate().map(|(index, piece)| {
                let path = piece_path(key, index);
                if before.contains(&index) {
                    Operation::Set(path, piece)
                } else {
                    Operation::Create(path, piece, CreateMode::Persistent)
                }
            }));
            let surplus = before.into_iter().filter(|index| *index >= pieces.len());
            operations.extend(surplus.map(|index| Operation::Delete(piece_path(key, index))));
            if !pieces.is_empty() {
                self.stored.insert(key.clone(), (0..pieces.len()).collect());
            }
        }
        operations
    }

    fn size(&self, operation: &Operation) -> usize {
        self.session.overhead_bytes()
            + match operation {
                Operation::Create(path, bytes, _) | Operation::Set(path, bytes) => path.len() + bytes.len(),
                Operation::Delete(path) => path.len(),
            }
    }

    fn batches<'a>(&self, operations: &'a [Operation<'a>]) -> Vec<&'a [Operation<'a>]> {
        let mut filled = operations.first().map_or(0, |first| self.size(first));
        let fits = |_: &Operation, next: &Operation| {
            let fits = filled + self.size(next) <= MOST_BYTES;
            filled = self.size(next) + if fits { filled } else { 0 };
            fits
        };
        operations.chunk_by(fits).collect()
    }

    /// In order, and in as many transactions as it takes.
    async fn write(&self, operations: &[Operation<'_>]) -> Result<(), StoreError> {
        for batch in self.batches(operations) {
            let mut writer = self.session.fenced(self.epoch)?;
            for operation in batch {
                match operation {
                    Operation::Create(path, bytes, mode) => {
                        writer.add_create(path, bytes, &self.session.creating(*mode))
                    }
                    Operation::Set(path, bytes) => writer.add_set_data(path, bytes, None),
                    Operation::Delete(path) => writer.add_delete(path, None),
                }?;
            }
            writer.commit().await?;
        }
        Ok(())
    }

    /// `paths` are in order, so the seal goes first.
    async fn clear_journal(&self, paths: Vec<String>) -> Result<(), StoreError> {
        self.write(&paths.into_iter().rev().map(Operation::Delete).collect::<Vec<_>>()).await
    }
}

/// Every record, each of them whole. While a leader works they may be from moments a little apart.
pub async fn snapshot(settings: &ZooKeeperSettings) -> Result<Records, StoreError> {
    let client = Session::open(settings).await?.client;
    for _ in 0..MOST_SNAPSHOT_TRIES {
        client.sync("/").await?;
        let before = client.get_children(JOURNAL).await?;
        let pieces = read_pieces(&client).await?;
        if before.0.is_empty() && client.get_children(JOURNAL).await? == before {
            return Ok(joined(pieces));
        }
        tokio::time::sleep(settings.timeout / 20).await;
    }
    Err(StoreError::Busy)
}

async fn list_paths(client: &Client, parent: &str) -> Result<Vec<String>, Error> {
    Ok(client.list_children(parent).await?.into_iter().map(|name| format!("{parent}/{name}")).collect())
}

/// The contents of those that still exist, by path.
async fn read_all(client: &Client, paths: Vec<String>) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let read = async |path: String| (client.get_data(&path).await, path);
    let mut reads = futures_util::stream::iter(paths).map(read).buffered(READS_AT_ONCE);
    let mut contents = BTreeMap::new();
    while let Some((outcome, path)) = reads.next().await {
        match outcome {
            Ok((bytes, _)) => drop(contents.insert(path, bytes)),
            Err(Error::NoNode) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(contents)
}

async fn read_pieces(client: &Client) -> Result<Pieces, Error> {
    let buckets: Vec<_> = layout::buckets().collect();
    let paths = try_join_all(buckets.iter().map(|bucket| list_paths(client, bucket))).await?;
    let mut pieces = Pieces::new();
    for (path, bytes) in read_all(client, paths.into_iter().flatten().collect()).await? {
        match layout::read_piece_path(&path) {
            Some((key, index)) => drop(pieces.entry(key).or_default().insert(index, bytes)),
            None => tracing::warn!(path, "a znode among the records is not one of them, and is left alone"),
        }
    }
    Ok(pieces)
}

fn joined(pieces: Pieces) -> Records {
    pieces.into_iter().map(|(key, pieces)| (key, pieces.into_values().collect::<Vec<_>>().concat())).collect()
}
