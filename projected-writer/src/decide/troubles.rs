//! When a failing view, or one failing key of it, is tried again.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::Key;
use tokio::time::Instant;

use crate::Fault;

/// Bounds memory. A further failing key has no backoff of its own, and is tried once a pass.
pub(crate) const MAX_KEYS: usize = 4096;

/// How many keys must newly fail, with no success between, before the view itself is blamed.
const KEYS_TO_BLAME_THE_VIEW: u32 = 3;

/// The first and the longest wait.
const WRITE_BACKOFF: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];
const SWEEP_BACKOFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(10)];

/// A costly failure is followed by a rest this many times as long as it took.
const REST_FACTOR: u32 = 4;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// One failed catch-up.
pub(crate) struct Failure {
    pub(crate) fault: Arc<Fault>,
    pub(crate) began: Instant,
    pub(crate) ended: Instant,
}

/// What is wrong with one view.
#[derive(Debug, Default)]
pub(crate) struct Troubles {
    keys: BTreeMap<Key, Trouble>,
    streak: u32,
    view: Option<Trouble>,
    hang: Option<Hang>,
}

/// The sweeps that have timed out since the last success.
#[derive(Debug)]
struct Hang {
    fault: Arc<Fault>,
    keys: u32,
    /// For keys without and with a trouble of their own, so that those cannot use up the probes.
    next_probes: [Instant; 2],
}

#[derive(Debug)]
struct Trouble {
    fault: Arc<Fault>,
    writes: Backoff,
    /// Apart from `writes`, or a busy key's failures would keep the sweeper off it for ever.
    sweeps: Backoff,
}

#[derive(Debug, Default)]
struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Troubles {
    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.streak == 0 && self.hang.is_none()
    }

    /// The fault to answer a write with, if it must not try the view now.
    pub(crate) fn bars_write(&self, key: &Key, now: Instant) -> Option<Arc<Fault>> {
        let mut troubles = self.keys.get(key).into_iter().chain(&self.view);
        troubles.find(|trouble| trouble.writes.bars(now)).map(|trouble| trouble.fault.clone())
    }

    /// A view that hangs would fill its share again and again, so it gets only a probe now and then.
    pub(crate) fn bars_sweep(&mut self, key: &Key, now: Instant) -> Option<Arc<Fault>> {
        let trouble = self.keys.get(key);
        if let Some(trouble) = trouble.filter(|trouble| trouble.sweeps.bars(now)) {
            return Some(trouble.fault.clone());
        }
        let hang = self.hang.as_mut().filter(|hang| hang.keys >= KEYS_TO_BLAME_THE_VIEW)?;
        let next_probe = &mut hang.next_probes[usize::from(trouble.is_some())];
        if now < *next_probe {
            return Some(hang.fault.clone());
        }
        *next_probe = now + PROBE_INTERVAL;
        None
    }

    pub(crate) fn succeeded(&mut self, key: &Key) {
        self.keys.remove(key);
        (self.streak, self.view, self.hang) = (0, None, None);
    }

    /// A write's catch-up failed. `in_vain` says that the next one is likely to get nothing done.
    pub(crate) fn write_failed(&mut self, key: &Key, failure: &Failure, in_vain: bool) {
        let is_new = !self.keys.contains_key(key);
        let rest = matches!(*failure.fault, Fault::TimedOut(_));
        if let Some(trouble) = self.note(key, failure).filter(|_| in_vain) {
            trouble.writes.fail(failure, WRITE_BACKOFF, rest);
        }
        if !in_vain || !failure.fault.is_outage() {
            return;
        }
        self.streak = self.streak.saturating_add(u32::from(is_new));
        if self.streak >= KEYS_TO_BLAME_THE_VIEW {
            let view = self.view.get_or_insert_with(|| Trouble::new(failure));
            view.fault = failure.fault.clone();
            view.writes.fail(failure, WRITE_BACKOFF, rest);
        }
    }

    /// Returns whether this is news.
    pub(crate) fn sweep_failed(&mut self, key: &Key, failure: &Failure) -> bool {
        let is_new = self.keys.get(key).is_none_or(|trouble| trouble.sweeps.failures == 0);
        if is_new && matches!(*failure.fault, Fault::TimedOut(_)) {
            let (fault, next_probes) = (failure.fault.clone(), [failure.ended; 2]);
            let hang = self.hang.get_or_insert(Hang { fault, keys: 0, next_probes });
            hang.keys = hang.keys.saturating_add(1);
        }
        // Going past a row that never lands means going over all the rows after it each time.
        let rest = !failure.fault.is_outage();
        self.note(key, failure).is_some_and(|trouble| {
            trouble.sweeps.fail(failure, SWEEP_BACKOFF, rest);
            trouble.sweeps.failures == 1
        })
    }

    /// Forgets the keys within `range` that are no longer pending: someone else has settled them.
    pub(crate) fn forget(&mut self, range: impl RangeBounds<Key>, pending: impl Fn(&Key) -> bool) {
        self.keys.extract_if(range, |key, _| !pending(key)).for_each(drop);
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = (&Key, &Fault)> {
        self.keys.iter().map(|(key, trouble)| (key, &*trouble.fault))
    }

    fn note(&mut self, key: &Key, failure: &Failure) -> Option<&mut Trouble> {
        if self.keys.len() >= MAX_KEYS && !self.keys.contains_key(key) {
            return None;
        }
        let trouble = self.keys.entry(key.clone()).or_insert_with(|| Trouble::new(failure));
        trouble.fault = failure.fault.clone();
        Some(trouble)
    }
}

impl Trouble {
    fn new(failure: &Failure) -> Self {
        let (writes, sweeps) = Default::default();
        Self { fault: failure.fault.clone(), writes, sweeps }
    }
}

impl Backoff {
    fn bars(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// One failure may be a blip, and costs no wait unless it calls for a `rest`.
    fn fail(&mut self, failure: &Failure, [first, longest]: [Duration; 2], rest: bool) {
        // Calls that were under way together count as one failure.
        if self.bars(failure.ended) {
            return;
        }
        let doubled = |times: u32| first.saturating_mul(1 << times.min(16)).min(longest);
        let mut wait = self.failures.checked_sub(1).map_or(Duration::ZERO, doubled);
        if rest {
            wait = wait.max((failure.ended - failure.began) * REST_FACTOR);
        }
        self.failures = self.failures.saturating_add(1);
        self.until = Some(failure.ended + wait);
    }
}
