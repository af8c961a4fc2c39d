//! Two models, one for each kind of view: writers and a sweeper run the production [`CatchUp`]
//! against one key's log and view, one atomic step an action, under a budget of faults.
//!
//! [`CatchUp`]: crate::decide::CatchUp

mod system;
pub(crate) mod world;

use testkit::model::{NotLive, assert_safe, assert_violates, check_liveness};

use self::system::{CONFIRMED, Change, MARKER, ONCE, System, Weakening};
use crate::decide::Kind;

fn writes(kind: Kind) -> System {
    let script = &[Change::Write(2), Change::Write(1)];
    // A second fault multiplies the states many times over, so it waits for a longer search.
    let faults = if std::env::var_os("FERRY_SAMPLES").is_some() { 2 } else { 1 };
    System { kind, script, faults, resends: 0, weakening: None }
}

fn weakened(kind: Kind, weakening: Weakening) -> System {
    System { weakening: Some(weakening), ..writes(kind) }
}

fn assert_sound(kind: Kind) {
    let deletion = &[Change::Write(1), Change::Delete, Change::Write(1)];
    for system in [
        writes(kind),
        System { faults: 3, script: &[Change::Write(3)], ..writes(kind) },
        System { faults: 2, resends: 1, script: &[Change::Write(3)], ..writes(kind) },
        System { faults: 1, script: deletion, ..writes(kind) },
    ] {
        check_liveness(&system, |state| system.has_caught_up(state)).unwrap();
        assert_safe(system);
    }
}

/// With no sweeper and no resend nothing goes wrong, but something is left undone.
fn assert_safe_but_stuck(kind: Kind) {
    let system = weakened(kind, Weakening::NoResume);
    let verdict = check_liveness(&system, |state| system.view_is_whole(state));
    assert!(matches!(verdict, Err(NotLive::Stuck(_))), "{verdict:?}");
    assert_safe(system);
    let calm = System { faults: 0, ..system };
    check_liveness(&calm, |state| calm.view_is_whole(state)).unwrap();
}

#[test]
fn model_projected() {
    assert_sound(Kind::Record);
}

#[test]
fn model_partial() {
    assert_sound(Kind::Rows);
}

#[test]
fn guard_projected_unfenced_project() {
    assert_violates(weakened(Kind::Record, Weakening::Unconditional), ONCE);
}

#[test]
fn guard_projected_early_answer() {
    assert_violates(weakened(Kind::Record, Weakening::EarlyAnswer), CONFIRMED);
}

#[test]
fn guard_projected_no_resume() {
    assert_safe_but_stuck(Kind::Record);
}

#[test]
fn guard_partial_unconditional_rows() {
    assert_violates(weakened(Kind::Rows, Weakening::Unconditional), ONCE);
}

#[test]
fn guard_partial_early_clear() {
    assert_violates(weakened(Kind::Rows, Weakening::EarlyClear), MARKER);
}

#[test]
fn guard_partial_unfenced_clear() {
    assert_violates(weakened(Kind::Rows, Weakening::UnfencedClear), MARKER);
}

#[test]
fn guard_partial_no_resume() {
    assert_safe_but_stuck(Kind::Rows);
}
