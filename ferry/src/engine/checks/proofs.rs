//! The configurations that are checked, and the guards that show the checks can fail.

use std::time::Duration;

use testkit::model::{NotLive, assert_safe, assert_violates, check_liveness};

use super::model::{Flaw, Shell};
use super::world::{self, Input, Stage, World};
use crate::engine::Settings;

/// Each input is a key, a weight and a rank.
fn shell(mut settings: Settings<()>, per_key: bool, inputs: &[(u8, usize, u8)]) -> Shell {
    settings.weigh = Some(std::sync::Arc::new(|()| 0));
    (settings.max_batch_size, settings.max_batch_weight) = (2, Some(4));
    (settings.max_queued, settings.max_queued_per_key) = (3, Some(2));
    settings.max_in_flight = 2;
    let limits = settings.check().expect("good settings").limits;
    let inputs = inputs.iter().map(|&(key, weight, rank)| Input { key, weight, rank }).collect();
    Shell { limits, per_key, inputs, faults: 2, flaw: None }
}

fn plain(max_delay: Duration) -> Shell {
    let mut settings = Settings::one_lane();
    settings.max_delay = max_delay;
    shell(settings, false, &[(0, 1, 0), (0, 1, 0), (0, 5, 0), (0, 1, 0), (0, 3, 0)])
}

fn per_key(direct_calls: bool, max_delay: Duration) -> Shell {
    let mut settings = Settings::per_key();
    (settings.direct_calls, settings.max_delay) = (direct_calls, max_delay);
    let inputs = [(0, 1, 1), (0, 1, 2), (1, 5, 0), (0, 1, 0), (2, 1, 0), (0, 1, 0)];
    // A direct call takes no room, so it needs one more input to fill the key's share.
    let direct = direct_calls && max_delay.is_zero();
    shell(settings, true, &inputs[..5 + usize::from(direct)])
}

const NOW: Duration = Duration::ZERO;
const LATER: Duration = Duration::from_nanos(1);

fn assert_correct(shell: Shell) {
    let live = check_liveness(&shell, World::is_settled).expect("every run settles");
    println!("{live} states");
    assert_eq!(assert_safe(shell), live);
}

fn assert_strands_a_caller(shell: Shell, flaw: Flaw) {
    let answered = |world: &World| {
        let waits = |stage| matches!(stage, Stage::Waiting { .. } | Stage::Direct(_) | Stage::Sent);
        world.callers.iter().all(|caller| caller.left || !waits(caller.stage))
    };
    let verdict = check_liveness(&Shell { flaw: Some(flaw), faults: 1, ..shell }, answered);
    assert!(matches!(verdict, Err(NotLive::Stuck(_))), "{verdict:?}");
}

#[test]
fn model_plain() {
    assert_correct(plain(NOW));
}

#[test]
fn model_plain_with_a_delay() {
    assert_correct(plain(LATER));
}

#[test]
fn model_per_key() {
    assert_correct(per_key(true, NOW));
}

#[test]
fn model_per_key_without_direct_calls() {
    assert_correct(per_key(false, NOW));
}

#[test]
fn model_per_key_with_a_delay() {
    assert_correct(Shell { faults: 1, ..per_key(true, LATER) });
}

#[test]
fn guard_unserialised_admission() {
    assert_strands_a_caller(plain(NOW), Flaw::UnserialisedAdmission);
}

#[test]
fn guard_no_cleanup_on_interrupt() {
    assert_strands_a_caller(plain(NOW), Flaw::NoCleanupOnInterrupt);
}

#[test]
fn guard_non_atomic_take() {
    assert_strands_a_caller(plain(NOW), Flaw::NonAtomicTake);
}

#[test]
fn guard_per_key_non_atomic_take() {
    assert_strands_a_caller(per_key(true, NOW), Flaw::NonAtomicTake);
}

#[test]
fn guard_per_key_non_atomic_admission() {
    assert_strands_a_caller(per_key(true, NOW), Flaw::NonAtomicAdmission);
}

#[test]
fn guard_per_key_unsorted() {
    assert_violates(Shell { flaw: Some(Flaw::Unsorted), ..per_key(true, NOW) }, world::IN_ORDER);
}

#[test]
fn guard_per_key_no_busy_guard() {
    let mut shell = per_key(false, NOW);
    shell.limits.one_call_per_lane = false;
    assert_violates(shell, world::ONE_CALL_PER_KEY);
}

#[test]
fn guard_per_key_no_direct_guard() {
    let shell = Shell { flaw: Some(Flaw::NoDirectGuard), ..per_key(true, NOW) };
    assert_violates(shell, world::ONE_CALL_PER_KEY);
}

#[test]
fn guard_per_key_no_await_call() {
    let shell = Shell { flaw: Some(Flaw::NoAwaitCall), ..per_key(true, NOW) };
    assert_violates(shell, world::ONE_CALL_PER_KEY);
}
