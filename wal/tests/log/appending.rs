//! Order, groups, limits, backpressure, draining and failure.

use std::assert_matches;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use wal::sim::{Crash, SimDisk};
use wal::{Error, Log};

use crate::harness::{fill, fresh, read_all, reopen, settle, simulate, small};

/// A log whose budget takes two records of 96 bytes, on a disk whose syncs hang.
async fn congested() -> (SimDisk, Log) {
    let disk = SimDisk::new(1);
    let log = small(&disk).max_waiting_bytes(200).open("log").await.unwrap();
    log.shard(0).append(b"first").await.unwrap();
    settle().await;
    disk.hold_syncs(true);
    (disk, log)
}

#[test]
fn offsets_follow_the_calls_and_appends_share_syncs() {
    simulate(async {
        let log = Log::builder().disk(SimDisk::new(1)).shards(2).open("log").await.unwrap();
        for shard in log.shards() {
            let appends: Vec<_> = (0..500_u64).map(|n| shard.append(&n.to_le_bytes())).collect();
            let offsets = join_all(appends.into_iter().rev()).await;
            assert!(offsets.into_iter().map(Result::unwrap).eq((0..500).rev()));
            let records = read_all(shard).await.unwrap();
            assert!(records.iter().all(|(offset, data)| *data == offset.to_le_bytes()));
            assert_eq!((shard.status().appends, shard.status().syncs), (500, 1));
        }
    });
}

#[test]
fn groups_and_records_may_be_empty() {
    simulate(async {
        let (_, log) = fresh().await;
        let shard = log.shard(0);
        assert_eq!(shard.append_group(&["a", "", "c"]).await.unwrap(), 0);
        assert_eq!(shard.append_group(&[""; 0]).await.unwrap(), 3);
        assert_eq!(shard.append(b"").await.unwrap(), 3);
        let data: Vec<_> = read_all(shard).await.unwrap().into_iter().map(|(_, it)| it).collect();
        assert_eq!(data, [&b"a"[..], b"", b"c", b""]);
    });
}

#[test]
fn the_largest_record_is_taken_and_a_larger_one_refused() {
    simulate(async {
        let disk = SimDisk::new(1);
        let settings = small(&disk).max_record_bytes(3 << 20).max_waiting_bytes(1000);
        let log = settings.open("log").await.unwrap();
        let (shard, largest) = (log.shard(0), vec![7; 3 << 20]);
        fill(shard, 3).await;
        let refused = shard.append(&vec![7; (3 << 20) + 1]).await;
        assert_matches!(refused, Err(Error::TooLarge { size, limit }) if size == limit + 1);
        let group = shard.append_group(&[&largest[1..], b""]).await;
        assert_matches!(group, Err(Error::TooLarge { .. }));
        assert_eq!(shard.append(&largest).await.unwrap(), 3);

        disk.crash(Crash::PowerLoss);
        let log = small(&disk).max_record_bytes(10).open("log").await.unwrap();
        assert!(read_all(log.shard(0)).await.unwrap()[3].1 == largest);
    });
}

#[test]
fn nothing_is_acknowledged_or_readable_before_its_sync() {
    simulate(async {
        let (disk, log) = congested().await;
        let mut append = log.shard(0).append(b"second");
        settle().await;
        assert!((&mut append).now_or_never().is_none());
        assert_eq!(read_all(log.shard(0)).await.unwrap().len(), 1);
        disk.hold_syncs(false);
        assert_eq!(append.await.unwrap(), 1);
    });
}

#[test]
fn appends_over_the_budget_park_in_order_and_dropping_leaves_no_hole() {
    simulate(async {
        let (disk, log) = congested().await;
        let shard = log.shard(0);
        let [admitted, second, parked, fourth] = [1, 2, 3, 4].map(|n| shard.append(&[n; 96]));
        let small = shard.append(&[5]);
        assert_eq!((shard.status().waiting_bytes, shard.status().parked), (200, 3));
        drop((admitted, parked));
        disk.hold_syncs(false);
        let offsets = join_all([second, fourth, small]).await;
        assert!(offsets.into_iter().map(Result::unwrap).eq(2..5));
        let records = read_all(shard).await.unwrap();
        assert!(records[1..].iter().map(|(_, data)| data[0]).eq([1, 2, 4, 5]));
    });
}

