//! The async shell around the cores.

mod builder;
mod drive;
mod live;
mod marks;
mod rebuild;
mod registry;
mod service;
mod slot;
mod status;
mod sweep;
mod sweeper;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fenced_writer::store::Catalog;
use fenced_writer::{FencedWriter, Lanes, Receipt, Retention, Value, WriteLayer};
use futures::future::join;
use parking_lot::{Mutex, RwLock};
use tokio::runtime;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use self::builder::Builder;
use self::marks::Marks;
pub use self::rebuild::Progress;
use self::slot::Slot;
use self::status::Survey;
pub use self::status::SweepStatus;
pub use self::sweeper::Sweeper;
use crate::decide::Terms;
use crate::{Answer, ViewError, Views};

/// Commits each batch through a [`FencedWriter`], then brings the key's views up to date.
///
/// The writer is a handle. It is a tower service of one key's batch, and of a `Vec` of those;
/// [`into_lanes`](Self::into_lanes) puts the usual layer in front. Any number of writers, in any
/// number of processes, may share a store and its views.
///
/// It runs one background task, which holds its [`Sweeper`], until the last clone is dropped or
/// [`shutdown`](Self::shutdown) is called. The runtime must have its time driver enabled.
pub struct ProjectedWriter<St, S, I, O>(Arc<Handle<St, S, I, O>>);

/// Apart from [`Shared`], so that the background task does not keep itself alive.
struct Handle<St, S, I, O> {
    shared: Arc<Shared<St, S, I, O>>,
    started: AtomicBool,
    task: TaskTracker,
    stop: DropGuard,
}

struct Shared<St, S, I, O> {
    fenced: FencedWriter<St, S, I, O>,
    slots: Vec<Slot<I, O>>,
    settings: Settings,
    /// `None` until the store's registry has been read.
    terms: RwLock<Option<Arc<Terms>>>,
    marks: Marks,
    survey: Mutex<Survey>,
    /// Each of these lets one task of this process at a time do a job. Safety needs none of them.
    registering: tokio::sync::Mutex<()>,
    listing: tokio::sync::Mutex<()>,
    /// Told when a pass finds a view listed as emptying.
    rebuild_found: Notify,
    /// Bounds the memory of sweeps: a page beyond a key's first needs a permit.
    large_pages: Semaphore,
}

#[derive(Clone, Debug)]
struct Settings {
    patience: Duration,
    sweeps: bool,
    sweep_interval: Duration,
    sweep_concurrency: usize,
    sweep_timeout: Duration,
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// A writer with default settings.
    ///
    /// Its sweeper starts now, or with the first call if there is no runtime yet. It registers
    /// `views` with the store, and fills any that are new from the logs.
    pub fn new(fenced: FencedWriter<St, S, I, O>, views: Views<I, O>) -> Self {
        Self::builder(fenced, views).build().expect("the default settings are valid")
    }

    /// As [`new`](Self::new), with settings.
    pub fn builder(fenced: FencedWriter<St, S, I, O>, views: Views<I, O>) -> Builder<St, S, I, O> {
        Builder::new(fenced, views)
    }

    /// Puts a default [`WriteLayer`] in front, which batches the concurrent writes of each key.
    pub fn into_lanes(self) -> Lanes<I, Answer<Receipt<I, O>>> {
        WriteLayer::default().layer(self)
    }

    /// A sweeper for this writer's views, to run beside or instead of its own.
    pub fn sweeper(&self) -> Sweeper<St, S, I, O> {
        Sweeper::new(self.0.shared.clone())
    }

    /// Returns once the store lists this writer's views, so that retention keeps what they lack.
    /// Writes and the sweeper see to this themselves; call it before you first prune.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn register(&self) -> Result<(), ViewError> {
        self.running().first_terms().await?;
        Ok(())
    }

    /// As [`FencedWriter::prune_until`], but only once the views are [listed](Self::register).
    pub fn prune_until(
        &self,
        retention: Retention,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + Send + use<St, S, I, O> {
        let shared = self.0.shared.clone();
        async move {
            let prune = async {
                while shared.first_terms().await.is_err() {
                    tokio::time::sleep(shared.settings.sweep_interval).await;
                }
                shared.fenced.prune_until(retention, stop.clone()).await;
            };
            stop.run_until_cancelled(prune).await;
        }
    }

    /// Ends the background task, for every clone, and then tells the store which keys are settled,
    /// to spare the next sweeper a look at them. Call it after the last write.
    pub async fn shutdown(&self) {
        self.0.stop.token().cancel();
        self.0.task.close();
        self.0.task.wait().await;
        self.0.shared.flush_marks().await;
    }

    /// The shared state, once its background task is running.
    fn running(&self) -> &Shared<St, S, I, O> {
        let Handle { shared, started, task, stop } = &*self.0;
        if !started.load(Ordering::Relaxed)
            && runtime::Handle::try_current().is_ok()
            && !started.swap(true, Ordering::Relaxed)
        {
            task.spawn(shared.clone().work_until(stop.token().clone()));
        }
        shared
    }
}

impl<St, S, I, O> ProjectedWriter<St, S, I, O> {
    /// The fenced writer, for reading state and logs. What is written or deleted
    /// through it reaches the views with the next sweep.
    pub fn fenced(&self) -> &FencedWriter<St, S, I, O> {
        &self.0.shared.fenced
    }

    /// What this writer's sweepers last found. It asks no store.
    pub fn status(&self) -> SweepStatus {
        self.0.shared.status()
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    async fn work_until(self: Arc<Self>, stop: CancellationToken) {
        let look_after_views = async {
            if self.settings.sweeps {
                self.keep_sweeping().await;
            } else {
                self.keep_terms_fresh().await;
            }
        };
        stop.run_until_cancelled(join(look_after_views, self.keep_flushing_marks())).await;
    }
}

impl<St, S, I, O> Clone for ProjectedWriter<St, S, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<St, S, I, O> fmt::Debug for ProjectedWriter<St, S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let views = self.0.shared.names();
        f.debug_struct("ProjectedWriter").field("views", &views).finish_non_exhaustive()
    }
}
