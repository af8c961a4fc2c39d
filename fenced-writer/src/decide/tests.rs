//! The exact edges of the cores' rules, which whole stories rarely land on.

use std::time::Duration;

use tokio::time::Instant;

use super::doubt::{Failure, Role, Trail};
use super::{Contention, Retry};
use crate::limits::MIN_RETENTION;
use crate::store::{Micros, StoreError};
use crate::{CommitId, Error, Extent, Fence};

const OURS: CommitId = CommitId(1);
const POSITION: u64 = 5;

/// The trail of a write whose commit, for [`POSITION`], failed at time zero.
fn after(error: &StoreError) -> Trail {
    let mut trail = Trail::default();
    trail.failed(Failure { commit: OURS, time: Micros(0), error }, Role::Author, POSITION);
    trail
}

fn log(origin: u64, floor: u64) -> Extent {
    let fence = |length| Fence { length, commit: CommitId(2) };
    Extent { origin, floor: fence(floor), fence: fence(20) }
}

fn is_in_doubt(trail: &Trail) -> bool {
    matches!(trail.qualify(Error::Invalid("not applied")), Error::Unknown(_))
}

#[test]
fn a_read_ends_a_refusals_doubt_unless_the_entry_may_have_come_and_gone() {
    let old = MIN_RETENTION.as_micros() as u64;
    for (origin, floor, age, stays) in [
        (0, 0, old, false),
        // The deletion took the write's own position, or the one after it.
        (POSITION + 1, POSITION + 1, 0, false),
        (POSITION + 2, POSITION + 2, 0, true),
        (POSITION + 3, POSITION + 3, 0, true),
        // Retention stopped short of the position, could not have reached it yet, or may have.
        (0, POSITION, old, false),
        (0, POSITION + 1, old - 1, false),
        (0, POSITION + 1, old, true),
    ] {
        let mut trail = after(&StoreError::Refused);
        trail.read(None, log(origin, floor), Micros(age));
        assert_eq!(is_in_doubt(&trail), stays, "origin {origin}, floor {floor}, age {age}");
    }
}

#[test]
fn a_write_in_doubt_is_withheld_once_its_position_is_gone() {
    let trail = after(&StoreError::unknown("lost"));
    let is_withheld = |floor| trail.withheld(log(0, floor)).is_some();
    assert_eq!([0, POSITION, POSITION + 1].map(is_withheld), [false, false, true]);
}

#[test]
fn finding_anothers_entry_ends_only_a_refusals_doubt_and_finding_our_own_none() {
    let (refused, lost, theirs) = (StoreError::Refused, StoreError::unknown("lost"), CommitId(2));
    for (error, commit, stays) in
        [(&refused, theirs, false), (&refused, OURS, true), (&lost, theirs, true)]
    {
        let mut trail = after(error);
        trail.read(Some(commit), log(0, 0), Micros(0));
        assert_eq!(is_in_doubt(&trail), stays, "{error}, {commit:?}");
    }
}

#[test]
fn refusals_are_retried_at_once_twice_and_then_after_pauses_that_do_not_grow() {
    let (mut retry, now) = (Retry::default(), Instant::now());
    let mut refuse = |seed| {
        let pause = retry.after(&StoreError::Refused, now, Duration::MAX, seed);
        (pause.unwrap().as_micros(), retry.wants_a_turn())
    };
    assert_eq!([0, 0].map(&mut refuse), [(0, false), (0, true)]);
    let pauses = [0, 7999, 8000, 8100].map(|seed| refuse(seed).0);
    assert_eq!(pauses, [2000, 9999, 2000, 2100]);
}

#[test]
fn contention_ends_after_as_many_quiet_batches_as_it_had_busy_ones_up_to_four() {
    for (busy, quiet) in [(0, 0), (1, 1), (3, 3), (300, 4)] {
        let mut contention = Contention::default();
        (0..busy).for_each(|_| contention.note(true));
        for _ in 0..quiet {
            assert!(contention.wants_a_turn());
            contention.note(false);
        }
        assert!(!contention.wants_a_turn());
    }
}
