//! Ferry at its default settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fenced_writer::{Context, FencedWriter, PostgresStore, Write};
use futures::{StreamExt, stream};

use super::{CALLERS, SERVER, Workload};
use crate::{Figure, drive};

fn add(total: &mut i64, amount: &i64, _: Context) -> i64 {
    *total += amount;
    *total
}

pub(super) fn run(workload: Workload, window: Duration) -> Figure {
    let runtime = drive::runtime(2);
    let writer = |_| {
        let store = runtime.block_on(PostgresStore::connect(SERVER.url())).expect("a store");
        (FencedWriter::new(store, add).into_lanes(), Arc::new(AtomicU64::new(0)))
    };
    let writers: Vec<_> = (0..workload.writers).map(writer).collect();
    runtime.block_on(stream::iter(0..workload.keys).for_each_concurrent(CALLERS, async |key| {
        writers[0].0.submit(Write::new(key, "first", 1)).await.expect("a first write");
    }));

    let figure = drive::tasks(&runtime, CALLERS, window, |caller, running| {
        let (lanes, total) = writers[caller % writers.len()].clone();
        async move {
            let (mut random, mut writes) = (fastrand::Rng::with_seed(caller as u64), 0);
            while running.goes_on() {
                let (key, id) = workload.next(&mut random);
                // A retry budget that ran out would fail here.
                let receipt = lanes.submit(Write::new(key, id, 1)).await.expect("a write");
                assert!(!receipt.replayed && receipt.outcome as u64 == receipt.position + 1);
                writes += 1;
            }
            total.fetch_add(writes, Ordering::Relaxed);
            writes
        }
    });

    let shares: Vec<_> = writers.iter().map(|(_, total)| total.load(Ordering::Relaxed)).collect();
    let writes: u64 = shares.iter().sum();
    assert!(shares.iter().all(|share| share * 12 >= writes), "a writer was starved: {shares:?}");
    workload.finish("ferry", writes);
    figure
}
