//! Backups of a store that is being written.

use std::assert_matches;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use fenced_writer::embedded::Error;
use fenced_writer::store::Catalog;
use fenced_writer::{EmbeddedStore, Key, MemoryStore};

use crate::harness::*;
use crate::opening::assert_damaged;
use crate::operations::{Operation, contents};

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_holds_one_moment_of_all_shards() {
    const KEYS: u64 = 10;
    let (source, target) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let settings = EmbeddedStore::builder().shards(2).memory_bytes(128 << 10);
    let store = settings.open(&source).await.unwrap();
    let (written, writer) = (Arc::new(AtomicU64::new(0)), store.clone());
    let count = written.clone();
    let writing = tokio::spawn(async move {
        for n in 0..u64::MAX {
            append(&writer, n % KEYS, 1, 500).await.unwrap();
            count.store(n + 1, Ordering::SeqCst);
            if n % 25 == 0 {
                prune_all(&writer, keep_last(8)).await;
            }
        }
    });
    while written.load(Ordering::SeqCst) < 150 {
        assert!(!writing.is_finished());
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    let before = written.load(Ordering::SeqCst);
    store.backup(&target).await.unwrap();
    writing.abort();
    assert!(writing.await.unwrap_err().is_cancelled());
    store.close().await.unwrap();

    let copy = EmbeddedStore::open(&target).await.unwrap();
    let mut lengths = Vec::new();
    for key in (0..KEYS).map(Key::from) {
        let log = whole_log(&copy, &key).await;
        let (floor, length) = (log.record.extent.floor.length, log.record.extent.fence.length);
        assert!(log.entries.iter().map(|entry| entry.position).eq(floor..length));
        lengths.push(length);
    }
    // The keys were written in turn, so one moment has a single step in their lengths.
    let total: u64 = lengths.iter().sum();
    let in_turn = (0..KEYS).map(|key| total / KEYS + u64::from(key < total % KEYS));
    assert!(total >= before && in_turn.eq(lengths.iter().copied()), "{lengths:?}");
    append(&copy, 0, 1, 8).await.unwrap();
    copy.close().await.unwrap();
}

#[tokio::test]
async fn a_backup_holds_everything_and_notices_the_loss_of_its_index() {
    // With the larger memory, nothing has reached the index yet.
    for memory in [32 << 10, 64 << 20] {
        let store = Machine::new(1).with(|settings| settings.memory_bytes(memory)).open().await;
        let (mut random, oracle) = (Rng::with_seed(1), MemoryStore::new());
        for _ in 0..if memory < 1 << 20 { 400 } else { 20 } {
            let operation = Operation::draw(&mut random, &oracle).await;
            operation.clone().run(&store).await.unwrap();
            operation.run(&oracle).await.unwrap();
        }
        let target = tempfile::tempdir().unwrap();
        store.backup(&target).await.unwrap();

        let copy = EmbeddedStore::open(&target).await.unwrap();
        assert!(contents(&copy).await == contents(&oracle).await);
        let pending = copy.pending(None, 99).await.unwrap();
        for behind in oracle.pending(None, 99).await.unwrap() {
            assert!(pending.iter().any(|p| p.key == behind.key && p.marker <= behind.marker));
        }
        copy.close().await.unwrap();
        fs::remove_dir_all(target.path().join("index")).unwrap();
        assert_damaged(target.path(), "lost or out of date").await;
    }
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_an_unfinished_one_does_not_open() {
    let (machine, target) = (Machine::new(1), tempfile::tempdir().unwrap());
    let store = machine.open().await;
    append(&store, "a", 1, 8).await.unwrap();
    store.materialise().await.unwrap();
    machine.index.fail_at(machine.index.steps() + 3);
    assert_matches!(store.backup(&target).await, Err(Error::Index(_)));
    assert_damaged(target.path(), "unfinished backup").await;
    assert_matches!(store.backup(&target).await, Err(Error::Invalid(_)));
    append(&store, "a", 1, 8).await.unwrap();
}

#[tokio::test]
async fn a_backup_cannot_go_among_the_files_of_a_store() {
    let directory = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&directory).await.unwrap();
    for target in ["index/0/1/tables/copy", "log/copy"].map(|path| directory.path().join(path)) {
        assert_matches!(store.backup(&target).await, Err(Error::Invalid(_)));
        assert!(!target.exists());
    }
    store.close().await.unwrap();
}
