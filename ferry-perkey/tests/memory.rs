//! What calls allocate and leave behind. One test in a binary of its own, since the allocator
//! counts for the whole process.

use std::alloc::System;
use std::convert::Infallible;

use ferry::FerryLayer;
use ferry_perkey::{Batch, PerKeyLayer};
use futures::FutureExt;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::service_fn;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test]
async fn calls_allocate_little_and_keys_leave_nothing() {
    for callers in [16, 256, 4096] {
        let allocations = allocations_per_call(callers).await;
        println!("{callers} callers: {allocations:.3} allocations a call");
        assert!(allocations < 0.5, "{callers} callers: {allocations}");
    }
    one_off_keys_leave_nothing().await;
    every_end_of_a_call_gives_its_page_back().await;
    a_burst_of_large_answers_and_refusals_leaves_little().await;
}

async fn allocations_per_call(callers: u64) -> f64 {
    let layer = FerryLayer::builder().max_batch_size(64).build().unwrap();
    let layer = layer.layer(service_fn(|inputs: Vec<u64>| async move {
        tokio::task::yield_now().await;
        Ok::<Vec<_>, Infallible>(inputs.iter().map(|input| !input).collect())
    }));
    let (region, calls) = (Region::new(ALLOCATOR), 1 << 16);
    let callers = (0..callers).map(|_| {
        let layer = layer.clone();
        tokio::spawn(async move {
            for input in 0..calls / callers {
                assert_eq!(layer.submit(input).await, Ok(!input));
            }
        })
    });
    futures::future::try_join_all(callers).await.unwrap();
    (region.change().allocations + region.change().reallocations) as f64 / calls as f64
}

async fn one_off_keys_leave_nothing() {
    let layer = PerKeyLayer::builder(|key: &u64| *key).build().unwrap();
    let layer = layer
        .layer(service_fn(|batch: Batch<u64, u64>| async { Ok::<_, Infallible>(batch.inputs) }));
    let region = Region::new(ALLOCATOR);
    let mut held = Vec::with_capacity(20);
    for wave in 0..20 {
        let keys = wave * 50_000..(wave + 1) * 50_000;
        let replies: Vec<_> = keys.clone().map(|key| layer.submit(key)).collect();
        for (key, reply) in keys.zip(replies) {
            assert_eq!(reply.await, Ok(key));
        }
        assert_eq!(layer.stats().lanes, 0);
        // Workers with nothing left to do end as they are next polled.
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        held.push(region.change().bytes_allocated - region.change().bytes_deallocated);
    }
    println!("bytes held after each wave: {held:?}");
    assert!(held.iter().all(|&bytes| bytes < 2 << 20 && bytes < held[0] + 100_000), "{held:?}");
}

/// Reply pages are not reference counted, so each way for a call to end must release its slot.
async fn every_end_of_a_call_gives_its_page_back() {
    let lanes = || {
        let layer = PerKeyLayer::builder(|key: &u8| *key).max_queued_per_key(2).build().unwrap();
        layer.layer(service_fn(|batch: Batch<u8, u8>| async move {
            if batch.key == 9 {
                std::future::pending::<()>().await;
            }
            if batch.key == 8 { Err("failed") } else { Ok(batch.inputs) }
        }))
    };
    let region = Region::new(ALLOCATOR);
    let mut held = Vec::with_capacity(100);
    for _ in 0..100 {
        let layer = lanes();
        let [direct, withdrawn, unread, refused] = [1; 4].map(|key| layer.submit(key));
        let [interrupted, closed, failed] = [9, 9, 8].map(|key| layer.submit(key));
        assert_eq!(layer.submit(1).await, Err(ferry::Error::Full));
        drop((direct, withdrawn, refused));
        assert_eq!(failed.await, Err(ferry::Error::Failed("failed".into())));
        assert_eq!(layer.submit(1).await, Ok(1));
        layer.close();
        assert_eq!(interrupted.now_or_never(), Some(Err(ferry::Error::Interrupted)));
        drop((unread, closed, layer));
        // With no runtime, a direct call whose caller has left is never taken.
        std::thread::spawn(move || drop(lanes().submit(1))).join().unwrap();
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        held.push(
            region.change().bytes_allocated as isize - region.change().bytes_deallocated as isize,
        );
    }
    assert!(held[99] - held[9] < 1000, "{held:?}");
}

async fn a_burst_of_large_answers_and_refusals_leaves_little() {
    let region = Region::new(ALLOCATOR);
    let layer = FerryLayer::builder().max_queued(20_000).build().unwrap();
    let layer = layer.layer(service_fn(|inputs: Vec<u16>| async {
        Ok::<Vec<_>, Infallible>(inputs.into_iter().map(|input| [input; 128]).collect())
    }));
    let replies: Vec<_> = (0..40_000).map(|input| layer.submit(input)).collect();
    for (input, reply) in (0..).zip(replies) {
        let expected = if input < 20_000 { Ok([input; 128]) } else { Err(ferry::Error::Full) };
        assert_eq!(reply.await, expected);
    }
    drop(layer);
    tokio::task::yield_now().await;
    let held = region.change().bytes_allocated - region.change().bytes_deallocated;
    assert!(held < 64 << 10, "{held}");
}
