//! What callers may rely on while the log or the materialiser is slow or has failed.

use std::assert_matches;
use std::pin::pin;

use fenced_writer::embedded::Error;
use fenced_writer::embedded::sim::Crash;
use fenced_writer::store::{Catalog, Loaded, Registry, Store, StoreError, Tables};
use fenced_writer::{InputId, Key};

use crate::harness::*;

#[test]
fn nothing_is_revealed_before_it_is_synced() {
    simulate(async {
        let (machine, key) = (Machine::new(1), Key::from("a"));
        let store = machine.open().await;
        append(&store, "earlier", 1, 8).await.unwrap();
        machine.disk.hold_syncs(true);
        let first = commit_after(&key, &Loaded::default().record, ["x"], 8);
        let mut commit = pin!(store.commit(first.clone()));
        let mut put = pin!(store.put(&key, &key, vec![new_row(0, 8)]));
        assert!(waits(&mut commit).await && waits(&mut put).await);

        assert_eq!(store.load(&key, &["x".into()]).await.unwrap(), Loaded::default());
        assert_eq!(store.read(&key, 0, 9).await.unwrap(), Loaded::default());
        assert_eq!(store.get(&key, &key, 0).await.unwrap(), None);
        assert_eq!(store.keys(None, 9).await.unwrap(), [Key::from("earlier")]);
        // Not even by a refusal.
        let mut rival = pin!(store.commit(first));
        assert!(waits(&mut rival).await);

        machine.disk.hold_syncs(false);
        commit.await.unwrap();
        put.await.remove(0).unwrap();
        assert_matches!(rival.await, Err(StoreError::Refused));
    });
}

#[test]
fn ids_are_known_after_trimming_and_restart() {
    simulate(async {
        let (machine, key) = (Machine::new(1), Key::from("a"));
        let store = machine.open().await;
        for _ in 0..200 {
            append(&store, &key, 5, 2000).await.unwrap();
        }
        assert!(store.stats().log_bytes < 1_000_000, "the log was not trimmed");
        machine.crash(Crash::PowerLoss);

        let store = machine.open().await;
        // Once while the filter is being filled, and once after.
        for _ in 0..2 {
            let ids: Vec<InputId> = (0..1001).map(Into::into).collect();
            let loaded = store.load(&key, &ids).await.unwrap();
            assert_eq!(loaded.entries.len(), 1000);
            let again = store.commit(commit_after(&key, &loaded.record, [5000, 0], 8)).await;
            assert_matches!(again, Err(StoreError::Refused));
            store.materialise().await.unwrap();
        }
    });
}

#[test]
fn writes_of_new_ids_keys_and_rows_read_nothing_from_the_index() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(4 << 20));
        let store = machine.open().await;
        append(&store, "old", 100, 8).await.unwrap();
        store.close().await.unwrap();
        let store = machine.open().await;
        append(&store, "old", 1, 8).await.unwrap();
        store.materialise().await.unwrap();

        let steps = machine.index.steps();
        for key in ["old", "new"].map(Key::from) {
            append(&store, &key, 100, 8).await.unwrap();
            store.put(&key, &key, vec![new_row(0, 8)]).await.remove(0).unwrap();
        }
        assert_eq!(machine.index.steps(), steps);
    });
}

#[test]
fn rows_added_beneath_a_last_one_cost_one_lookup_in_all() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(4 << 20));
        let (store, key) = (machine.open().await, Key::from("a"));
        let add = async |index| store.put(&key, &key, vec![new_row(index, 8)]).await.remove(0);
        for index in [0, 50, 1 << 62] {
            add(index).await.unwrap();
        }
        store.materialise().await.unwrap();

        let steps = machine.index.steps();
        for index in 1..50 {
            add(index).await.unwrap();
        }
        assert_eq!(machine.index.steps(), steps + 1);
        for taken in [49, 1, 50] {
            assert_matches!(add(taken).await, Err(StoreError::Refused));
        }
    });
}

#[test]
fn refilling_a_cleared_table_reads_nothing_from_the_index() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(4 << 20));
        let (store, key) = (machine.open().await, Key::from("a"));
        store.put(&key, &key, vec![new_row(0, 8)]).await.remove(0).unwrap();
        store.clear(&key, None).await.unwrap();
        store.materialise().await.unwrap();

        let steps = machine.index.steps();
        store.put(&key, &key, vec![new_row(0, 8)]).await.remove(0).unwrap();
        assert_eq!(machine.index.steps(), steps);
    });
}

#[test]
fn writers_wait_for_a_slow_materialiser_and_readers_do_not() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(256 << 10));
        let store = machine.open().await;
        machine.index.hold(true);
        let mut written = 0;
        while !waits(append(&store, "a", 1, 1000)).await {
            written += 1;
            assert!(store.stats().memory_bytes < 256 << 10);
        }
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), written);
        assert!(store.stats().lag_bytes > 64 << 10);

        let mut write = pin!(append(&store, "a", 1, 1000));
        assert!(waits(&mut write).await);
        machine.index.hold(false);
        write.await.unwrap();
    });
}

