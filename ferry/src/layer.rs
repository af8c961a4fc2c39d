use std::fmt;

use tower::{Layer, Service};

use crate::engine::{Handle, OneLane, Plan, Settings};
use crate::{BuildError, Ferry};

/// Wraps a service of batches, making a service of single inputs: a [`Ferry`].
///
/// The inner service takes a `Vec<I>` and returns one output for each input, in the same order. To
/// fail one input and not its whole batch, make the output a `Result`.
///
/// The inner service is cloned for each concurrent call. Each service that this layer makes has its
/// own waiting room and limits.
pub struct FerryLayer<I> {
    plan: Plan<I>,
}

impl<I> FerryLayer<I> {
    /// Starts from the default settings.
    pub fn builder() -> Builder<I> {
        Builder { settings: Settings::one_lane() }
    }

    /// Wraps `inner`. This needs no runtime: tasks start with the first call.
    pub fn layer<S, O>(&self, inner: S) -> Ferry<I, O, S::Error>
    where
        S: Service<Vec<I>, Response = Vec<O>, Error: Send + Sync, Future: Send>,
        S: Clone + Send + 'static,
        I: Send + 'static,
        O: Send + 'static,
    {
        Ferry { handle: Handle::new(&self.plan, OneLane, inner) }
    }
}

impl<S, I, O> Layer<S> for FerryLayer<I>
where
    S: Service<Vec<I>, Response = Vec<O>, Error: Send + Sync, Future: Send>,
    S: Clone + Send + 'static,
    I: Send + 'static,
    O: Send + 'static,
{
    type Service = Ferry<I, O, S::Error>;

    fn layer(&self, inner: S) -> Self::Service {
        FerryLayer::layer(self, inner)
    }
}

impl<I> Clone for FerryLayer<I> {
    fn clone(&self) -> Self {
        Self { plan: self.plan.clone() }
    }
}

impl<I> fmt::Debug for FerryLayer<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FerryLayer").field(&self.plan).finish()
    }
}

/// The settings of a [`FerryLayer`].
#[must_use]
pub struct Builder<I> {
    settings: Settings<I>,
}

impl<I> Builder<I> {
    crate::shared_setters!(I);

    /// The most inner calls that run at once. The default is 4: enough to hide a round trip, and
    /// few enough that inputs gather under load. With 1, batches also finish in the order they left.
    pub fn max_in_flight(mut self, calls: usize) -> Self {
        self.settings.max_in_flight = calls;
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// Names a limit that is zero, or a weight limit that has nothing to weigh inputs with.
    pub fn build(self) -> Result<FerryLayer<I>, BuildError> {
        Ok(FerryLayer { plan: self.settings.check()? })
    }
}

impl<I> Clone for Builder<I> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone() }
    }
}

impl<I> fmt::Debug for Builder<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}
