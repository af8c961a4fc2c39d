//! The `writer/` rows: what the lanes and the fenced writer cost, over a store that costs nothing.

use std::time::Duration;

use fenced_writer::store::{Commit, Loaded, Store, StoreError};
use fenced_writer::{FencedWriter, InputId, Key, MemoryStore, Write};

use crate::{Case, Figure, drive};

const WINDOW: Duration = Duration::from_millis(500);
const CALLERS: usize = 1024;

pub(super) fn cases() -> Vec<Case> {
    let fold = |name: &str, keys, input_bytes, state_bytes| {
        Case::new("writer/fold", name, WINDOW, move |window| {
            fold(window, keys, input_bytes, state_bytes)
        })
    };
    vec![
        fold("1 key", 1, 8, 8),
        fold("100,000 keys", 100_000, 8, 8),
        fold("1,000,000 keys", 1_000_000, 8, 8),
        fold("16 keys, 64 KiB inputs", 16, 64 << 10, 8),
        fold("16 keys, 64 KiB states", 16, 8, 64 << 10),
        Case::new("writer/replay", "16 keys, memory store", WINDOW, replay),
    ]
}

fn fold(window: Duration, keys: u64, input_bytes: usize, state_bytes: usize) -> Figure {
    let step = move |padding: &mut String, input: &String, _| {
        if padding.is_empty() {
            *padding = "s".repeat(state_bytes);
        }
        input.len()
    };
    let lanes = FencedWriter::new(Sink, step).into_lanes();
    drive::tasks(&drive::runtime(2), CALLERS, window, |caller, running| {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::with_seed(caller as u64));
        async move {
            let mut calls = 0;
            while running.goes_on() {
                let (key, id) = (random.u64(..keys), random.u128(..).to_le_bytes());
                let receipt = lanes.submit(Write::new(key, id, "i".repeat(input_bytes))).await;
                assert_eq!(receipt.unwrap().outcome, input_bytes);
                calls += 1;
            }
            calls
        }
    })
}

fn replay(window: Duration) -> Figure {
    const WRITES: u64 = 100_000;
    let write = |n: u64| Write::new(n % 16, n, n);
    let lanes = FencedWriter::new(MemoryStore::new(), |(): &mut (), n: &u64, _| *n).into_lanes();
    let runtime = drive::runtime(2);
    runtime.block_on(async {
        for n in 0..WRITES {
            lanes.submit(write(n)).await.unwrap();
        }
    });
    drive::tasks(&runtime, CALLERS, window, |caller, running| {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::with_seed(caller as u64));
        async move {
            let mut calls = 0;
            while running.goes_on() {
                let n = random.u64(..WRITES);
                let receipt = lanes.submit(write(n)).await.unwrap();
                assert_eq!((receipt.replayed, receipt.outcome), (true, n));
                calls += 1;
            }
            calls
        }
    })
}

/// Suspends once, as a real store does, and keeps nothing.
#[derive(Clone)]
struct Sink;

impl Store for Sink {
    async fn load(&self, _: &Key, _: &[InputId]) -> Result<Loaded, StoreError> {
        Ok(Loaded::default())
    }

    async fn commit(&self, _: Commit) -> Result<(), StoreError> {
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn read(&self, _: &Key, _: u64, _: usize) -> Result<Loaded, StoreError> {
        Ok(Loaded::default())
    }
}
