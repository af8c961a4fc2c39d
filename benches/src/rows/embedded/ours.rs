//! Ferry's side: lanes, a writer and the embedded store, all at their defaults.

use std::time::Duration;

use fenced_writer::{
    Context, EmbeddedStore, Entry, FencedWriter, Lanes, Receipt, Retention, Write,
};
use projected_writer::{ProjectedWriter, RecordTable, Views};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::{AMOUNT, CALLERS};
use crate::{Figure, drive};

/// How many entries a store holds before they are replayed or read.
const OLD_ENTRIES: u64 = 2_000_000;

type Writer = FencedWriter<EmbeddedStore, i64, i64, i64>;

struct Bench {
    writer: Writer,
    runtime: Runtime,
    _directory: TempDir,
}

pub(super) fn commit(window: Duration, keys: u64, max_age: Option<Duration>) -> Figure {
    let bench = Bench::new();
    let stop = CancellationToken::new();
    if let Some(max_age) = max_age {
        let retention = Retention::by_age(max_age).unwrap();
        bench.runtime.spawn(bench.writer.prune_until(retention, stop.clone()));
    }
    let figure = bench.write(window, keys, bench.writer.clone().into_lanes(), |receipt| receipt);
    stop.cancel();
    if max_age.is_some() {
        let extent = bench.runtime.block_on(bench.writer.extent(0)).unwrap();
        assert!(extent.floor.length >= extent.fence.length / 4, "retention fell behind");
    }
    bench.finish(figure)
}

pub(super) fn project(window: Duration, keys: u64) -> Figure {
    let bench = Bench::new();
    let entered = bench.runtime.enter();
    let add = |total: &mut i64, entry: &Entry<i64, i64>| *total += entry.input;
    let totals = RecordTable::new(bench.writer.store().clone(), "totals", add);
    let writer = ProjectedWriter::new(bench.writer.clone(), Views::new().record(totals.clone()));
    let figure = bench.write(window, keys, writer.clone().into_lanes(), |answer| {
        assert!(answer.is_projected());
        answer.into_inner()
    });
    bench.runtime.block_on(async {
        let viewed = totals.get(0).await.unwrap().map(|viewed| viewed.value);
        assert_eq!(viewed, bench.writer.state(0).await.unwrap());
        writer.shutdown().await;
    });
    drop(entered);
    bench.finish(figure)
}

/// Sends old inputs again, at random.
pub(super) fn replay(window: Duration, keys: u64) -> Figure {
    let bench = Bench::with_old_entries(keys);
    let lanes = bench.writer.clone().into_lanes();
    let figure = drive::tasks(&bench.runtime, CALLERS, window, |caller, running| {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::with_seed(caller as u64));
        async move {
            let mut calls = 0;
            while running.goes_on() {
                let n = random.u64(..OLD_ENTRIES);
                let receipt = lanes.submit(old_write(n, keys)).await.unwrap();
                assert_eq!((receipt.replayed, receipt.position), (true, n / keys));
                calls += 1;
            }
            calls
        }
    });
    bench.finish(figure)
}

/// Reads pages of twenty old entries, at random. The figure counts pages.
pub(super) fn read(window: Duration, keys: u64) -> Figure {
    const PAGE: u64 = 20;
    let bench = Bench::with_old_entries(keys);
    let figure = drive::tasks(&bench.runtime, CALLERS, window, |caller, running| {
        let (writer, mut random) = (bench.writer.clone(), fastrand::Rng::with_seed(caller as u64));
        async move {
            let mut calls = 0;
            while running.goes_on() {
                let (key, from) = (random.u64(..keys), random.u64(..=OLD_ENTRIES / keys - PAGE));
                let page = writer.entries(key, from, PAGE as usize).await.unwrap();
                assert!(page.entries.iter().map(|entry| entry.position).eq(from..from + PAGE));
                calls += 1;
            }
            calls
        }
    });
    bench.finish(figure)
}

impl Bench {
    fn new() -> Self {
        let (runtime, directory) = (drive::runtime(2), tempfile::tempdir().unwrap());
        let store = runtime.block_on(EmbeddedStore::open(&directory)).unwrap();
        Self { writer: FencedWriter::new(store, deposit), runtime, _directory: directory }
    }

    /// A store whose entries have all left memory.
    fn with_old_entries(keys: u64) -> Self {
        let bench = Self::new();
        bench.runtime.block_on(async {
            let lanes = bench.writer.clone().into_lanes();
            for start in (0..OLD_ENTRIES).step_by(4000) {
                let writes = (start..start + 4000).map(|n| lanes.submit(old_write(n, keys)));
                for write in writes.collect::<Vec<_>>() {
                    write.await.unwrap();
                }
            }
            bench.writer.store().materialise().await.unwrap();
        });
        bench
    }

    fn write<T: Send + 'static>(
        &self,
        window: Duration,
        keys: u64,
        lanes: Lanes<i64, T>,
        receipt: fn(T) -> Receipt<i64, i64>,
    ) -> Figure {
        drive::tasks(&self.runtime, CALLERS, window, |_, running| {
            let (lanes, mut random) = (lanes.clone(), fastrand::Rng::new());
            async move {
                let mut calls = 0;
                while running.goes_on() {
                    let (key, id) = (random.u64(..keys), random.u128(..).to_le_bytes());
                    let receipt = receipt(lanes.submit(Write::new(key, id, AMOUNT)).await.unwrap());
                    assert!(!receipt.replayed);
                    assert_eq!(receipt.outcome, (receipt.position as i64 + 1) * AMOUNT);
                    calls += 1;
                }
                calls
            }
        })
    }

    fn finish(self, figure: Figure) -> Figure {
        let store = self.writer.store();
        // Writers wait for the materialiser, so its lag cannot pass the memory budget.
        assert!(store.stats().lag_bytes < 256 << 20, "the materialiser fell behind");
        self.runtime.block_on(store.close()).unwrap();
        figure
    }
}

fn deposit(balance: &mut i64, amount: &i64, _: Context) -> i64 {
    *balance += amount;
    *balance
}

fn old_write(n: u64, keys: u64) -> Write<i64> {
    Write::new(n % keys, fastrand::Rng::with_seed(n).u128(..).to_le_bytes(), AMOUNT)
}
