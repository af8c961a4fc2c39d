//! A lock for sections of some tens of nanoseconds.
//!
//! It keeps no list of waiters, so it is released by a plain store. That is one atomic operation
//! fewer than a parking lock, and atomic operations are most of what a call costs.

#![expect(clippy::disallowed_methods, reason = "a simulation has one thread, so it never contends")]

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{hint, thread};

use spin::mutex::SpinMutex;
pub(super) use spin::mutex::SpinMutexGuard as MutexGuard;

/// A thread that collides again this soon does little but take the lock.
const SATURATED: Duration = Duration::from_micros(5);
const SHORTEST_PAUSE: Duration = Duration::from_nanos(100);
const LONGEST_PAUSE: Duration = Duration::from_micros(100);
/// After this long the holder has probably lost its processor, and should be offered ours.
const YIELD_AFTER: Duration = Duration::from_micros(20);
/// Yielding does nothing for a holder of lower priority, and sleeping does.
const SLEEP_AFTER: Duration = Duration::from_micros(200);

thread_local! {
    /// When this thread last got a lock that it had found held, and how long it paused first.
    static COLLISION: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

pub(super) struct Mutex<T>(SpinMutex<T>);

impl<T> Mutex<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    /// Threads that alternate on a lock spend their time moving its cache lines. So one that keeps
    /// colliding pauses for longer and longer, and the other gets on with the lines in its cache.
    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        let start = Instant::now();
        let pause = match COLLISION.get() {
            Some((at, pause)) if start - at < SATURATED => (pause * 2).min(LONGEST_PAUSE),
            // Between distant cores even a saturated lock has such gaps, so one does not reset it.
            Some((at, pause)) if start - at < LONGEST_PAUSE => (pause / 4).max(SHORTEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        while start.elapsed() < pause {
            hint::spin_loop();
        }
        loop {
            let now = Instant::now();
            // Reading first leaves the cache line with the holder.
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                COLLISION.set(Some((now, pause)));
                return guard;
            }
            match (now - start).saturating_sub(pause) {
                waited if waited < YIELD_AFTER => hint::spin_loop(),
                waited if waited < SLEEP_AFTER => thread::yield_now(),
                _ => thread::sleep(LONGEST_PAUSE),
            }
        }
    }
}
