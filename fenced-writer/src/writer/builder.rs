//! The writer's settings.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tower::BoxError;

use super::{Cache, FencedWriter, Settings, Shared};
use crate::Error;
use crate::decide::Rules;
use crate::schema::{OlderState, Schema};

/// Longer than any process runs, and short enough to add to the time.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 86_400);

/// Settings for a [`FencedWriter`], from [`FencedWriter::builder`].
#[must_use]
pub struct Builder<St, S, I, O> {
    store: St,
    rules: Rules<S, I, O>,
    settings: Settings,
    cache_bytes: u64,
    seed: u64,
}

impl<St, S, I, O> Builder<St, S, I, O> {
    pub(super) fn new(store: St, rules: Rules<S, I, O>) -> Self {
        #[expect(clippy::disallowed_methods, reason = "the default that simulations replace")]
        let settings = Settings {
            store_timeout: Duration::from_secs(10),
            retry_budget: Duration::from_secs(10),
            clock: Box::new(SystemTime::now),
        };
        // Keyed by the operating system, so that processes started together differ.
        let seed = RandomState::new().hash_one(());
        Self { store, rules, settings, cache_bytes: 64 << 20, seed }
    }

    /// Memory for cached records. A batch whose record is cached costs one store write and no
    /// read. The default, 64 MiB, holds about 300,000 small ones. Zero caches nothing.
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// How long one call to the store may take before its outcome counts as unknown. The default,
    /// 10 s, outlasts a stalled disk or a checkpoint. It must not be zero.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.settings.store_timeout = timeout.min(FOR_EVER);
        self
    }

    /// How long after a failure the writer goes on trying, with jittered backoff. The default,
    /// 10 s, rides out a database restart. Reading again after a stale cache is always allowed.
    pub fn retry_budget(mut self, budget: Duration) -> Self {
        self.settings.retry_budget = budget;
        self
    }

    /// Declares the version of the state's type, which is 0 by default.
    ///
    /// A state stored under an older version passes through `upgrade` when it is read, and is
    /// stored under `version` by its next commit. A key with a newer version is refused, so an
    /// old process in a rolling deploy cannot drop a field that a new one wrote.
    pub fn schema(
        mut self,
        version: u32,
        upgrade: impl Fn(OlderState<'_>) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.rules.schema = Schema { version, upgrade: Box::new(upgrade) };
        self
    }

    /// Replaces the system clock as the source of entries' times.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.settings.clock = Box::new(clock);
        self
    }

    /// Fixes the random numbers behind commit ids and jitter, for a simulation. Every writer of a
    /// store needs a seed of its own, a restarted one too.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Builds the writer.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`], naming the setting.
    pub fn build(self) -> Result<FencedWriter<St, S, I, O>, Error> {
        let Self { store, rules, settings, cache_bytes, seed } = self;
        if settings.store_timeout.is_zero() {
            return Err(Error::Invalid("`store_timeout` must not be zero"));
        }
        Ok(FencedWriter(Arc::new(Shared {
            store,
            rules,
            cache: Cache::new(cache_bytes),
            rivals: Default::default(),
            settings,
            seeds: fastrand::Rng::with_seed(seed).into(),
            threads: Default::default(),
            retention_holds: Default::default(),
            warned: Default::default(),
        })))
    }
}

impl<St, S, I, O> fmt::Debug for Builder<St, S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("cache_bytes", &self.cache_bytes)
            .field("store_timeout", &self.settings.store_timeout)
            .field("retry_budget", &self.settings.retry_budget)
            .finish_non_exhaustive()
    }
}
