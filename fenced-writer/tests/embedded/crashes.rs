//! A crash or a failure at each step between log, index and cursor.

use fastrand::Rng;
use fenced_writer::MemoryStore;
use fenced_writer::embedded::sim::Crash;
use fenced_writer::store::StoreError;
use testkit::seeds;

use crate::harness::{Machine, simulate};
use crate::operations::{Operation, contents};

const CALLS: usize = 45;

/// Makes calls until a fault, reopens, and says whether the store then holds exactly what was
/// acknowledged, with or without the one call in doubt. Also returns the steps before reopening.
fn survives(seed: u64, then: Crash, arm: impl FnOnce(&Machine)) -> (bool, [u64; 2]) {
    simulate(async {
        let (machine, oracle) = (Machine::new(seed).slow(), MemoryStore::new());
        let (mut random, mut in_doubt) = (Rng::with_seed(seed), None);
        arm(&machine);
        if let Ok(store) = machine.try_open().await {
            for _ in 0..CALLS {
                let operation = Operation::draw(&mut random, &oracle).await;
                match operation.clone().run(&store).await {
                    Ok(answer) => assert_eq!(answer, operation.run(&oracle).await.unwrap()),
                    Err(error) => {
                        in_doubt = matches!(error, StoreError::Unknown(_)).then_some(operation);
                        break;
                    }
                }
            }
            let _ = store.close().await;
        }
        let steps = [machine.disk.steps(), machine.index.steps()];
        machine.crash(then);
        machine.disk.fail_at(u64::MAX);
        machine.index.fail_at(u64::MAX);
        machine.disk.crash_at(u64::MAX, then);
        machine.index.crash_at(u64::MAX, then);

        let Ok(store) = machine.try_open().await else { return (false, steps) };
        let recovered = contents(&store).await;
        if let Some(operation) = in_doubt
            && recovered != contents(&oracle).await
        {
            operation.run(&oracle).await.unwrap();
        }
        let mut is_right = recovered == contents(&oracle).await;
        // What was replayed now lands on whatever part of it the index already had.
        store.materialise().await.unwrap();
        is_right &= contents(&store).await == recovered;
        (is_right, steps)
    })
}

fn at_each_step(device: usize, then: Crash, arm: impl Fn(&Machine, u64)) {
    seeds::for_each(1, |seed| {
        let (is_right, steps) = survives(seed, then, |_| {});
        assert!(is_right && steps[device] > 60, "{steps:?}");
        for step in 0..steps[device] {
            assert!(survives(seed, then, |machine| arm(machine, step)).0, "at step {step}");
        }
    });
}

#[test]
fn power_lost_at_each_step_of_the_log() {
    at_each_step(0, Crash::PowerLoss, |machine, step| {
        machine.disk.crash_at(step, Crash::PowerLoss)
    });
}

#[test]
fn a_failure_at_each_step_of_the_log() {
    at_each_step(0, Crash::Kill, |machine, step| machine.disk.fail_at(step));
}

#[test]
fn power_lost_at_each_step_of_the_index() {
    at_each_step(1, Crash::PowerLoss, |machine, step| {
        machine.index.crash_at(step, Crash::PowerLoss)
    });
}

#[test]
fn a_failure_at_each_step_of_the_index() {
    at_each_step(1, Crash::Kill, |machine, step| machine.index.fail_at(step));
}

#[test]
fn guard_embedded_skipped_sync() {
    let lost = seeds::find(20, |seed| {
        let arm = |machine: &Machine| {
            machine.disk.lie_about_syncs(true);
            machine.index.crash_at(40, Crash::PowerLoss);
        };
        (!survives(seed, Crash::PowerLoss, arm).0).then_some(())
    });
    assert!(lost.is_some());
}
