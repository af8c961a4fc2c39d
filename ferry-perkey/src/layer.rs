use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use ferry::engine::{Handle, Plan, Settings};
use tower::{Layer, Service};

use crate::routing::ByKey;
use crate::{Batch, BuildError, PerKey};

/// Wraps a service of one key's [`Batch`], making a service of single inputs: a [`PerKey`].
///
/// The inner service returns one output for each input, in the same order. It is cloned for each
/// concurrent call, and never has two calls for one key at once. Each service that this layer makes
/// has its own lanes and limits.
///
/// `K` is the key, `I` the input, and `R` the rank given by [`Builder::order_by`].
pub struct PerKeyLayer<K, I, R = ()> {
    plan: Plan<I>,
    routing: ByKey<K, I, R>,
}

impl<K, I> PerKeyLayer<K, I> {
    /// Starts from the default settings. `key` runs once for each input, in its caller's thread.
    pub fn builder(key: impl Fn(&I) -> K + Send + Sync + 'static) -> Builder<K, I> {
        let routing = ByKey { key: Arc::new(key), rank: None, hasher: Default::default() };
        Builder { settings: Settings::per_key(), routing }
    }
}

impl<K, I, R> PerKeyLayer<K, I, R> {
    /// Wraps `inner`. This needs no runtime: tasks start with the first call.
    pub fn layer<S, O>(&self, inner: S) -> PerKey<K, I, O, S::Error>
    where
        S: Service<Batch<K, I>, Response = Vec<O>, Error: Send + Sync, Future: Send>,
        S: Clone + Send + 'static,
        K: Hash + Eq + Clone + Send + 'static,
        I: Send + 'static,
        O: Send + 'static,
        R: Ord + Send + 'static,
    {
        PerKey { handle: Handle::new(&self.plan, self.routing.clone(), inner), key: PhantomData }
    }
}

impl<S, K, I, O, R> Layer<S> for PerKeyLayer<K, I, R>
where
    S: Service<Batch<K, I>, Response = Vec<O>, Error: Send + Sync, Future: Send>,
    S: Clone + Send + 'static,
    K: Hash + Eq + Clone + Send + 'static,
    I: Send + 'static,
    O: Send + 'static,
    R: Ord + Send + 'static,
{
    type Service = PerKey<K, I, O, S::Error>;

    fn layer(&self, inner: S) -> Self::Service {
        PerKeyLayer::layer(self, inner)
    }
}

impl<K, I, R> Clone for PerKeyLayer<K, I, R> {
    fn clone(&self) -> Self {
        Self { plan: self.plan.clone(), routing: self.routing.clone() }
    }
}

impl<K, I, R> fmt::Debug for PerKeyLayer<K, I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PerKeyLayer").field(&self.plan).finish()
    }
}

/// The settings of a [`PerKeyLayer`].
#[must_use]
pub struct Builder<K, I, R = ()> {
    settings: Settings<I>,
    routing: ByKey<K, I, R>,
}

impl<K, I, R> Builder<K, I, R> {
    ferry::shared_setters!(I);

    /// The most inner calls that run at once, over all keys and direct calls included. The default
    /// is 4096, so that a group commit beneath has many keys to gather.
    pub fn max_in_flight(mut self, calls: usize) -> Self {
        self.settings.max_in_flight = calls;
        self
    }

    /// One key's share of the waiting room, in inputs. The default is half of
    /// [`max_queued`](Self::max_queued), so that one stalled key cannot shut out the rest.
    pub fn max_queued_per_key(mut self, inputs: usize) -> Self {
        self.settings.max_queued_per_key = Some(inputs);
        self
    }

    /// One key's share of the waiting room, by weight. A key with nothing waiting may exceed it with
    /// one input. The default is half of [`max_queued_weight`](Self::max_queued_weight).
    pub fn max_queued_weight_per_key(mut self, limit: usize) -> Self {
        self.settings.max_queued_weight_per_key = Some(limit);
        self
    }

    /// Whether an idle key's input is cut at once and alone when a slot is free, skipping the
    /// waiting room. On by default, and only ever done with zero delay.
    ///
    /// Without direct calls every batch is cut after the inner service is ready. So the first input
    /// of a burst shares its batch, and can still be withdrawn or outranked while it waits.
    pub fn direct_calls(mut self, allowed: bool) -> Self {
        self.settings.direct_calls = allowed;
        self
    }

    /// Sends a key's waiting inputs lowest rank first, and equal ranks in admission order. By
    /// default they go in admission order alone.
    ///
    /// Only inputs that wait together are compared. A steady stream of low ranks can keep a high one
    /// waiting. `rank` runs once for each input, in its caller's thread.
    pub fn order_by<T: Ord>(
        self,
        rank: impl Fn(&I) -> T + Send + Sync + 'static,
    ) -> Builder<K, I, T> {
        let ByKey { key, hasher, .. } = self.routing;
        Builder {
            settings: self.settings,
            routing: ByKey { key, rank: Some(Arc::new(rank)), hasher },
        }
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// Names a limit that is zero, or a weight limit that has nothing to weigh inputs with.
    pub fn build(self) -> Result<PerKeyLayer<K, I, R>, BuildError> {
        Ok(PerKeyLayer { plan: self.settings.check()?, routing: self.routing })
    }
}

impl<K, I, R> Clone for Builder<K, I, R> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), routing: self.routing.clone() }
    }
}

impl<K, I, R> fmt::Debug for Builder<K, I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}
