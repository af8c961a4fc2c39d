//! Where the log's own work runs: on threads for a disk that blocks, otherwise on the caller's tasks.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::LazyLock;

use tokio::runtime::{self, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::{Disk, Error, Result};

/// A thread pool and a timer for every log in the process, so that none needs a caller's runtime.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    runtime::Builder::new_multi_thread()
        .worker_threads(1)
        // Each shard's keeper holds a thread, so a low bound would starve the flushes.
        .max_blocking_threads(1 << 20)
        .thread_name("ferry-wal")
        .on_thread_start(|| IS_OWN_THREAD.set(true))
        .enable_all()
        .build()
        .expect("the log's threads start")
});

thread_local! {
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Debug)]
pub(crate) enum Executor {
    Threads,
    Tasks(Handle),
}

impl Executor {
    pub(crate) fn for_disk(disk: &dyn Disk) -> Result<Self> {
        if disk.blocks() {
            return Ok(Self::Threads);
        }
        let no_runtime = |_| Error::Invalid("an async disk needs a tokio runtime".into());
        Handle::try_current().map(Self::Tasks).map_err(no_runtime)
    }

    pub(crate) fn has_threads(&self) -> bool {
        matches!(self, Self::Threads)
    }

    /// Whether this thread can wait for the log's work without being the one that must do it.
    pub(crate) fn may_block_here(&self) -> bool {
        self.has_threads() && !IS_OWN_THREAD.get()
    }

    /// Starts `job`, which runs to its end even if the handle is dropped.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        job: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        match self {
            Self::Threads => THREADS.spawn_blocking(|| THREADS.handle().block_on(job)),
            Self::Tasks(runtime) => runtime.spawn(job),
        }
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        join(&mut self.spawn(job)).await?
    }
}

/// Runs a job of [`Executor::Threads`] on the calling thread.
pub(crate) fn run_here<T>(job: impl Future<Output = T>) -> T {
    let _context = THREADS.enter();
    pollster::block_on(job)
}

/// The job's output. A job ends without one only when its runtime shuts down.
pub(crate) async fn join<T>(job: &mut JoinHandle<T>) -> Result<T> {
    job.await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_) => Error::Closed,
    })
}
