//! The table of recovery cases: what is a torn tail, and what is damage.

use std::assert_matches;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use testkit::seeds;
use wal::sim::{Crash, SimDisk};
use wal::{Damage, Error};

use crate::harness::{
    assert_holds, fill, fresh, read_all, record, reopen, segments, settle, simulate, small,
};

/// The size of the frame around one of `fill`'s records.
const FRAME: usize = 1048;

#[derive(Clone, Copy)]
enum Ending {
    Closed,
    Idle,
    Busy,
}

/// A log of 12 records, three in each of four segments, with an empty fifth.
async fn ended(ending: Ending) -> SimDisk {
    let (disk, log) = fresh().await;
    fill(log.shard(0), 10).await;
    // An acknowledgement records the watermark, here for the last time unless the log idles.
    log.shard(0).trim(0).await.unwrap();
    match ending {
        Ending::Busy => {
            log.shard(0).append(&record(10)).await.unwrap();
            log.shard(0).append(&record(11)).await.unwrap();
        }
        Ending::Idle => {
            fill(log.shard(0), 2).await;
            settle().await;
        }
        Ending::Closed => {
            fill(log.shard(0), 2).await;
            settle().await;
            log.close().await.unwrap();
        }
    }
    disk.crash(Crash::Kill);
    disk
}

fn edit(disk: &SimDisk, file: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.files()[file.as_ref()].clone();
    change(&mut bytes);
    disk.tamper(file, Some(bytes));
}

