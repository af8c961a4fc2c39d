//! A fleet's retention, and the one rule that needs a clock, which the history checker has not.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use fenced_writer::store::Record;
use fenced_writer::{Extent, Key, Retention};

use crate::fleet::TICK;

/// How far ahead of [`now`] a process's clock may run.
pub(crate) const SKEW_MILLIS: u64 = 300;

pub(crate) fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(1) + turmoil::sim_elapsed().unwrap_or_default()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pruning {
    keep_last: u64,
    min_age: Duration,
    /// Whether rows go with their entries.
    pub(crate) trims: bool,
}

impl Pruning {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let min_age = Duration::from_millis(rng.u64(1000..1400));
        Self { keep_last: rng.u64(0..4), min_age, trims: rng.bool() }
    }

    pub(crate) fn retention(self) -> Retention {
        Retention::by_count(self.keep_last, self.min_age).expect("the age is over the minimum")
    }
}

/// Watches that no entry goes before the minimum age, which is what protects a resend.
#[derive(Default)]
pub(crate) struct Ages {
    /// By the id of the commit.
    written: HashMap<u64, SystemTime>,
    /// The first entry that went too young.
    pub(crate) breach: Option<String>,
}

impl Ages {
    pub(crate) fn note_commit(&mut self, record: &Record) {
        self.written.insert(record.extent.fence.commit.0, record.time.into());
    }

    pub(crate) fn note_log(&mut self, key: &Key, log: Extent, pruning: Pruning) {
        if log.floor.length == log.origin {
            return;
        }
        // Hosts take their steps in turn, so another may be a tick ahead.
        let latest_clock = now() + Duration::from_millis(SKEW_MILLIS) + TICK;
        let age =
            latest_clock.duration_since(self.written[&log.floor.commit.0]).unwrap_or_default();
        if age < pruning.min_age {
            let position = log.floor.length - 1;
            self.breach.get_or_insert(format!("entry {position} of {key:?} went within {age:?}"));
        }
    }
}
