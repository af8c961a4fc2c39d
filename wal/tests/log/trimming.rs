//! Cursors, pins, the ceiling, and who holds the trim back.

use std::assert_matches;

use wal::sim::{Crash, SimDisk};
use wal::{Error, Holder, Role, Shard};

use crate::harness::{
    assert_holds, fill, fresh, read_all, reopen, segments, settle, simulate, small,
};

async fn assert_held(shard: &Shard, first: u64, holder: Holder) {
    settle().await;
    assert_eq!((shard.offsets().start, shard.status().held_by), (first, Some(holder)));
}

#[test]
fn a_log_that_nobody_consumes_keeps_everything_until_told() {
    simulate(async {
        let (disk, log) = fresh().await;
        let shard = log.shard(0);
        fill(shard, 20).await;
        shard.stable_frontier().await.unwrap().ack(20).await.unwrap();
        assert_held(shard, 0, Holder::Unconsumed).await;
        assert_matches!(shard.trim(21).await, Err(Error::BeyondWatermark { watermark: 20 }));
        assert_eq!(shard.trim(7).await.unwrap(), 7);
        let overtaken = shard.reader(6).next_batch().await;
        assert_matches!(overtaken, Err(Error::Trimmed { first: 7 }));

        disk.crash(Crash::PowerLoss);
        assert_holds(reopen(&disk).await.shard(0), 7..20).await;
    });
}

#[test]
fn each_kind_of_claim_holds_the_trim_in_turn() {
    simulate(async {
        let (_, log) = fresh().await;
        let shard = log.shard(0);
        let mut pin = shard.pin(8).unwrap();
        let fast = shard.consumer("fast").await.unwrap();
        let slow = shard.consumer("slow").await.unwrap();
        let index = shard.materialiser("index").await.unwrap();
        let frontier = shard.stable_frontier().await.unwrap();
        fill(shard, 20).await;
        for (cursor, next) in [(&fast, 19), (&slow, 2), (&index, 4), (&frontier, 6)] {
            cursor.ack(next).await.unwrap();
        }
        assert_eq!(shard.trim(20).await.unwrap(), 2);
        assert_held(shard, 2, Holder::Consumer("slow".into())).await;
        let lags = shard.status().cursors.into_iter().map(|it| (it.role, it.lag));
        let roles = [Role::StableFrontier, Role::Consumer, Role::Materialiser, Role::Consumer];
        assert!(lags.eq(roles.into_iter().zip([14, 1, 16, 18])));

        slow.clone().remove().await.unwrap();
        assert_matches!(slow.ack(3).await, Err(Error::Invalid(_)));
        assert_held(shard, 4, Holder::Materialiser("index".into())).await;
        index.ack(20).await.unwrap();
        assert_held(shard, 6, Holder::StableFrontier).await;
        frontier.ack(20).await.unwrap();
        assert_held(shard, 8, Holder::Pin).await;
        pin.raise(11);
        pin.raise(9);
        assert_held(shard, 11, Holder::Pin).await;
        assert_matches!(shard.pin(10), Err(Error::Trimmed { first: 11 }));
        drop(pin);
        assert_held(shard, 19, Holder::Consumer("fast".into())).await;
        assert_eq!(shard.consumer("new").await.unwrap().position(), 19);
    });
}

#[test]
fn cursors_are_durable_and_only_move_forward() {
    simulate(async {
        let (disk, log) = fresh().await;
        fill(log.shard(0), 10).await;
        log.shard(0).stable_frontier().await.unwrap();
        let cursor = log.shard(0).consumer("mailer").await.unwrap();
        cursor.ack(7).await.unwrap();
        cursor.ack(3).await.unwrap();
        assert_matches!(cursor.ack(11).await, Err(Error::BeyondWatermark { watermark: 10 }));

        disk.crash(Crash::PowerLoss);
        let log = reopen(&disk).await;
        assert_held(log.shard(0), 0, Holder::StableFrontier).await;
        assert_eq!(log.shard(0).consumer("mailer").await.unwrap().position(), 7);
    });
}

#[test]
fn the_ceiling_overtakes_a_consumer_but_never_a_materialiser() {
    simulate(async {
        let disk = SimDisk::new(1);
        let log = small(&disk).retention_bytes(9000).open("log").await.unwrap();
        let shard = log.shard(0);
        let consumer = shard.consumer("asleep").await.unwrap();
        let index = shard.materialiser("index").await.unwrap();
        fill(shard, 30).await;
        // Having read it all is not having applied it.
        read_all(shard).await.unwrap();
        assert_held(shard, 0, Holder::Materialiser("index".into())).await;

        index.ack(30).await.unwrap();
        assert_held(shard, 21, Holder::Consumer("asleep".into())).await;
        assert_matches!(consumer.reader().next_batch().await, Err(Error::Trimmed { first: 21 }));
    });
}

#[test]
fn a_fully_trimmed_shard_keeps_its_numbering_and_gives_its_space_back() {
    simulate(async {
        let (disk, log) = fresh().await;
        fill(log.shard(0), 10).await;
        log.shard(0).trim(10).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_secs(11)).await;
        assert_eq!(log.shard(0).status().retained_bytes, 0);
        assert!(segments(&disk, "log").len() <= 1);
        for _ in 0..2 {
            disk.crash(Crash::PowerLoss);
            assert_holds(reopen(&disk).await.shard(0), 10..10).await;
        }
        let log = reopen(&disk).await;
        fill(log.shard(0), 5).await;
        assert_holds(log.shard(0), 10..15).await;
    });
}

#[test]
fn cursor_names_are_text_with_one_role() {
    simulate(async {
        let (disk, log) = fresh().await;
        let shard = log.shard(0);
        let names = (0..40).map(|n| format!("../{n:02}\n\0é{}", "x".repeat(246)));
        for name in names.clone() {
            shard.consumer(&name).await.unwrap();
            assert_matches!(shard.materialiser(&name).await, Err(Error::Invalid(_)));
        }
        for name in ["", &"x".repeat(256)] {
            assert_matches!(shard.consumer(name).await, Err(Error::Invalid(_)));
        }
        disk.crash(Crash::PowerLoss);
        let cursors = reopen(&disk).await.shard(0).status().cursors;
        assert!(cursors.into_iter().map(|cursor| cursor.name).eq(names));
    });
}

#[test]
fn the_ceiling_counts_records_and_not_the_space_around_them() {
    simulate(async {
        let disk = SimDisk::new(1);
        let settings = small(&disk).retention_bytes(50_000);
        let log = settings.clone().open("log").await.unwrap();
        for _ in 0..20 {
            log.shard(0).append(&[7; 2104]).await.unwrap();
        }
        assert_held(log.shard(0), 0, Holder::Unconsumed).await;
        assert_eq!(log.shard(0).status().retained_bytes, 20 * 2152);
        log.close().await.unwrap();
        let log = settings.verify_bytes(0).open("log").await.unwrap();
        assert_held(log.shard(0), 0, Holder::Unconsumed).await;
    });
}
