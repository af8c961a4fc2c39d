//! Keeps work that blocks off the runtime's workers.

use ferry::{Ferry, FerryLayer};
use tokio::sync::oneshot;
use tokio::task::{JoinError, spawn_blocking};
use tower::service_fn;

use super::error::{Error, Result};
use super::resident::Resident;

type Job = Box<dyn FnOnce() + Send>;

/// Brief jobs share a trip to a blocking thread, which costs more than a read from the cache.
const JOBS_A_TRIP: usize = 32;

/// Enough to keep a disk's queue busy, and few enough not to crowd out the runtime's workers.
const TRIPS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(super) enum Offload {
    Threads(Ferry<Job, (), JoinError>),
    /// Jobs run on the caller's task, and other tasks get a chance before and after.
    #[cfg(feature = "test-util")]
    Simulated(super::sim::FakeIndex),
}

impl Offload {
    pub(super) fn threads() -> Self {
        let layer = FerryLayer::builder()
            .name("embedded store")
            .max_batch_size(JOBS_A_TRIP)
            .max_in_flight(TRIPS_AT_ONCE)
            .wait_when_full(true)
            .build()
            .expect("sound settings");
        Self::Threads(layer.layer(service_fn(|jobs: Vec<Job>| {
            spawn_blocking(|| jobs.into_iter().map(|job| job()).collect())
        })))
    }

    /// For a few reads, which a caller waits for.
    pub(super) async fn brief<T>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
    {
        match self {
            Self::Threads(trips) => {
                let (sender, answer) = oneshot::channel();
                let trip = trips.submit(Box::new(|| drop(sender.send(job())))).await;
                answer.await.map_err(|lost| trip.err().map_or(Error::index(lost), Error::index))
            }
            #[cfg(feature = "test-util")]
            Self::Simulated(index) => Ok(index.slowly(job).await),
        }
    }

    /// As [`long`](Self::long), for work that recurs and needs much memory. A thread of the pool
    /// waits for it, so that the runtime does too when it shuts down.
    pub(super) async fn long_on<T: Send + 'static>(
        &self,
        thread: &Resident,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Threads(_) => {
                let thread = thread.clone();
                self.long(move || thread.run(job)).await
            }
            #[cfg(feature = "test-util")]
            Self::Simulated(_) => self.long(job).await,
        }
    }

    /// For work that deserves a thread of its own.
    pub(super) async fn long<T>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
    {
        match self {
            Self::Threads(_) => spawn_blocking(job).await.map_err(|error| match error.is_panic() {
                true => Error::index(error),
                false => Error::Closed,
            }),
            #[cfg(feature = "test-util")]
            Self::Simulated(index) => {
                index.released().await;
                Ok(index.slowly(job).await)
            }
        }
    }
}
