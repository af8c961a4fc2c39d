//! Moving a shard between directories.

use std::assert_matches;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join;
use testkit::seeds;
use tokio::task::yield_now;
use wal::sim::{Crash, SimDisk};
use wal::{Error, Holder, Log, Shard};

use crate::harness::{
    assert_holds, fill, fresh, record, reopen, segments, settle, simulate, small,
};
use crate::workload::Promises;

async fn until_copied(shard: &Shard, offset: u64) {
    while shard.status().moving.unwrap().copied < offset {
        yield_now().await;
    }
}

/// A log of 60 records that lost power after copying 45 of them to `away`.
async fn interrupted() -> SimDisk {
    let (disk, log) = fresh().await;
    fill(log.shard(0), 60).await;
    drop(log.shard(0).move_to("away"));
    until_copied(log.shard(0), 45).await;
    disk.crash(Crash::PowerLoss);
    disk
}

#[test]
fn appends_readers_cursors_and_pins_go_there_and_back() {
    simulate(async {
        let (disk, log) = fresh().await;
        let shard = log.shard(0);
        let (cursor, pin) = (shard.consumer("mailer").await.unwrap(), shard.pin(4).unwrap());
        let tail = tokio::spawn(shard.tail(0).collect::<Vec<_>>());
        fill(shard, 20).await;
        for (to, from) in [("away", "log"), ("far", "away"), ("log/", "far")] {
            let (moved, ()) = join(shard.move_to(to), fill(shard, 100)).await;
            moved.unwrap();
            cursor.ack(shard.offsets().end - 10).await.unwrap();
            assert!(segments(&disk, from).is_empty() && shard.status().moving.is_none());
            assert_holds(shard, 4..shard.offsets().end).await;
        }
        shard.move_to("log").await.unwrap();
        log.drain().await;
        let read = tail.await.unwrap().into_iter().map(|read| read.unwrap().data);
        assert!(read.eq((0..320).map(record)));

        disk.crash(Crash::PowerLoss);
        drop(pin);
        let log = reopen(&disk).await;
        settle().await;
        assert_holds(log.shard(0), 310..320).await;
    });
}

#[test]
fn an_empty_or_fully_trimmed_shard_keeps_its_numbering() {
    for (records, idle) in [(0, 0), (10, 0), (10, 11)] {
        simulate(async {
            let (disk, log) = fresh().await;
            fill(log.shard(0), records).await;
            log.shard(0).trim(records).await.unwrap();
            tokio::time::sleep(Duration::from_secs(idle)).await;
            log.shard(0).move_to("away").await.unwrap();

            disk.crash(Crash::PowerLoss);
            // Nothing of the old home is needed any more.
            disk.tamper("log/shard-0000/state.a", None);
            disk.tamper("log/shard-0000/state.b", None);
            let log = reopen(&disk).await;
            fill(log.shard(0), 4).await;
            assert_holds(log.shard(0), records..records + 4).await;
        });
    }
}

#[test]
fn a_move_that_runs_out_of_space_harms_nothing_and_resumes() {
    simulate(async {
        let (disk, log) = fresh().await;
        fill(log.shard(0), 30).await;
        disk.set_capacity(Some(disk.used_bytes() + 20_000));
        assert_matches!(log.shard(0).move_to("away").await, Err(Error::Full));
        assert_holds(log.shard(0), 0..30).await;
        disk.set_capacity(None);
        log.shard(0).move_to("away").await.unwrap();
        assert_holds(log.shard(0), 0..30).await;
    });
}

#[test]
fn a_move_durably_holds_the_trim_until_it_is_abandoned() {
    simulate(async {
        let disk = interrupted().await;
        let log = reopen(&disk).await;
        let shard = log.shard(0);
        assert_eq!(shard.trim(50).await.unwrap(), 0);
        assert_eq!(shard.status().held_by, Some(Holder::Move));
        assert_matches!(shard.move_to("far").await, Err(Error::NotMoved(_)));
        shard.abandon_move().await.unwrap();
        assert_holds(shard, 50..60).await;

        // The copy from the abandoned move is stale, and is rebuilt.
        shard.move_to("away").await.unwrap();
        assert_holds(shard, 50..60).await;
        assert!(segments(&disk, "away").len() <= 5);
    });
}

#[test]
fn a_move_resumes_just_past_what_the_target_holds() {
    simulate(async {
        let disk = interrupted().await;
        let log = reopen(&disk).await;
        let (shard, held) = (log.shard(0), segments(&disk, "away").len());
        let moved = tokio::spawn(shard.move_to("away"));
        while let Some(moving) = shard.status().moving {
            assert!(moving.copied == 0 || moving.copied >= 42, "{moving:?}");
            assert!(segments(&disk, "away").len() >= held - 1);
            yield_now().await;
        }
        moved.await.unwrap().unwrap();
        assert_holds(shard, 0..60).await;
    });
}

#[test]
fn a_target_that_is_no_clean_prefix_is_rebuilt() {
    for contents in [None, Some(vec![7; 4096])] {
        simulate(async {
            let disk = interrupted().await;
            disk.tamper(&segments(&disk, "away")[3], contents);
            let log = reopen(&disk).await;
            log.shard(0).move_to("away").await.unwrap();
            assert_holds(log.shard(0), 0..60).await;
        });
    }
}

