//! One server for the tests that do not harm it, and ways to write to a store.

use std::sync::LazyLock;
use std::time::Duration;

use fenced_writer::postgres::Builder;
use fenced_writer::postgres::deadpool_postgres::{Manager, Pool};
use fenced_writer::postgres::tokio_postgres::NoTls;
use fenced_writer::store::{Commit, Micros, Put, Record, Row, Store, StoredEntry};
use fenced_writer::{CommitId, Extent, Fence, InputId, Key, PostgresStore};
use futures::future::join_all;
use testkit::postgres::Cluster;
use tokio::time::{Instant, sleep};

/// Its defaults are the least helpful ones, which the store must not depend on.
pub(crate) static SERVER: LazyLock<Cluster> = LazyLock::new(|| {
    Cluster::start(&[
        "default_transaction_isolation = serializable",
        "synchronous_commit = off",
        "max_connections = 400",
        "fsync = off",
        "autovacuum = off",
    ])
});

/// Settings under which no timeout strikes by accident on a busy machine.
pub(crate) fn patient(schema: &str) -> Builder {
    PostgresStore::builder().schema(schema).timeout(Duration::from_secs(120))
}

/// A new store on the common server.
pub(crate) async fn store(schema: &str) -> PostgresStore {
    patient(schema).connect(SERVER.url()).await.unwrap()
}

/// A pool such as a user would bring.
pub(crate) fn pool(url: &str, size: usize) -> Pool {
    Pool::builder(Manager::new(url.parse().unwrap(), NoTls)).max_size(size).build().unwrap()
}

/// A commit of entries with these ids. Its time is its first position.
pub(crate) fn commit(
    key: impl Into<Key>,
    expected: Fence,
    ids: impl IntoIterator<Item: Into<InputId>>,
) -> Commit {
    let (commit, time) = (CommitId(fastrand::u64(..)), Micros(expected.length));
    let entries: Vec<_> = (expected.length..)
        .zip(ids)
        .map(|(position, id)| StoredEntry {
            position,
            commit,
            time,
            id: id.into(),
            payload: "an input".into(),
        })
        .collect();
    let fence = Fence { length: expected.length + entries.len() as u64, commit };
    let extent = Extent { fence, ..Extent::default() };
    let record = Record { extent, time, version: 0, state: "a state".into() };
    Commit { key: key.into(), expected, record, entries }
}

pub(crate) fn deletion(key: impl Into<Key>, expected: Fence) -> Commit {
    let fence = Fence { length: expected.length + 1, commit: CommitId(fastrand::u64(..)) };
    let extent = Extent { origin: fence.length, floor: fence, fence };
    let record = Record { extent, time: Micros(expected.length), ..Record::default() };
    Commit { key: key.into(), expected, record, entries: Vec::new() }
}

/// Commits, and returns the new fence.
pub(crate) async fn land(store: &PostgresStore, commit: Commit) -> Fence {
    let fence = commit.record.extent.fence;
    store.commit(commit).await.unwrap();
    fence
}

/// Gives the keys from 0 up one entry each, with the id `first`.
pub(crate) async fn create(store: &PostgresStore, keys: u64) -> Vec<Fence> {
    join_all((0..keys).map(|key| land(store, commit(key, Fence::START, ["first"])))).await
}

/// Begins a turn, which takes a load.
pub(crate) async fn turn(store: &PostgresStore, key: impl Into<Key>) -> PostgresStore {
    let key = key.into();
    let turn = store.exclusive(&key).await.unwrap();
    turn.load(&key, &[]).await.unwrap();
    turn
}

pub(crate) async fn fence(store: &PostgresStore, key: impl Into<Key>) -> Fence {
    store.load(&key.into(), &[]).await.unwrap().record.extent.fence
}

/// Puts that create the rows at these indexes.
pub(crate) fn new_rows(indexes: impl IntoIterator<Item = u64>) -> Vec<Put> {
    let row = |index| Row { index, fence: Fence::START, value: "a value".into() };
    indexes.into_iter().map(|index| Put { expected: None, row: row(index) }).collect()
}

/// Waits for something that a server does in its own time.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + testkit::seeds::timeout();
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(25)).await;
    }
}
