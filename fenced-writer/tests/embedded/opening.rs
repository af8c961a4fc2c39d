//! What opens, what is refused, and when a directory is free again.

use std::assert_matches;
use std::fs;
use std::path::Path;

use fenced_writer::EmbeddedStore;
use fenced_writer::embedded::Error;
use fenced_writer::store::Catalog;
use tempfile::TempDir;

use crate::harness::*;

/// Writes to enough keys to reach every tree.
async fn write_and_close(directory: &Path) {
    let store = EmbeddedStore::open(directory).await.unwrap();
    futures::future::try_join_all((0..64).map(|key| append(&store, key, 2, 8))).await.unwrap();
    store.close().await.unwrap();
}

async fn used_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    write_and_close(directory.path()).await;
    directory
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

pub(crate) async fn assert_damaged(directory: &Path, naming: &str) {
    // The first try must not have repaired its way into a wrong state.
    for _ in 0..2 {
        let error = EmbeddedStore::open(directory).await.unwrap_err();
        assert_matches!(&error, Error::Damaged(what) if what.contains(naming));
    }
}

#[tokio::test]
async fn a_directory_is_locked_until_closed_or_dropped() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("made").join("for it");
    let store = EmbeddedStore::open(&directory).await.unwrap();
    fs::write(directory.join("somebody else's"), "").unwrap();
    assert_matches!(EmbeddedStore::open(&directory).await, Err(Error::Locked(_)));
    append(&store, "a", 1, 8).await.unwrap();
    store.close().await.unwrap();
    assert_matches!(store.stopped(), Some(Error::Closed));

    for length in 1..4 {
        let store = EmbeddedStore::open(&directory).await.unwrap();
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), length);
        append(&store, "a", 1, 8).await.unwrap();
    }
}

#[test]
fn a_store_that_outlives_its_runtime_says_so() {
    let (directory, runtime) = (tempfile::tempdir().unwrap(), || tokio::runtime::Runtime::new());
    let store = runtime().unwrap().block_on(async {
        let store = EmbeddedStore::open(&directory).await.unwrap();
        append(&store, "a", 1, 8).await.unwrap();
        store
    });
    runtime().unwrap().block_on(async move {
        let error = append(&store, "a", 1, 8).await.unwrap_err();
        assert_matches!(permanent_cause(&error), Error::Closed);
        assert_matches!(store.close().await, Err(Error::Closed));
        drop(store);
        let store = EmbeddedStore::open(&directory).await.unwrap();
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), 1);
    });
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name() {
    let directory = used_directory().await;
    fs::rename(directory.path().join("format-1"), directory.path().join("format-2")).unwrap();
    let error = EmbeddedStore::open(&directory).await.unwrap_err();
    assert_matches!(error, Error::NewerFormat { found: 2, supported: 1 });
}

#[tokio::test]
async fn a_lost_part_is_reported() {
    let whole = used_directory().await;
    let lost = [("index", "lost or out of date"), ("index/0/3", "tree 3"), ("log", "lost its log")];
    for (part, naming) in lost {
        let directory = tempfile::tempdir().unwrap();
        copy(whole.path(), directory.path());
        fs::remove_dir_all(directory.path().join(part)).unwrap();
        assert_damaged(directory.path(), naming).await;
    }
}

#[tokio::test]
async fn an_older_or_foreign_part_is_reported() {
    let (older, foreign) = (used_directory().await, used_directory().await);
    let newer = tempfile::tempdir().unwrap();
    copy(older.path(), newer.path());
    write_and_close(newer.path()).await;
    for (source, part, naming) in [
        (&older, "index", "index of shard 0 is lost or out of date"),
        (&older, "index/0/5", "tree 5"),
        (&older, "log", "log of shard 0 is out of date"),
        (&foreign, "index", "another log"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        copy(newer.path(), directory.path());
        fs::remove_dir_all(directory.path().join(part)).unwrap();
        copy(&source.path().join(part), &directory.path().join(part));
        assert_damaged(directory.path(), naming).await;
    }
}

#[test]
fn the_shard_count_is_recorded() {
    simulate(async {
        let machine = Machine::new(1);
        let store = machine.clone().with(|settings| settings.shards(3)).open().await;
        for key in 0..20 {
            append(&store, key, 1, 8).await.unwrap();
        }
        drop(store);
        let error =
            machine.clone().with(|settings| settings.shards(2)).try_open().await.unwrap_err();
        assert!(error.to_string().contains("shards"), "{error}");
        let store = machine.open().await;
        for key in store.keys(None, 99).await.unwrap() {
            assert_eq!(whole_log(&store, &key).await.entries.len(), 1);
        }
        assert_eq!(store.keys(None, 99).await.unwrap().len(), 20);
    });
}

#[tokio::test]
async fn a_bad_setting_is_named_and_nothing_is_created() {
    let parent = tempfile::tempdir().unwrap();
    for (settings, name) in [
        (EmbeddedStore::builder().shards(0), "shards"),
        (EmbeddedStore::builder().memory_bytes(100), "memory_bytes"),
        (EmbeddedStore::builder().shards(4).disk_bytes(8 << 20), "disk_bytes"),
    ] {
        let error = settings.open(parent.path().join("store")).await.unwrap_err();
        assert_matches!(&error, Error::Invalid(what) if what.contains(name));
        assert!(!parent.path().join("store").exists());
    }
}

#[tokio::test]
async fn a_store_whose_files_are_gone_is_not_taken_for_a_new_one() {
    let directory = used_directory().await;
    for part in ["log", "index"].map(|part| directory.path().join(part)) {
        fs::remove_dir_all(&part).unwrap();
        fs::create_dir(&part).unwrap();
    }
    assert_damaged(directory.path(), "lost its log").await;
}

#[test]
fn reopening_waits_for_a_task_that_is_about_to_drop_its_handle() {
    simulate(async {
        let machine = Machine::new(1);
        let store = machine.open().await;
        append(&store, "a", 1, 8).await.unwrap();
        tokio::spawn(async move {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            drop(store);
        });
        assert_eq!(whole_log(&machine.open().await, &"a".into()).await.entries.len(), 1);
    });
}