/// Asserts that opening fails for damage, and changes nothing.
async fn refusal(disk: &SimDisk) -> Arc<Damage> {
    let before = disk.files();
    let opened = small(disk).open("log").await;
    assert!(disk.files() == before, "the files were changed");
    match opened {
        Err(Error::Damaged(damage)) => damage,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_torn_zeroed_or_missing_last_frame_is_dropped_unaided() {
    let tears: [fn(&mut Vec<u8>); 4] = [
        |file| file[2 * FRAME + 600] ^= 1,
        |file| file[2 * FRAME..].fill(0),
        |file| file[2 * FRAME..].fill(0xff),
        |file| file.truncate(2 * FRAME + 13),
    ];
    for tear in tears {
        simulate(async {
            let disk = ended(Ending::Busy).await;
            edit(&disk, &segments(&disk, "log")[3], tear);
            let log = reopen(&disk).await;
            fill(log.shard(0), 5).await;
            assert_holds(log.shard(0), 0..16).await;
        });
    }
}

#[test]
fn a_later_frame_an_idle_moment_or_a_close_proves_a_flaw_to_be_damage() {
    for (ending, frame) in [(Ending::Busy, 1), (Ending::Idle, 2), (Ending::Closed, 2)] {
        for byte in [0, 28, 600] {
            simulate(async {
                let disk = ended(ending).await;
                let file = &segments(&disk, "log")[3];
                edit(&disk, file, |bytes| bytes[frame * FRAME + byte] ^= 0x80);
                let damage = refusal(&disk).await;
                let place = ((frame * FRAME) as u64, Some(9 + frame as u64));
                assert_eq!((&damage.file, (damage.position, damage.offset)), (file, place));
            });
        }
    }
}

#[test]
fn a_missing_emptied_or_swapped_segment_is_damage() {
    for ending in [Ending::Busy, Ending::Closed] {
        for (index, case) in (0..4).flat_map(|index| (0..3).map(move |case| (index, case))) {
            simulate(async {
                let disk = ended(ending).await;
                let files = segments(&disk, "log");
                let other = disk.files()[&files[(index + 1) % 4]].clone();
                disk.tamper(&files[index], [None, Some(vec![]), Some(other)][case].clone());
                assert_eq!(refusal(&disk).await.file, files[index]);
            });
        }
    }
}

#[test]
fn the_newest_segment_is_missed_even_if_it_was_empty() {
    simulate(async {
        let disk = ended(Ending::Idle).await;
        let newest = &segments(&disk, "log")[4];
        disk.tamper(newest, None);
        assert_eq!(&refusal(&disk).await.file, newest);
    });
}

#[test]
fn a_half_finished_trim_is_no_damage() {
    simulate(async {
        let disk = ended(Ending::Closed).await;
        let (oldest, before) = (&segments(&disk, "log")[0], disk.files());
        let log = reopen(&disk).await;
        log.shard(0).trim(7).await.unwrap();
        log.close().await.unwrap();
        disk.tamper(oldest, Some(before[oldest].clone()));
        assert_holds(reopen(&disk).await.shard(0), 7..12).await;
        assert!(!disk.files().contains_key(oldest));
    });
}

#[test]
fn one_copy_of_a_state_or_manifest_may_go_but_not_both() {
    for name in ["log/manifest", "log/shard-0000/state"] {
        for (one, other) in [("a", "b"), ("b", "a")] {
            simulate(async {
                let disk = ended(Ending::Closed).await;
                disk.tamper(format!("{name}.{one}"), None);
                reopen(&disk).await.close().await.unwrap();
                edit(&disk, format!("{name}.{other}"), |bytes| bytes[30] ^= 1);
                assert_holds(reopen(&disk).await.shard(0), 0..12).await;

                disk.crash(Crash::Kill);
                disk.tamper(format!("{name}.a"), None);
                disk.tamper(format!("{name}.b"), None);
                assert_eq!(refusal(&disk).await.file, Path::new(&format!("{name}.a")));
            });
        }
    }
}

#[test]
fn a_state_restored_from_an_older_backup_is_damage() {
    for (ending, more) in [(Ending::Closed, 1), (Ending::Closed, 7), (Ending::Busy, 1)] {
        simulate(async {
            let disk = ended(ending).await;
            let backup = disk.files();
            let log = reopen(&disk).await;
            fill(log.shard(0), more).await;
            log.close().await.unwrap();
            for name in ["log/shard-0000/state.a", "log/shard-0000/state.b"] {
                disk.tamper(name, Some(backup[Path::new(name)].clone()));
            }
            assert_eq!(refusal(&disk).await.reason, "it is older than the segments");
        });
    }
}

#[test]
fn damage_older_than_an_opening_checks_is_found_when_it_is_read() {
    simulate(async {
        let disk = ended(Ending::Closed).await;
        edit(&disk, &segments(&disk, "log")[0], |bytes| bytes[FRAME + 99] ^= 1);
        let log = small(&disk).verify_bytes(0).open("log").await.unwrap();
        let mut reader = log.shard(0).reader(0);
        assert_eq!(reader.next_batch().await.unwrap().unwrap().offsets(), 0..1);
        for _ in 0..2 {
            let read = reader.next_batch().await;
            assert_matches!(read, Err(Error::Damaged(it)) if it.offset == Some(1));
        }
    });
}

#[test]
fn what_lay_past_a_hole_never_comes_back() {
    simulate(async {
        let disk = SimDisk::new(1);
        let settings = wal::Log::builder().disk(disk.clone());
        let log = settings.clone().open("log").await.unwrap();
        // One flush of three frames, of which the first is torn.
        let appends = [1, 2, 3].map(|n| log.shard(0).append(&vec![n; 40_000]));
        futures::future::join_all(appends).await;
        disk.crash(Crash::Kill);
        edit(&disk, &segments(&disk, "log")[0], |bytes| bytes[512..1024].fill(0));

        // Its replacement ends just where the second frame starts.
        let log = settings.clone().open("log").await.unwrap();
        assert_eq!(log.shard(0).append(&vec![9; 40_000]).await.unwrap(), 0);
        disk.crash(Crash::Kill);
        assert!(disk.files()[&segments(&disk, "log")[0]][40_048..].starts_with(b"FRM1"));
        assert_eq!(settings.open("log").await.unwrap().shard(0).offsets(), 0..1);
    });
}

#[test]
fn fuzz_any_change_to_a_closed_log_is_harmless_or_reported() {
    let (mut harmless, mut reported) = (0, 0);
    let files = simulate(async { ended(Ending::Closed).await.files() });
    seeds::for_each(1000, |seed| {
        let (disk, mut rng) = (SimDisk::new(seed), Rng::with_seed(seed));
        files.iter().for_each(|(file, bytes)| disk.tamper(file, Some(bytes.clone())));
        for _ in 0..rng.usize(1..4) {
            edit(&disk, rng.choice(files.keys()).unwrap(), |bytes| {
                let at = rng.usize(..=bytes.len()) >> (3 * rng.u8(..3));
                let end = bytes.len().min(at + (1 << rng.u8(..12)));
                match rng.u8(..5) {
                    0 => bytes.truncate(at),
                    1 => bytes[at..end].fill(0xff),
                    2 => bytes.copy_within(at..end, 0),
                    3 => drop(bytes.drain(at..end)),
                    _ => rng.fill(&mut bytes[at..end]),
                }
            });
        }
        simulate(async {
            let opened = small(&disk).verify_bytes(rng.u64(..20_000)).open("log").await;
            match async { read_all(opened?.shard(0)).await }.await {
                Err(Error::Damaged(_)) => reported += 1,
                read => {
                    assert!(read.unwrap().into_iter().eq((0..12).map(|it| (it, record(it)))));
                    harmless += 1;
                }
            }
        });
    });
    assert!(seeds::is_replay() || (harmless > 0 && reported > 0));
}

#[test]
fn a_flaw_among_trimmed_records_is_no_damage() {
    let cases = [(0, 1, true), (99, 2, true), (FRAME + 5, 2, true), (FRAME + 99, 1, false)];
    let at_the_end = [(3 * 4096 + 2 * FRAME + 99, 12, true)];
    for (byte, first, is_harmless) in cases.into_iter().chain(at_the_end) {
        simulate(async {
            let disk = ended(Ending::Closed).await;
            let file = &segments(&disk, "log")[byte / 4096];
            let log = reopen(&disk).await;
            log.shard(0).trim(first).await.unwrap();
            log.close().await.unwrap();
            edit(&disk, file, |bytes| bytes[byte % 4096] ^= 1);
            if !is_harmless {
                return assert_eq!(refusal(&disk).await.offset, Some(first));
            }
            reopen(&disk).await.shard(0).move_to("away").await.unwrap();
            let log = reopen(&disk).await;
            fill(log.shard(0), 1).await;
            assert_holds(log.shard(0), first..13).await;
        });
    }
}

#[test]
fn a_file_cut_short_under_steady_load_is_damage() {
    simulate(async {
        let (disk, log) = fresh().await;
        for _ in 0..30 {
            log.shard(0).append(b"tick").await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        disk.crash(Crash::Kill);
        edit(&disk, &segments(&disk, "log")[0], |bytes| bytes.truncate(5 * 48));
        assert_eq!(refusal(&disk).await.offset, Some(5));
    });
}
