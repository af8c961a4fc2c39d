//! The async shell around the cores.

mod builder;
mod drive;
mod limit;
mod live;
mod marks;
mod rebuild;
mod registry;
mod retention;
mod service;
mod share;
mod slot;
mod status;
mod sweep;
mod sweeper;
mod terms;
mod visit;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fenced_writer::store::Catalog;
use fenced_writer::{FencedWriter, Key, Lanes, Receipt, Retention, Value, WriteLayer};
use futures::future::join3;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tower::service_fn;

pub use self::builder::Builder;
use self::limit::Limit;
use self::marks::Marks;
pub use self::rebuild::Progress;
use self::slot::Slot;
use self::status::Survey;
pub use self::status::SweepStatus;
pub use self::sweeper::Sweeper;
use self::terms::KnownTerms;
use crate::views::Place;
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
// Aligned to keep it off the line of its reference count, which every batch changes.
#[repr(align(128))]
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
    terms: KnownTerms,
    marks: Marks,
    survey: Mutex<Survey>,
    /// Keeps retention from the entries until the store lists the views. One task at a time tries.
    unregistered: tokio::sync::Mutex<Option<watch::Receiver<()>>>,
    /// Lets one pass of this process at a time list keys, which only saves work.
    listing: tokio::sync::Mutex<()>,
    /// Told when a pass finds a view listed as emptying.
    rebuild_found: Notify,
}

#[derive(Clone, Debug)]
struct Settings {
    patience: Duration,
    sweeps: bool,
    sweep_interval: Duration,
    sweep_concurrency: usize,
    sweep_timeout: Duration,
    retention: Option<Retention>,
    retention_interval: Option<Duration>,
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
        self.into_lanes_with(&WriteLayer::default())
    }

    /// As [`into_lanes`](Self::into_lanes), with the lanes' settings.
    pub fn into_lanes_with<R: Ord + Send + 'static>(
        self,
        layer: &WriteLayer<I, R>,
    ) -> Lanes<I, Answer<Receipt<I, O>>> {
        // Unlike the writer's own service this needs no box, so a batch lives within its task.
        layer.layer(service_fn(move |batch| self.clone().answer(batch)))
    }

    /// A sweeper for this writer's views, to run beside or instead of its own.
    pub fn sweeper(&self) -> Sweeper<St, S, I, O> {
        Sweeper::new(self.0.shared.clone())
    }

    /// Returns once the store lists this writer's views, so that retention keeps what they lack.
    /// The writer sees to this itself, and its fenced writer prunes nothing until then. Call it
    /// before some other writer or process first prunes.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn register(&self) -> Result<(), ViewError> {
        Ok(self.running().register().await?)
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
                self.keep_checking_views().await;
            }
        };
        let work = join3(look_after_views, self.keep_flushing_marks(), self.keep_retaining());
        stop.run_until_cancelled(work).await;
    }

    /// The limit on what a write waits for.
    fn patience(&self, since: Instant) -> Limit {
        Limit::in_all(self.settings.patience, since)
    }

    /// The limit on a call that no write waits for.
    fn unhurried(&self) -> Limit {
        Limit::each(self.settings.sweep_timeout)
    }

    fn place<'a>(&self, view: usize, key: &'a Key) -> Place<'a> {
        Place { key, epoch: self.terms.epoch(view) }
    }

    fn view_named(&self, name: &str) -> Option<usize> {
        self.slots.iter().position(|slot| *slot.name == *name)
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