#[test]
fn a_failed_materialiser_stops_every_shard_with_its_cause_and_loses_nothing() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.shards(2).memory_bytes(1 << 20));
        let store = machine.open().await;
        append(&store, "a", 3, 8).await.unwrap();
        machine.index.fail_at(machine.index.steps());
        assert_matches!(store.materialise().await, Err(Error::Index(_)));
        waits(std::future::pending::<()>()).await;

        for key in 0..8 {
            let error = append(&store, key, 1, 8).await.unwrap_err();
            assert!(permanent_cause(&error).to_string().contains("a simulated failure"));
        }
        assert_matches!(store.stopped(), Some(Error::Index(_)));
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), 3);
        assert_matches!(store.close().await, Err(Error::Index(_)));
        assert_eq!(whole_log(&machine.open().await, &"a".into()).await.entries.len(), 3);
    });
}

#[test]
fn closing_answers_the_write_under_way_and_refuses_the_rest() {
    simulate(async {
        let machine = Machine::new(1);
        let store = machine.open().await;
        machine.disk.hold_syncs(true);
        let (mut write, mut close) = (pin!(append(&store, "a", 1, 8)), pin!(store.close()));
        assert!(waits(&mut write).await && waits(&mut close).await);
        let late = append(&store, "b", 1, 8).await.unwrap_err();
        assert_matches!(permanent_cause(&late), Error::Closed);
        machine.disk.hold_syncs(false);
        write.await.unwrap();
        close.await.unwrap();
        assert_eq!(machine.open().await.keys(None, 9).await.unwrap(), [Key::from("a")]);
    });
}

#[test]
fn a_commit_whose_caller_leaves_lands_whole_and_blocks_nobody() {
    simulate(async {
        let machine = Machine::new(1);
        let store = machine.open().await;
        machine.disk.hold_syncs(true);
        assert!(waits(append(&store, "a", 2, 8)).await);
        machine.disk.hold_syncs(false);
        append(&store, "b", 1, 8).await.unwrap();
        append(&store, "a", 1, 8).await.unwrap();
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), 3);
    });
}

#[test]
fn a_turn_holds_other_writers_off_until_it_commits_or_is_dropped() {
    simulate(async {
        let (store, key) = (Machine::new(1).open().await, Key::from("a"));
        let held = store.exclusive(&key).await.unwrap();
        let mut other = pin!(append(&store, "a", 1, 8));
        assert!(waits(&mut other).await && waits(store.exclusive(&key)).await);
        append(&held, "a", 1, 8).await.unwrap();
        assert_matches!(other.await, Err(StoreError::Refused));

        drop(store.exclusive(&key).await.unwrap());
        append(&store, "a", 1, 8).await.unwrap();
    });
}

#[test]
fn a_commit_that_contradicts_itself_is_refused() {
    simulate(async {
        let store = Machine::new(1).open().await;
        let mut commit = commit_after(&"a".into(), &Default::default(), ["x", "y"], 8);
        commit.entries[1].position = 5;
        let error = store.commit(commit).await.unwrap_err();
        assert_matches!(permanent_cause(&error), Error::Invalid(_));
    });
}

#[test]
fn finding_pending_keys_does_not_read_the_settled_ones() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(2 << 20));
        let store = machine.open().await;
        let mut marks = Vec::new();
        for key in (0..3000).map(Key::from) {
            append(&store, &key, 1, 8).await.unwrap();
            marks.push((key.clone(), record(&store, &key).await.extent.fence));
        }
        store.set_registry(Registry { generation: 1, views: "view".into() }).await.unwrap();
        assert_eq!(store.pending(None, usize::MAX).await.unwrap().len(), 3000);
        store.materialise().await.unwrap();
        assert_eq!(store.pending(None, usize::MAX).await.unwrap().len(), 3000);

        store.advance(1, marks.split_off(1)).await.unwrap();
        store.materialise().await.unwrap();
        let steps = machine.index.steps();
        assert_eq!(store.pending(None, 9).await.unwrap().len(), 1);
        assert_eq!(machine.index.steps(), steps + 1);
    });
}

#[tokio::test]
async fn what_the_index_could_not_hold_never_reaches_the_log() {
    let directory = tempfile::tempdir().unwrap();
    let store = fenced_writer::EmbeddedStore::open(&directory).await.unwrap();
    let (long, short) = (Key::from("a".repeat(70_000)), Key::from("b"));
    append(&store, &short, 1, 8).await.unwrap();
    let appends = store.stats().log_appends;
    for refused in [
        store.commit(commit_after(&long, &Default::default(), ["x"], 8)).await,
        store.put(&long, &short, vec![new_row(0, 8)]).await.remove(0),
        store.put(&short, &short, vec![new_row(1 << 63, 8)]).await.remove(0),
        store.truncate(&short, &long, 1).await,
        store.clear(&long, None).await,
    ] {
        assert_matches!(permanent_cause(&refused.unwrap_err()), Error::Invalid(_));
    }
    assert_eq!(store.stats().log_appends, appends);
    store.materialise().await.unwrap();
    assert_eq!(store.keys(Some(&long), 9).await.unwrap(), [short]);
    store.close().await.unwrap();
}
