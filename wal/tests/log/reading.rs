//! Readers and tails.

use std::assert_matches;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use wal::sim::SimDisk;
use wal::{Error, Log};

use crate::harness::{fill, fresh, record, settle, simulate};

#[test]
fn a_reader_starts_at_any_offset_before_and_after_reopening() {
    simulate(async {
        let disk = SimDisk::new(1);
        let settings = Log::builder().disk(disk).segment_bytes(2 << 20).verify_bytes(0);
        for life in 0..2 {
            let log = settings.clone().open("log").await.unwrap();
            let shard = log.shard(0);
            if life == 0 {
                join_all((0..5000).map(|offset| shard.append(&record(offset)))).await;
            }
            for from in (0..5000).rev().step_by(173) {
                let batch = shard.reader(from).next_batch().await.unwrap().unwrap();
                assert_eq!(batch.offsets().start, from);
                assert!(batch.iter().all(|(offset, data)| data == record(offset)));
            }
            let mut records = shard.tail(7).take(4993).map(Result::unwrap).enumerate();
            while let Some((index, read)) = records.next().await {
                assert!(read.offset == index as u64 + 7 && read.data == record(read.offset));
            }
            assert!(shard.reader(5000).next_batch().await.unwrap().is_none());
            let beyond = shard.reader(5001).next_batch().await;
            assert_matches!(beyond, Err(Error::BeyondWatermark { watermark: 5000 }));
        }
    });
}

#[test]
fn a_tail_waits_for_new_records() {
    simulate(async {
        let (_, log) = fresh().await;
        let mut tail = log.shard(0).tail(0);
        for offset in 0..10 {
            assert!(tail.next().now_or_never().is_none());
            fill(log.shard(0), 1).await;
            assert_eq!(tail.next().await.unwrap().unwrap().data, record(offset));
        }
    });
}

#[test]
fn a_cancelled_or_failed_read_skips_nothing() {
    simulate(async {
        let (disk, log) = fresh().await;
        fill(log.shard(0), 60).await;
        settle().await;
        disk.fail_randomly(0.3);
        let (mut reader, mut offsets, mut failures) = (log.shard(0).reader(0), Vec::new(), 0);
        while reader.position() < 60 {
            match reader.next_batch().now_or_never() {
                Some(Ok(batch)) => offsets.extend(batch.unwrap().iter().map(|(offset, _)| offset)),
                Some(Err(_)) => failures += 1,
                None => tokio::task::yield_now().await,
            }
        }
        assert!(offsets.into_iter().eq(0..60) && failures > 0);
    });
}

#[test]
fn an_overtaken_reader_hears_of_it_even_while_its_file_is_reused() {
    let mut overtaken = 0;
    testkit::seeds::for_each(40, |seed| {
        simulate(async {
            let log = crate::harness::reopen(&SimDisk::new(seed)).await;
            let shard = log.shard(0).clone();
            fill(&shard, 9).await;
            let mut reader = shard.reader(0);
            reader.next_batch().await.unwrap();
            let churn = tokio::spawn(async move {
                for _ in 0..9 {
                    shard.trim(shard.offsets().end - 2).await.unwrap();
                    fill(&shard, 3).await;
                }
            });
            while !churn.is_finished() {
                let position = reader.position();
                match reader.next_batch().await {
                    Ok(None) => tokio::task::yield_now().await,
                    Ok(Some(batch)) => {
                        assert_eq!(batch.offsets().start, position);
                        assert!(batch.iter().all(|(offset, data)| data == record(offset)));
                    }
                    Err(Error::Trimmed { first }) => {
                        assert!(first > position && reader.position() == position);
                        overtaken += 1;
                        reader = log.shard(0).reader(first);
                    }
                    Err(error) => panic!("{error}"),
                }
            }
        });
    });
    assert!(overtaken > 0);
}
