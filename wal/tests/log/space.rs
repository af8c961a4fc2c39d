//! Space on disk, and the lack of it.

use std::assert_matches;

use wal::sim::{Crash, SimDisk};
use wal::{Error, Log, Shard};

use crate::harness::{assert_holds, fill, fresh, record, reopen, settle, simulate};

/// Appends until the disk is full, and returns where the shard ends.
async fn fill_up(shard: &Shard) -> u64 {
    loop {
        let end = shard.offsets().end;
        match shard.append(&record(end)).await {
            Ok(offset) => assert_eq!(offset, end),
            Err(Error::Full) => return end,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn a_full_disk_fails_appends_cleanly_until_a_trim_makes_room() {
    simulate(async {
        let (disk, log) = fresh().await;
        disk.set_capacity(Some(disk.used_bytes() + 30_000));
        let end = fill_up(log.shard(0)).await;
        assert_eq!(end, 21);
        disk.set_capacity(Some(disk.used_bytes()));
        assert_eq!(log.free_space().await.unwrap(), 0);

        disk.crash(Crash::PowerLoss);
        let log = reopen(&disk).await;
        let shard = log.shard(0);
        assert_eq!(fill_up(shard).await, end);
        assert_holds(shard, 0..end).await;
        shard.consumer("late").await.unwrap().ack(9).await.unwrap();
        assert_eq!(fill_up(shard).await, end + 9);
        disk.set_capacity(None);
        fill(shard, 9).await;
        assert_holds(shard, 9..end + 18).await;
    });
}

#[test]
fn a_disk_with_room_for_one_segment_serves_a_consumed_log() {
    simulate(async {
        let (disk, log) = fresh().await;
        disk.set_capacity(Some(disk.used_bytes() + 5000));
        for round in 1..=4 {
            assert_eq!(fill_up(log.shard(0)).await, round * 3);
            log.shard(0).trim(round * 3).await.unwrap();
        }
    });
}

#[test]
fn a_record_too_large_for_the_disk_does_not_block_smaller_ones() {
    simulate(async {
        let (disk, log) = fresh().await;
        disk.set_capacity(Some(100_000));
        fill(log.shard(0), 3).await;
        assert_matches!(log.shard(0).append(&vec![0; 200_000]).await, Err(Error::Full));
        fill(log.shard(0), 9).await;
    });
}

#[test]
fn cursors_that_do_not_fit_are_refused_and_the_others_go_on() {
    simulate(async {
        let (disk, log) = fresh().await;
        let shard = log.shard(0);
        fill(shard, 1).await;
        let cursor = shard.consumer("early").await.unwrap();
        disk.set_capacity(Some(disk.used_bytes()));
        let mut outcomes = Vec::new();
        for n in 0..20 {
            outcomes.push(shard.consumer(&format!("{n:255}")).await);
        }
        assert_matches!(outcomes[..], [Ok(_), .., Err(Error::Full)]);
        cursor.ack(1).await.unwrap();
    });
}

#[test]
fn a_small_log_is_small_and_a_trimmed_one_stays_so() {
    simulate(async {
        let disk = SimDisk::new(1);
        let log = Log::builder().disk(disk.clone()).open("log").await.unwrap();
        let shard = log.shard(0);
        fill(shard, 10).await;
        assert!(disk.used_bytes() <= 80 << 10);
        for _ in 0..300 {
            fill(shard, 10).await;
            shard.trim(shard.offsets().end).await.unwrap();
            settle().await;
            assert!(disk.used_bytes() <= 512 << 10);
        }
        let others = 16 << 10;
        assert_eq!(shard.status().disk_bytes + others, disk.used_bytes());
    });
}
