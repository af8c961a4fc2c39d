//! Writers, readers, marks and pruning on the same keys at once.

use std::assert_matches;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use fenced_writer::store::{Catalog, Registry, Store, StoreError, Tables};
use fenced_writer::{EmbeddedStore, InputId, Key};
use futures::future::join_all;
use testkit::seeds;

use crate::harness::*;

const ROUNDS: u64 = 60;

/// Returns what this task won: positions of logs, and rows.
async fn compete(store: EmbeddedStore, mut random: Rng) -> Vec<(&'static str, Key, u64)> {
    let (mut won, table) = (Vec::new(), Key::from("table"));
    let mut seen = [Default::default(); 2];
    for _ in 0..ROUNDS {
        tokio::time::sleep(Duration::from_millis(random.u64(..3))).await;
        let number = random.usize(..seen.len());
        let (key, from) = (Key::from(number as u64), random.u64(..ROUNDS * 2));
        let page = store.read(&key, from, 20).await.unwrap();
        let extent = page.record.extent;
        let (floor, length) = (extent.floor.length, extent.fence.length);
        let before: (u64, u64) = std::mem::replace(&mut seen[number], (floor, length));
        assert!(before.0 <= floor && before.1 <= length, "a log went back");
        let positions = page.entries.iter().map(|entry| entry.position);
        assert!(positions.eq((from.max(floor)..length).take(20)));

        match random.u8(..8) {
            0 => drop(store.prune(vec![key], keep_last(random.u64(..12))).await.unwrap()),
            1 => {
                store.advance(1, vec![(key.clone(), extent.fence)]).await.unwrap();
                let pending = store.pending(None, 9).await.unwrap();
                assert!(
                    pending.iter().all(|p| p.key != key || p.marker >= length),
                    "a mark was lost"
                );
            }
            2 => {
                let ids: Vec<InputId> = (0..length).map(Into::into).collect();
                let loaded = store.load(&key, &ids).await.unwrap();
                let found: BTreeSet<_> =
                    loaded.entries.iter().map(|entry| entry.position).collect();
                assert!(found.into_iter().eq(loaded.record.extent.floor.length..length));
            }
            3 => {
                let index = random.u64(..ROUNDS / 2);
                match store.put(&table, &key, vec![new_row(index, 100)]).await.remove(0) {
                    Ok(()) => won.push(("row", key.clone(), index)),
                    Err(error) => assert_matches!(error, StoreError::Refused),
                }
                assert!(store.get(&table, &key, index).await.unwrap().is_some());
            }
            _ => match store.commit(commit_after(&key, &page.record, [length], 300)).await {
                Ok(()) => won.push(("entry", key, length)),
                Err(error) => assert_matches!(error, StoreError::Refused),
            },
        }
    }
    won
}

async fn race(store: &EmbeddedStore, seed: u64) -> Vec<(&'static str, Key, u64)> {
    store.set_registry(Registry { generation: 1, views: "view".into() }).await.unwrap();
    let mut random = Rng::with_seed(seed);
    let tasks = (0..6).map(|_| tokio::spawn(compete(store.clone(), random.fork())));
    let won: Vec<_> = join_all(tasks).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(won.iter().collect::<BTreeSet<_>>().len(), won.len(), "two winners");
    for key in (0..2).map(Key::from) {
        let entries = won.iter().filter(|(what, of, _)| (*what, of) == ("entry", &key)).count();
        assert_eq!(record(store, &key).await.extent.fence.length, entries as u64);
    }
    assert!(store.stats().ingestions > 1);
    won
}

#[test]
fn in_simulation() {
    seeds::for_each(30, |seed| {
        simulate(async { race(&Machine::new(seed).slow().open().await, seed).await });
    });
}

#[test]
fn on_threads() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    seeds::for_each(2, |seed| {
        let directory = tempfile::tempdir().unwrap();
        runtime.block_on(async {
            let settings = EmbeddedStore::builder().memory_bytes(16 << 10);
            let store = settings.open(&directory).await.unwrap();
            race(&store, seed).await;
            store.close().await.unwrap();
        });
    });
}

#[test]
fn one_seed_gives_one_run() {
    let run = |seed| {
        simulate(async {
            let machine = Machine::new(seed).slow().with(|settings| settings.shards(2));
            let won = race(&machine.open().await, seed).await;
            (won, machine.disk.steps(), machine.index.steps(), machine.disk.files())
        })
    };
    seeds::for_each(4, |seed| assert!(run(seed) == run(seed) && run(seed) != run(seed + 1)));
}
