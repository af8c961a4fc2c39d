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

impl Stats {
    pub(super) fn total<'a>(parts: impl Iterator<Item = &'a Counters>) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            commits: sum.commits + part.commits.get(),
            entries: sum.entries + part.entries.get(),
            loads: sum.loads + part.loads.get(),
            refusals: sum.refusals + part.refusals.get(),
            retries: sum.retries + part.retries.get(),
            give_ups: sum.give_ups + part.give_ups.get(),
        })
    }
}

/// Only its own thread adds to it, so adding need not be atomic.
#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn new(start: u64) -> Self {
        Self(start.into())
    }

    #[inline]
    pub(super) fn add(&self, count: u64) {
        self.0.store(self.get().wrapping_add(count), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
