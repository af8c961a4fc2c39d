//! A crash or a failure at every step of the disk, recovery's own included.

use std::time::Duration;

use fastrand::Rng;
use testkit::seeds;
use wal::Error;
use wal::sim::{Crash, SimDisk};

use crate::harness::{simulate, small};
use crate::workload::Promises;

/// Opens the log, checks it and works on it, for as long as the disk allows.
async fn live(disk: &SimDisk, promises: &Promises, seed: u64, appends: usize) {
    let settings = small(disk).max_waiting_bytes(6000).max_flushes(3);
    let outcome = async {
        let log = settings.open("log").await?;
        promises.check(&log).await?;
        promises.work(log.shard(0), seed, appends).await;
        log.close().await
    };
    if let Err(error @ Error::Damaged(_)) = outcome.await {
        panic!("{error}");
    }
}

async fn check_at_peace(disk: &SimDisk, promises: &Promises) {
    let log = small(disk).open("log").await.unwrap();
    promises.check(&log).await.unwrap();
    promises.write(log.shard(0), 0, 1).await;
    log.close().await.unwrap();
}

/// Runs `story` with a fault at step 0, 1, 2… until the first life ends without meeting it.
fn at_every_step(seed: u64, story: impl AsyncFn(&SimDisk, &Promises, u64)) {
    let steps = simulate(async {
        let disk = SimDisk::new(seed);
        live(&disk, &Promises::default(), seed, 4).await;
        disk.steps()
    });
    assert!(steps > 100, "only {steps} steps");
    for step in 0..steps {
        let (disk, promises) = (SimDisk::new(seed), Promises::default());
        simulate(async {
            story(&disk, &promises, step).await;
            disk.crash(Crash::PowerLoss);
            check_at_peace(&disk, &promises).await;
        });
    }
}

#[test]
fn a_crash_at_any_step_loses_nothing_acknowledged() {
    seeds::for_each(2, |seed| {
        for crash in [Crash::PowerLoss, Crash::Kill] {
            at_every_step(seed, async |disk, promises, step| {
                disk.crash_at(step, crash);
                live(disk, promises, seed, 4).await;
                assert_eq!(disk.crashes(), 1);
                live(disk, promises, seed + 1, 1).await;
            });
        }
    });
}

#[test]
fn a_failure_of_any_call_loses_nothing_acknowledged() {
    seeds::for_each(2, |seed| {
        at_every_step(seed, async |disk, promises, step| {
            disk.fail_at(step);
            live(disk, promises, seed, 4).await;
            // No crash in between: the cache still shows what a failed sync did not write.
            live(disk, promises, seed + 1, 1).await;
        });
    });
}

#[test]
fn a_second_crash_at_any_step_of_recovery_loses_nothing() {
    seeds::for_each(8, |seed| {
        let kinds = [Crash::PowerLoss, Crash::Kill];
        let (first, second) = (kinds[seed as usize % 2], kinds[seed as usize / 2 % 2]);
        for step in 0.. {
            let (disk, promises) = (SimDisk::new(seed), Promises::default());
            let recovered = simulate(async {
                disk.crash_at(Rng::with_seed(seed).u64(80..160), first);
                live(&disk, &promises, seed, 8).await;
                disk.crash_at(disk.steps() + step, second);
                let recovered = small(&disk).open("log").await.is_ok();
                disk.crash(second);
                check_at_peace(&disk, &promises).await;
                recovered
            });
            if recovered {
                assert!(step > 20, "recovery took only {step} steps");
                break;
            }
        }
    });
}

/// Many lives, each with its own mix of faults.
async fn storm(disk: &SimDisk, seed: u64) {
    let (mut rng, promises) = (Rng::with_seed(seed), Promises::default());
    for _ in 0..8 {
        let crash = if rng.bool() { Crash::PowerLoss } else { Crash::Kill };
        disk.shorten_calls(rng.bool());
        disk.set_latency(Duration::from_millis(rng.u64(..2) * 20));
        disk.fail_randomly(if rng.u8(..3) == 0 { 0.005 } else { 0.0 });
        disk.set_capacity((rng.u8(..4) == 0).then(|| disk.used_bytes() + rng.u64(..20_000)));
        disk.crash_at(disk.steps() + rng.u64(..300), crash);
        live(disk, &promises, rng.u64(..1000), 8).await;
        disk.crash(crash);
    }
    disk.fail_randomly(0.0);
    disk.set_capacity(None);
    check_at_peace(disk, &promises).await;
}

#[test]
fn a_storm_of_faults_loses_nothing_and_revives_nothing() {
    seeds::for_each(150, |seed| simulate(storm(&SimDisk::new(seed), seed)));
}

#[test]
fn one_seed_gives_one_history() {
    let history = || {
        let disk = SimDisk::new(5);
        simulate(storm(&disk, 5));
        (disk.steps(), disk.files())
    };
    assert!(history() == history());
}

#[test]
fn guard_a_skipped_sync_is_caught() {
    let caught = seeds::find(20, |seed| {
        let disk = SimDisk::new(seed);
        disk.lie_about_syncs(true);
        let run = std::panic::AssertUnwindSafe(|| simulate(storm(&disk, seed)));
        std::panic::catch_unwind(run).err().map(drop)
    });
    assert!(caught.is_some());
}
