//! The async shell around the cores.

mod builder;
mod cache;
mod calls;
mod commit;
mod read;
mod rivals;
mod service;
mod stats;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use builder::Builder;
use parking_lot::Mutex;
pub use stats::Stats;
use thread_local::ThreadLocal;
use tokio::sync::watch;
use tokio::time::Instant;
use tower::service_fn;

use self::cache::Cache;
use self::rivals::Rivals;
use self::stats::{Counter, Counters};
use crate::codec::Value;
use crate::decide::{Rules, Stamp};
use crate::store::Store;
use crate::{CommitId, Context, Lanes, Receipt, WriteLayer};

/// Applies each input to its key's state exactly once, durably and in order.
///
/// `St` is the store, `S` the state, `I` the input and `O` the outcome. The writer is a handle:
/// clones share one cache. It is a tower service of one key's batch, and of a `Vec` of those;
/// [`into_lanes`](Self::into_lanes) puts the usual layer in front. Any number of writers, in any
/// number of processes, may write the same keys.
pub struct FencedWriter<St, S, I, O>(Arc<Shared<St, S, I, O>>);

// Aligned to keep it off the line of its reference count, which every batch changes.
#[repr(align(128))]
struct Shared<St, S, I, O> {
    store: St,
    rules: Rules<S, I, O>,
    cache: Cache,
    rivals: Rivals,
    settings: Settings,
    /// Gives each thread its seed.
    seeds: Mutex<fastrand::Rng>,
    threads: ThreadLocal<PerThread>,
    /// Nothing is pruned while this has receivers.
    retention_holds: watch::Sender<()>,
    /// When giving up was last logged as a warning.
    warned: Mutex<Option<Instant>>,
}

/// What every commit changes, kept apart so that threads do not fight over a cache line.
#[repr(align(128))]
struct PerThread {
    /// Steps once for each random number.
    random: Counter,
    counters: Counters,
}

struct Settings {
    store_timeout: Duration,
    retry_budget: Duration,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

impl<St: Store, S: Value + Default, I: Value, O: Value> FencedWriter<St, S, I, O> {
    /// A writer with default settings. Each key's state starts as `S::default()`.
    ///
    /// `step` must be pure: it may run several times for one input, and only one run counts.
    /// Whatever it returns is the input's outcome, and whatever it leaves in the state stays, so
    /// it should check before it changes anything.
    pub fn new(store: St, step: impl Fn(&mut S, &I, Context) -> O + Send + Sync + 'static) -> Self {
        Self::builder(store, step).build().expect("the default settings are valid")
    }

    /// As [`new`](Self::new), with settings.
    pub fn builder(
        store: St,
        step: impl Fn(&mut S, &I, Context) -> O + Send + Sync + 'static,
    ) -> Builder<St, S, I, O> {
        Builder::new(store, Rules { step: Box::new(step), schema: Default::default() })
    }

    /// Puts a default [`WriteLayer`] in front, which batches the concurrent writes of each key.
    pub fn into_lanes(self) -> Lanes<I, Receipt<I, O>> {
        // Unlike the writer's own service this needs no box, so a batch lives within its task.
        WriteLayer::default().layer(service_fn(move |batch| self.clone().answer(batch)))
    }
}

impl<St, S, I, O> FencedWriter<St, S, I, O> {
    /// The store.
    pub fn store(&self) -> &St {
        &self.0.store
    }

    /// The time by the writer's [clock](Builder::clock).
    pub fn now(&self) -> SystemTime {
        (self.0.settings.clock)()
    }

    /// The next of the writer's random numbers, so that jitter in code built on the writer
    /// follows its [seed](Builder::seed) too.
    pub fn random(&self) -> u64 {
        let steps = &self.thread().random;
        let random = fastrand::Rng::with_seed(steps.get()).u64(..);
        steps.add(1);
        random
    }

    /// What the writer and its clones have done so far.
    pub fn stats(&self) -> Stats {
        Stats::total(self.0.threads.iter().map(|thread| &thread.counters))
    }

    /// Keeps this writer from pruning until the result is dropped. For `projected-writer`, whose
    /// views protect no entry until the store lists them.
    #[doc(hidden)]
    pub fn hold_retention(&self) -> watch::Receiver<()> {
        self.0.retention_holds.subscribe()
    }

    fn counters(&self) -> &Counters {
        &self.thread().counters
    }

    fn thread(&self) -> &PerThread {
        self.0.threads.get_or(|| {
            let random = Counter::new(self.0.seeds.lock().u64(..));
            PerThread { random, counters: Counters::default() }
        })
    }

    fn stamp(&self) -> Stamp {
        Stamp { commit: CommitId(self.random()), now: self.now().into() }
    }
}

impl<St, S, I, O> Clone for FencedWriter<St, S, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<St, S, I, O> fmt::Debug for FencedWriter<St, S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FencedWriter").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
