//! The closed loop that most rows share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

use crate::Figure;

/// A multi-thread runtime with that many workers.
pub fn runtime(workers: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(workers).enable_all().build().expect("a runtime")
}

/// Tells looping callers when their window is over.
#[derive(Clone, Debug, Default)]
pub struct Running(Arc<AtomicBool>);

impl Running {
    /// Whether to make another call.
    #[inline]
    pub fn goes_on(&self) -> bool {
        !self.0.load(Ordering::Relaxed)
    }

    /// Waits out the window on this thread, which needs nothing of a runtime under load.
    fn end_after(&self, window: Duration) {
        thread::sleep(window);
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `callers` tasks for `window`. Each loops while [`Running::goes_on`] and returns how many
/// calls it made. The time runs until the last one has its last answer.
pub fn tasks<F>(
    runtime: &Runtime,
    callers: usize,
    window: Duration,
    mut caller: impl FnMut(usize, Running) -> F,
) -> Figure
where
    F: Future<Output = u64> + Send + 'static,
{
    let (running, start) = (Running::default(), Instant::now());
    let tasks: Vec<_> = (0..callers).map(|n| runtime.spawn(caller(n, running.clone()))).collect();
    running.end_after(window);
    let calls = tasks.into_iter().map(|task| runtime.block_on(task).expect("a caller failed"));
    Figure::rate(calls.sum(), start.elapsed())
}

/// As [`tasks`], with a thread for each caller.
pub fn threads(
    callers: usize,
    window: Duration,
    caller: impl Fn(usize, &Running) -> u64 + Sync,
) -> Figure {
    let (running, start) = (&Running::default(), Instant::now());
    let caller = &caller;
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..callers).map(|n| scope.spawn(move || caller(n, running))).collect();
        running.end_after(window);
        let calls = threads.into_iter().map(|thread| thread.join().expect("a caller failed"));
        Figure::rate(calls.sum(), start.elapsed())
    })
}