#[test]
fn a_drain_releases_the_parked_at_once_and_waits_for_the_admitted() {
    simulate(async {
        let (disk, log) = congested().await;
        let shard = log.shard(0);
        let tail = tokio::spawn(shard.tail(0).count());
        let [admitted, _, parked] = [1, 2, 3].map(|n| shard.append(&[n; 96]));
        let mut drained = Box::pin(log.drain());
        assert_matches!(parked.await, Err(Error::Closed));
        assert_matches!(shard.append(b"late").await, Err(Error::Closed));
        settle().await;
        assert!((&mut drained).now_or_never().is_none());

        disk.hold_syncs(false);
        drained.await;
        assert_eq!(admitted.now_or_never().unwrap().unwrap(), 1);
        assert_eq!(tail.await.unwrap(), 3);
        shard.consumer("late").await.unwrap().ack(3).await.unwrap();
    });
}

#[test]
fn closing_or_dropping_the_log_finishes_its_very_first_append() {
    simulate(async {
        let (disk, log) = fresh().await;
        let append = log.shard(0).append(b"one");
        drop(log);
        assert_eq!(append.await.unwrap(), 0);

        let log = reopen(&disk).await;
        let append = log.shard(0).append(b"two");
        log.close().await.unwrap();
        assert_eq!(append.await.unwrap(), 1);
        assert_matches!(log.shard(0).reader(0).next_batch().await, Err(Error::Closed));
        assert_matches!(log.shard(0).consumer("late").await, Err(Error::Closed));
        assert_eq!(reopen(&disk).await.shard(0).offsets(), 0..2);
    });
}

#[test]
fn a_failed_sync_stops_the_shard_and_every_waiter_hears() {
    simulate(async {
        let (disk, log) = congested().await;
        let shard = log.shard(0);
        let written = shard.append(&[1; 96]);
        settle().await;
        let (queued, parked) = (shard.append(&[2; 96]), shard.append(&[3; 96]));
        let tail = tokio::spawn(shard.tail(1).collect::<Vec<_>>());
        disk.fail_at(disk.steps());
        disk.hold_syncs(false);

        assert!(written.await.unwrap_err().may_be_durable());
        for append in [queued, parked, shard.append(b"later")] {
            assert_matches!(append.await, Err(Error::Stopped(_)));
        }
        assert_matches!(tail.await.unwrap()[..], [Err(Error::Stopped(_))]);
        assert!(shard.status().failure.unwrap().to_string().contains("cannot sync"));
        assert_eq!(read_all(shard).await.unwrap().len(), 1);
        let steps = disk.steps();
        assert_matches!(log.close().await, Err(Error::Stopped(_)));
        assert_eq!(disk.steps(), steps, "nothing is written or synced after the failure");
    });
}

#[test]
fn overlapping_flushes_lose_nothing_acknowledged() {
    let mut overlapped = false;
    testkit::seeds::for_each(30, |seed| {
        simulate(async {
            let (disk, ms) = (SimDisk::new(seed), std::time::Duration::from_millis(1));
            let settings = Log::builder().disk(disk.clone()).max_flushes(3);
            let log = settings.clone().open("log").await.unwrap();
            log.shard(0).append(&vec![0; 2 << 20]).await.unwrap();
            settle().await;
            disk.hold_syncs(true);
            let (mut appends, before) = (Vec::new(), disk.steps());
            for n in 1..=3 {
                appends.push(log.shard(0).append(&vec![n; 300_001]));
                tokio::time::sleep(ms).await;
            }
            overlapped |= disk.steps() - before == 3;
            disk.fail_at(disk.steps() + seed % 5);
            disk.hold_syncs(false);
            let answers = join_all(appends).await;
            assert!(answers.is_sorted_by_key(Result::is_err), "an acknowledgement passed a hole");

            disk.crash(Crash::PowerLoss);
            disk.fail_at(0);
            let end = settings.open("log").await.unwrap().shard(0).offsets().end;
            assert!(answers.into_iter().flatten().all(|offset| offset < end));
        });
    });
    assert!(overlapped);
}

#[test]
fn appends_fail_when_the_runtime_of_an_async_disk_is_gone() {
    let (_, log) = simulate(fresh());
    assert_matches!(log.shard(0).append_blocking(b"late"), Err(Error::Stopped(_)));
    assert!(simulate(log.close()).is_err());
}

#[test]
fn bad_settings_are_refused_by_name() {
    simulate(async {
        let (disk, log) = fresh().await;
        log.close().await.unwrap();
        for (name, settings) in [
            ("shards", small(&disk).shards(0)),
            ("shards", small(&disk).shards(2)),
            ("segment_bytes", small(&disk).segment_bytes(100)),
            ("max_record_bytes", small(&disk).max_record_bytes(2 << 30)),
            ("max_waiting_bytes", small(&disk).max_waiting_bytes(0)),
            ("max_flushes", small(&disk).max_flushes(0)),
        ] {
            let refused = settings.open("log").await;
            assert_matches!(refused, Err(Error::Invalid(why)) if why.starts_with(name));
        }
    });
}