#[test]
fn a_target_with_other_data_is_refused_and_left_alone() {
    simulate(async {
        let (disk, log) = fresh().await;
        fill(log.shard(0), 5).await;
        log.close().await.unwrap();
        for (file, bytes) in disk.files() {
            disk.tamper(file.to_str().unwrap().replace("log", "backup"), Some(bytes));
        }
        small(&disk).open("stranger").await.unwrap().close().await.unwrap();
        let _in_use = small(&disk).open("open").await.unwrap();
        let others = || disk.files().into_iter().filter(|(file, _)| !file.starts_with("log"));
        let (log, before) = (reopen(&disk).await, others().collect::<Vec<_>>());
        for to in ["backup", "stranger", "open"] {
            let refused = log.shard(0).move_to(to).await;
            assert_matches!(refused, Err(Error::NotMoved(_) | Error::Locked(_)));
            assert!(log.shard(0).status().moving.is_none() && others().eq(before.clone()));
        }
    });
}

#[test]
fn a_stale_copy_is_never_taken_for_the_home() {
    simulate(async {
        let disk = interrupted().await;
        let partial: Vec<_> =
            disk.files().into_iter().filter(|it| it.0.starts_with("away")).collect();
        let log = reopen(&disk).await;
        log.shard(0).move_to("away").await.unwrap();
        log.close().await.unwrap();
        partial.into_iter().for_each(|(file, bytes)| disk.tamper(file, Some(bytes)));
        let opened = small(&disk).open("log").await;
        assert_matches!(opened, Err(Error::Damaged(it)) if it.reason.contains("stale"));
    });
}

#[test]
fn abandoning_or_closing_at_any_moment_strands_no_append() {
    let (mut abandoned, mut too_late) = (0, 0);
    for (turns, close) in (0..130).flat_map(|turns| [(turns, false), (turns, true)]) {
        simulate(async {
            let (disk, log) = fresh().await;
            let shard = log.shard(0);
            fill(shard, 4).await;
            let moved = shard.move_to("away");
            for _ in 0..turns {
                yield_now().await;
            }
            let append = shard.append(&record(4));
            if close {
                drop(log.close());
            } else if shard.abandon_move().await.is_err() {
                too_late += 1;
            }
            let (appended, moved) = join(append, moved).await;
            assert!(appended.is_ok() || (close && matches!(appended, Err(Error::Closed))));
            abandoned += u32::from(matches!(moved, Err(Error::NotMoved(_))));
            drop(log.close().await);
            assert_holds(reopen(&disk).await.shard(0), 0..4 + u64::from(appended.is_ok())).await;
        });
    }
    assert!(abandoned > 0 && too_late > 0);
}

#[test]
fn an_acknowledgement_confirmed_at_any_moment_reaches_the_new_home() {
    for turns in 0..150 {
        simulate(async {
            let (disk, log) = fresh().await;
            let shard = log.shard(0);
            let cursor = shard.consumer("mailer").await.unwrap();
            fill(shard, 4).await;
            drop(shard.move_to("away"));
            for _ in 0..turns {
                yield_now().await;
            }
            cursor.ack(3).await.unwrap();
            disk.crash(Crash::PowerLoss);
            assert_eq!(reopen(&disk).await.shard(0).status().cursors[0].position, 3);
        });
    }
}

/// Works on the log while it moves there and back, finishing first any move that had begun.
async fn wander(disk: &SimDisk, promises: &Promises, seed: u64) -> Result<Log, Error> {
    let log = small(disk).open("log").await?;
    promises.check(&log).await?;
    let shard = log.shard(0);
    let moves = async {
        if shard.status().moving.is_some_and(|moving| moving.to != "away") {
            shard.move_to("log").await?;
        }
        shard.move_to("away").await?;
        shard.move_to("log").await
    };
    join(promises.work(shard, seed, 4), moves).await.1?;
    Ok(log)
}

/// Meets each step of a move with this crash, or else with a failed call.
fn at_every_step(crash: Option<Crash>) {
    seeds::for_each(1, |seed| {
        for step in 0.. {
            let (disk, promises) = (SimDisk::new(seed), Promises::default());
            let was_reached = simulate(async {
                promises.write(reopen(&disk).await.shard(0), seed, 6).await;
                settle().await;
                let at = disk.steps() + step;
                crash.map_or_else(|| disk.fail_at(at), |crash| disk.crash_at(at, crash));
                let first = wander(&disk, &promises, seed).await.map(drop);
                assert!(!matches!(first, Err(Error::Damaged(_))), "{first:?}");
                settle().await;
                if disk.steps() <= at {
                    return false;
                }
                // A second crash, somewhere in recovery or the resumed move.
                disk.crash_at(disk.steps() + step * 7 % 150, Crash::PowerLoss);
                let second = wander(&disk, &promises, seed + 1).await.map(drop);
                assert!(!matches!(second, Err(Error::Damaged(_))), "{second:?}");
                disk.crash(Crash::PowerLoss);
                wander(&disk, &promises, seed + 2).await.unwrap();
                disk.crash(Crash::PowerLoss);
                promises.check(&reopen(&disk).await).await.unwrap();
                true
            });
            if !was_reached {
                assert!(step > 200, "only {step} steps");
                break;
            }
        }
    });
}

#[test]
fn a_power_loss_at_any_step_of_a_move_loses_nothing() {
    at_every_step(Some(Crash::PowerLoss));
}

#[test]
fn a_kill_at_any_step_of_a_move_loses_nothing() {
    at_every_step(Some(Crash::Kill));
}

#[test]
fn a_failure_at_any_step_of_a_move_loses_nothing() {
    at_every_step(None);
}
