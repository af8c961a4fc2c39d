//! Budgets, a full disk, and getting the space back.

use std::assert_matches;

use fenced_writer::embedded::Error;
use fenced_writer::embedded::sim::Crash;
use fenced_writer::store::{Store, Tables};
use fenced_writer::{EmbeddedStore, Key};

use crate::harness::*;

const BUDGET: u64 = 8 << 20;

/// Writes until refused even after the materialiser has caught up, and returns the bytes written.
async fn fill(store: &EmbeddedStore, keys: u64, within: impl Fn() -> bool) -> u64 {
    let (mut commits, mut was_refused) = (0, false);
    loop {
        assert!(within(), "{:?}", store.stats());
        match append(store, commits % keys, 8, 4000).await {
            Ok(()) => (commits, was_refused) = (commits + 1, false),
            Err(error) => {
                assert_matches!(permanent_cause(&error), Error::Full);
                if std::mem::replace(&mut was_refused, true) {
                    return commits * 8 * 4000;
                }
                store.materialise().await.unwrap();
            }
        }
    }
}

async fn fill_prune_resume(store: EmbeddedStore, keys: u64, least: u64, within: impl Fn() -> bool) {
    let first = fill(&store, keys, &within).await;
    assert!(first > least, "only {first} bytes fitted");
    assert!(store.stopped().is_none() && store.stats().is_full);
    let (key, table) = (Key::from(0), Key::from("table"));
    let length = whole_log(&store, &key).await.entries.len() as u64;
    // Retention waits for views, so they must still be able to catch up.
    store.put(&table, &key, vec![new_row(0, 8)]).await.remove(0).unwrap();

    prune_all(&store, keep_last(length * 3 / 4)).await;
    store.materialise().await.unwrap();
    let second = fill(&store, keys, &within).await;
    assert!(second > first / 8, "{second} bytes fitted after pruning a quarter of {first}");
    store.close().await.unwrap();
}

#[tokio::test]
async fn fill_prune_and_resume_within_a_budget() {
    let directory = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::builder().disk_bytes(BUDGET).open(&directory).await.unwrap();
    fill_prune_resume(store.clone(), 32, BUDGET / 2, || store.stats().disk_bytes() < BUDGET).await;
}

#[test]
fn fill_prune_and_resume_on_a_small_disk() {
    for (keys, least) in [(32, BUDGET / 2), (1, BUDGET / 3)] {
        simulate(async {
            let machine = Machine::new(1).slow().with(|settings| settings.memory_bytes(64 << 20));
            machine.index.set_capacity(Some(BUDGET));
            fill_prune_resume(machine.open().await, keys, least, || true).await;
        });
    }
}

#[test]
fn writes_resume_by_themselves_after_pruning() {
    simulate(async {
        let machine = Machine::new(1).slow().with(|s| s.memory_bytes(64 << 20).disk_bytes(BUDGET));
        let store = machine.open().await;
        fill(&store, 32, || true).await;
        prune_all(&store, keep_last(1)).await;
        waits(std::future::pending::<()>()).await;
        assert!(!store.stats().is_full, "it must not take a write to say so");
        append(&store, 0, 8, 4000).await.unwrap();
    });
}

#[test]
fn a_log_disk_that_others_fill_refuses_writes_and_recovers() {
    simulate(async {
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(64 << 20));
        let store = machine.open().await;
        append(&store, "a", 1, 8).await.unwrap();
        machine.disk.set_capacity(Some(machine.disk.used_bytes()));
        for _ in 0..2 {
            let error = append(&store, "a", 1, 1 << 20).await.unwrap_err();
            assert_matches!(permanent_cause(&error), Error::Full);
        }
        assert_eq!(whole_log(&store, &"a".into()).await.entries.len(), 1);
        machine.disk.set_capacity(None);
        append(&store, "a", 1, 1 << 20).await.unwrap();
    });
}

