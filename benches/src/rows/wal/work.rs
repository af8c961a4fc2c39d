//! What every side of an appending row does.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::Figure;

/// Writers that each append a record, wait until it is durable, and repeat.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) writers: usize,
    pub(super) bytes: usize,
}

impl Work {
    /// Random, so that no side gains by compressing it.
    pub(super) fn record(self, writer: usize) -> Vec<u8> {
        let mut record = vec![0; self.bytes];
        fastrand::Rng::with_seed(writer as u64).fill(&mut record);
        record
    }
}

/// Runs the writers twice and reports the second run, by when a log that reuses files has some.
pub(super) fn warmed(window: Duration, run: impl Fn(Duration) -> Figure) -> Figure {
    run(window);
    run(window)
}

/// Calls `trim` now and then, on another thread, for as long as `run` takes.
pub(super) fn trimming(work: Work, trim: impl Fn() + Send, run: impl FnOnce() -> Figure) -> Figure {
    // Often enough to keep the log within a few files.
    let period = Duration::from_millis(if work.writers > 16 { 20 } else { 200 });
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                trim();
            }
        });
        let _running = running;
        run()
    })
}

/// Checks that each of a writer's records is placed after its last.
pub(super) struct InOrder<T> {
    last: Option<T>,
    pub(super) count: u64,
}

impl<T: PartialOrd> InOrder<T> {
    pub(super) fn new() -> Self {
        Self { last: None, count: 0 }
    }

    #[inline]
    pub(super) fn note(&mut self, place: T) {
        let place = Some(place);
        assert!(place > self.last, "a record was placed out of order");
        self.last = place;
        self.count += 1;
    }
}
