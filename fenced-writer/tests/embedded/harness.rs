//! What the stories share.

use std::time::Duration;

use fenced_writer::embedded::sim::{Crash, FakeIndex, SimDisk};
use fenced_writer::embedded::{Builder, Error};
use fenced_writer::store::{
    Bytes, Catalog, Commit, Expiry, Loaded, Micros, Put, Record, Row, Store, StoreError,
    StoredEntry,
};
use fenced_writer::{CommitId, EmbeddedStore, Fence, InputId, Key};

/// A simulated machine.
#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) disk: SimDisk,
    pub(crate) index: FakeIndex,
    pub(crate) settings: Builder,
}

impl Machine {
    /// With so little memory that a few writes make a generation.
    pub(crate) fn new(seed: u64) -> Self {
        let settings = EmbeddedStore::builder().memory_bytes(16 << 10);
        Self { disk: SimDisk::new(seed), index: FakeIndex::new(seed), settings }
    }

    pub(crate) fn with(self, change: impl FnOnce(Builder) -> Builder) -> Self {
        Self { settings: change(self.settings.clone()), ..self }
    }

    /// Lets the log, the index and the callers overtake each other.
    pub(crate) fn slow(self) -> Self {
        self.disk.set_latency(Duration::from_millis(4));
        self.index.set_latency(Duration::from_millis(4));
        self
    }

    pub(crate) async fn try_open(&self) -> Result<EmbeddedStore, Error> {
        self.settings.clone().open_simulated(&self.disk, &self.index).await
    }

    pub(crate) async fn open(&self) -> EmbeddedStore {
        self.try_open().await.unwrap()
    }

    pub(crate) fn crash(&self, crash: Crash) {
        self.disk.crash(crash);
        self.index.crash(crash);
    }
}

/// Runs `story` on a virtual clock, where a hang is a failure.
pub(crate) fn simulate<T>(story: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let bounded = async { tokio::time::timeout(Duration::from_secs(86_400), story).await };
    runtime.block_on(bounded).expect("the story hung")
}

/// Whether `call` is still waiting once everything else has had its chance.
pub(crate) async fn waits(call: impl Future) -> bool {
    tokio::time::timeout(Duration::from_secs(60), call).await.is_err()
}

/// The commit that adds `ids` after `record`. Its time is its first position.
pub(crate) fn commit_after<T: Into<InputId>>(
    key: &Key,
    record: &Record,
    ids: impl IntoIterator<Item = T>,
    payload_bytes: usize,
) -> Commit {
    let expected = record.extent.fence;
    let (commit, time) = (CommitId(expected.length ^ 0xfeed << 48), Micros(expected.length));
    let entry = |(position, id): (u64, T)| {
        let payload = vec![position as u8; payload_bytes].into();
        StoredEntry { position, commit, time, id: id.into(), payload }
    };
    let entries: Vec<_> = (expected.length..).zip(ids).map(entry).collect();
    let fence = Fence { length: expected.length + entries.len() as u64, commit };
    let mut record = Record { time, state: format!("{key} {}", fence.length).into(), ..*record };
    record.extent.fence = fence;
    Commit { key: key.clone(), expected, record, entries }
}

pub(crate) fn deletion_after(key: &Key, record: &Record) -> Commit {
    let mut commit = commit_after(key, record, ["unused"], 0);
    let extent = &mut commit.record.extent;
    (extent.origin, extent.floor) = (extent.fence.length, extent.fence);
    (commit.record.state, commit.entries) = (Bytes::new(), Vec::new());
    commit
}

pub(crate) async fn record(store: &impl Store, key: &Key) -> Record {
    store.load(key, &[]).await.unwrap().record
}

/// Adds `count` entries, each with its position as its id.
pub(crate) async fn append(
    store: &impl Store,
    key: impl Into<Key>,
    count: u64,
    payload_bytes: usize,
) -> Result<(), StoreError> {
    let key = key.into();
    let record = store.load(&key, &[]).await?.record;
    let from = record.extent.fence.length;
    store.commit(commit_after(&key, &record, from..from + count, payload_bytes)).await
}

pub(crate) async fn whole_log(store: &impl Store, key: &Key) -> Loaded {
    let mut log = store.read(key, 0, usize::MAX).await.unwrap();
    while let Some(last) = log.entries.last()
        && last.position + 1 < log.record.extent.fence.length
    {
        let page = store.read(key, last.position + 1, usize::MAX).await.unwrap();
        log.entries.extend(page.entries);
    }
    log
}

pub(crate) fn keep_last(keep_last: u64) -> Expiry {
    Expiry { too_old: Micros(0), keep_last, protected: Micros(i64::MAX as u64) }
}

pub(crate) async fn prune_all(store: &impl Catalog, expiry: Expiry) {
    let keys = store.keys(None, usize::MAX).await.unwrap();
    while store.prune(keys.clone(), expiry).await.unwrap().more {}
}

pub(crate) fn new_row(index: u64, value_bytes: usize) -> Put {
    let fence = Fence { length: index + 1, commit: CommitId(1) };
    Put { expected: None, row: Row { index, fence, value: vec![7; value_bytes].into() } }
}

/// The store's own error, within a call's that surely had no effect.
#[track_caller]
pub(crate) fn permanent_cause(error: &StoreError) -> &Error {
    let StoreError::Permanent(cause) = error else { panic!("not permanent: {error}") };
    cause.downcast_ref().expect("the embedded store's error")
}