#[tokio::test]
async fn pruning_deleting_truncating_and_clearing_each_give_the_space_back() {
    let directory = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&directory).await.unwrap();
    let (key, table) = (Key::from("a"), Key::from("table"));
    let size = async || store.materialise().await.map(|()| store.stats().index_bytes).unwrap();
    for way in 0..4 {
        if way < 2 {
            append(&store, &key, 1000, 1000).await.unwrap();
        } else {
            let rows = (way * 1000..(way + 1) * 1000).map(|index| new_row(index, 1000));
            assert!(store.put(&table, &key, rows.collect()).await.iter().all(Result::is_ok));
        }
        assert!(size().await > 1_000_000);
        match way {
            0 => prune_all(&store, keep_last(10)).await,
            1 => store.commit(deletion_after(&key, &record(&store, &key).await)).await.unwrap(),
            2 => store.truncate(&table, &key, 2990).await.unwrap(),
            _ => store.clear(&table, None).await.unwrap(),
        }
        assert!(size().await < 100_000, "way {way}: {:?}", store.stats());
    }
    store.close().await.unwrap();
}

#[test]
fn truncating_gives_the_space_back_whatever_lies_past_the_rows() {
    // Many rows stay, few stay, and none stays but the far one.
    for floor in [800, 990, 1000] {
        simulate(async {
            let machine = Machine::new(1).with(|settings| settings.memory_bytes(64 << 20));
            let (store, name) = (machine.open().await, Key::from("a"));
            let rows = (0..1000).chain([1 << 62]).map(|index| new_row(index, 1000));
            assert!(store.put(&name, &name, rows.collect()).await.iter().all(Result::is_ok));
            store.materialise().await.unwrap();
            store.truncate(&name, &name, floor).await.unwrap();
            store.materialise().await.unwrap();
            assert!(machine.index.used_bytes() < (1010 - floor) * 1100, "at {floor}");
        });
    }
}

#[test]
fn disk_memory_and_work_are_flat_over_ten_retention_windows() {
    const WINDOW: u64 = 200;
    simulate(async {
        // The filter is crowded after some four windows, and has to be made anew.
        let machine = Machine::new(1).with(|settings| settings.memory_bytes(64 << 10));
        let (store, mut windows) = (machine.open().await, Vec::new());
        for _ in 0..12 {
            let (steps, mut disk, mut memory) = (machine.index.steps(), 0, 0);
            for _ in 0..WINDOW / 50 {
                for key in 0..10 {
                    append(&store, key, 50, 20).await.unwrap();
                    let stats = store.stats();
                    (disk, memory) = (disk.max(stats.disk_bytes()), memory.max(stats.memory_bytes));
                }
                prune_all(&store, keep_last(WINDOW)).await;
            }
            windows.push([disk, memory, machine.index.steps() - steps]);
        }
        let (early, late) = windows[2..].split_at(5);
        for figure in 0..3 {
            let sum = |windows: &[[u64; 3]]| windows.iter().map(|w| w[figure]).sum::<u64>();
            // Each filling of the filter costs some lookups, and five windows hold one or two.
            let percent = [110, 110, 140][figure];
            assert!(sum(late) * 100 <= sum(early) * percent, "{windows:?}");
        }
    });
}

#[test]
fn space_still_comes_back_after_a_crash_at_any_step_of_freeing_it() {
    for step in 0..12 {
        simulate(async {
            let machine = Machine::new(step).with(|settings| settings.memory_bytes(64 << 20));
            let store = machine.open().await;
            append(&store, "a", 100, 1000).await.unwrap();
            store.materialise().await.unwrap();
            prune_all(&store, keep_last(1)).await;
            machine.index.crash_at(machine.index.steps() + step, Crash::PowerLoss);
            let _ = store.materialise().await;
            machine.index.crash_at(u64::MAX, Crash::PowerLoss);
            machine.crash(Crash::PowerLoss);
            machine.open().await.materialise().await.unwrap();
            assert!(machine.index.used_bytes() < 10_000, "at step {step}");
        });
    }
}

#[test]
fn clearing_a_table_on_a_full_disk_returns_with_its_space_free() {
    simulate(async {
        let machine = Machine::new(1).slow().with(|s| s.memory_bytes(64 << 20).disk_bytes(BUDGET));
        let (store, table) = (machine.open().await, Key::from("table"));
        for key in (0..20).map(Key::from) {
            store.put(&table, &key, vec![new_row(0, 50_000)]).await.remove(0).unwrap();
        }
        fill(&store, 32, || true).await;
        let before = machine.index.used_bytes();
        store.clear(&table, None).await.unwrap();
        assert!(machine.index.used_bytes() < before - 900_000);
        store.put(&table, &table, vec![new_row(0, 150_000)]).await.remove(0).unwrap();
    });
}
