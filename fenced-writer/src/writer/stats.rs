//! The writer's counters.

use std::sync::atomic::{AtomicU64, Ordering};

/// Totals since a writer was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Commits that the store confirmed.
    pub commits: u64,
    /// Entries in those commits.
    pub entries: u64,
    /// Loads on the way to a commit: for a key that was not cached, a resend or a retry.
    pub loads: u64,
    /// Commits that the store refused, for a moved fence or a known id.
    pub refusals: u64,
    /// Store calls that failed in any other way and were tried again.
    pub retries: u64,
    /// Calls that ended on a permanent failure, or with their retry budget spent.
    pub give_ups: u64,
}

#[derive(Default)]
pub(super) struct Counters {
    pub(super) commits: Counter,
    pub(super) entries: Counter,
    pub(super) loads: Counter,
    pub(super) refusals: Counter,
    pub(super) retries: Counter,
    pub(super) give_ups: Counter,
}

impl Counters {
    pub(super) fn read(&self) -> Stats {
        Stats {
            commits: self.commits.get(),
            entries: self.entries.get(),
            loads: self.loads.get(),
            refusals: self.refusals.get(),
            retries: self.retries.get(),
            give_ups: self.give_ups.get(),
        }
    }
}

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
