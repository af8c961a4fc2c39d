//! Whatever is in memory, in the index or on its way, the store answers as the memory store does.

use fastrand::Rng;
use fenced_writer::embedded::sim::Crash;
use fenced_writer::{EmbeddedStore, MemoryStore};
use testkit::seeds;

use crate::harness::{Machine, simulate};
use crate::operations::{Operation, contents};

/// Returns the marks that it made.
async fn agree(
    store: &EmbeddedStore,
    oracle: &MemoryStore,
    random: &mut Rng,
    calls: usize,
) -> Vec<Operation> {
    let mut marks = Vec::new();
    for _ in 0..calls {
        let operation = Operation::draw(random, oracle).await;
        let answer = operation.clone().run(store).await.unwrap();
        assert_eq!(answer, operation.clone().run(oracle).await.unwrap(), "{operation:?}");
        marks.extend(matches!(operation, Operation::Advance(..)).then_some(operation));
    }
    marks
}

#[test]
fn through_closings_and_crashes() {
    seeds::for_each(24, |seed| {
        simulate(async {
            let (mut random, oracle) = (Rng::with_seed(seed), MemoryStore::new());
            let (shards, memory) = (random.usize(1..4), 8 << random.u8(10..16));
            let machine = Machine::new(seed).slow().with(|s| s.shards(shards).memory_bytes(memory));
            let mut store = machine.open().await;
            for _ in 0..5 {
                let mut lost = agree(&store, &oracle, &mut random, 120).await;
                match random.u8(..3) {
                    0 => machine.crash(Crash::Kill),
                    1 => machine.crash(Crash::PowerLoss),
                    _ => store.close().await.map(|()| lost.clear()).unwrap(),
                }
                store = machine.open().await;
                for mark in lost {
                    mark.run(&store).await.unwrap();
                }
                assert!(contents(&store).await == contents(&oracle).await);
            }
        });
    });
}

#[test]
fn on_the_real_engine() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    seeds::for_each(1, |seed| {
        let directory = tempfile::tempdir().unwrap();
        let (mut random, oracle) = (Rng::with_seed(seed), MemoryStore::new());
        runtime.block_on(async {
            for _ in 0..4 {
                let settings = EmbeddedStore::builder().memory_bytes(32 << 10);
                let store = settings.open(&directory).await.unwrap();
                agree(&store, &oracle, &mut random, 250).await;
                assert!(contents(&store).await == contents(&oracle).await);
                store.close().await.unwrap();
            }
        });
    });
}
