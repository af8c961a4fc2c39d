//! When a flush starts. Only speed depends on this.
//!
//! Callers who were just answered usually append again. A flusher that left at once would miss
//! them, and split the callers into two cohorts that each wait for the other's sync. So it lingers
//! until they are back, for less than a flush takes, and does so less often when they do not come.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use crate::yielding::give_way;

/// A flush joins one in flight only with this much to write; below it, sharing a sync is cheaper.
const PARALLEL_BYTES: usize = 256 << 10;
const MAX_LINGER: Duration = Duration::from_micros(200);
/// After lingering in vain, up to this many flushes go without.
const MAX_RESPITE: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Pace {
    flushers: usize,
    writing: usize,
    /// How many more appends a lingering flusher waits for.
    awaited: u64,
    blocking_caller: bool,
    respite: u32,
    respite_left: u32,
}

pub(super) struct Linger(pub(super) Duration);

impl Pace {
    #[inline]
    pub(super) fn hire(&mut self, waiting_bytes: usize, max_flushers: usize) -> bool {
        let all_busy = self.flushers == self.writing && self.flushers < max_flushers;
        let hired = all_busy && self.is_worthwhile(waiting_bytes);
        self.flushers += usize::from(hired);
        hired
    }

    pub(super) fn dismiss(&mut self) {
        self.flushers -= 1;
    }

    #[inline]
    fn is_worthwhile(&self, bytes: usize) -> bool {
        bytes >= if self.writing == 0 { 1 } else { PARALLEL_BYTES }
    }

    /// Whether a free flusher should write what waits.
    pub(super) fn begin_flush(&mut self, bytes: usize) -> bool {
        if std::mem::take(&mut self.awaited) > 0 {
            self.respite_left = self.respite;
            self.respite = (self.respite * 2).clamp(1, MAX_RESPITE);
        }
        let begun = self.is_worthwhile(bytes);
        self.writing += usize::from(begun);
        begun
    }

    pub(super) fn end_flush(&mut self) {
        self.writing -= 1;
    }

    pub(super) fn is_writing(&self) -> bool {
        self.writing > 0
    }

    /// Whether this append is the last that a flusher lingers for.
    #[inline]
    pub(super) fn note_append(&mut self) -> bool {
        let last = self.awaited == 1;
        self.awaited = self.awaited.saturating_sub(1);
        if last {
            self.respite /= 2;
        }
        last
    }

    pub(super) fn note_blocking(&mut self) {
        self.blocking_caller = true;
    }

    /// How long to wait for `answered` callers to come back, after a flush that `took` so long.
    pub(super) fn linger(
        &mut self,
        answered: u64,
        took: Duration,
        gathered: &AtomicBool,
    ) -> Option<Linger> {
        // A lone thread does best to flush for itself, which it can once this flusher is gone.
        let lone_thread = std::mem::take(&mut self.blocking_caller) && answered == 1;
        if answered == 0 || lone_thread || self.flushers > 1 {
            return None;
        }
        if self.respite_left > 0 {
            self.respite_left -= 1;
            return None;
        }
        self.awaited = answered;
        gathered.store(false, Ordering::Relaxed);
        Some(Linger(took.min(MAX_LINGER)))
    }
}

/// Waits without sleeping, since waking a thread can take as long as a sync. It gives way to the
/// very callers that it waits for.
pub(super) fn spin(gathered: &AtomicBool, limit: Duration) {
    let start = Instant::now();
    while !gathered.load(Ordering::Relaxed) && start.elapsed() < limit {
        give_way();
    }
}
