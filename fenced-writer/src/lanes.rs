//! Per-key lanes in front of a writer, with one error type at the call.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use ferry_perkey::{Batch, PerKey, PerKeyLayer, Reply, Stats};
use tower::{BoxError, Layer, Service, ServiceExt};

use crate::{Error, Key, Write};

/// A [`PerKeyLayer`] for writes, whose callers get one `Result` instead of the layer's around the
/// writer's. It wraps a fenced or a projected writer, or any stack that ends in one.
pub struct WriteLayer<I, R = ()>(PerKeyLayer<Key, Write<I>, R>);

impl<I: Send + 'static, R: Ord + Send + 'static> WriteLayer<I, R> {
    /// Takes its settings from `lanes`, built with `PerKeyLayer::builder(Write::lane)`.
    pub fn new(lanes: PerKeyLayer<Key, Write<I>, R>) -> Self {
        Self(lanes)
    }

    /// Puts the lanes in front of `writer`.
    pub fn layer<W, T>(&self, writer: W) -> Lanes<I, T>
    where
        W: Service<Batch<Key, Write<I>>, Response = Vec<Result<T, Error>>> + Clone + Send + 'static,
        W::Error: Into<BoxError>,
        W::Future: Send,
        T: Send + 'static,
    {
        Lanes(self.0.layer(writer.map_err(|error: W::Error| beneath_lanes(error.into()))))
    }
}

impl<I: Send + 'static> Default for WriteLayer<I> {
    fn default() -> Self {
        Self(PerKeyLayer::builder(Write::lane).build().expect("the default settings are valid"))
    }
}

impl<I: Send + 'static, R: Ord + Send + 'static, W, T> Layer<W> for WriteLayer<I, R>
where
    W: Service<Batch<Key, Write<I>>, Response = Vec<Result<T, Error>>> + Clone + Send + 'static,
    W::Error: Into<BoxError>,
    W::Future: Send,
    T: Send + 'static,
{
    type Service = Lanes<I, T>;

    fn layer(&self, writer: W) -> Lanes<I, T> {
        Self::layer(self, writer)
    }
}

impl<I, R> Clone for WriteLayer<I, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I, R> fmt::Debug for WriteLayer<I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteLayer").field(&self.0).finish()
    }
}

/// The handle that takes writes of `I` and answers each with a `T`. Clones share the lanes.
pub struct Lanes<I, T>(PerKey<Key, Write<I>, Result<T, Error>, Error>);

impl<I, T> Lanes<I, T> {
    /// Admits `write` now, which fixes its place in its key's order, and returns its answer.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future withdraws a write that still waits. One already sent goes on.
    pub fn submit(&self, write: Write<I>) -> Submitted<T> {
        Submitted(self.0.submit(write))
    }

    /// Admits nothing more, sends what waits, and returns once every write is answered.
    pub async fn drain(&self) {
        self.0.drain().await;
    }

    /// Answers every write now: [`Error::Unknown`] if it was sent, else [`Error::Unavailable`].
    pub fn close(&self) {
        self.0.close();
    }

    /// The lanes' counters.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl<I, T> Service<Write<I>> for Lanes<I, T> {
    type Response = T;
    type Error = Error;
    type Future = Submitted<T>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx).map_err(from_lanes)
    }

    fn call(&mut self, write: Write<I>) -> Submitted<T> {
        Submitted(self.0.call(write))
    }
}

impl<I, T> Clone for Lanes<I, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I, T> fmt::Debug for Lanes<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lanes").field(&self.0).finish()
    }
}

/// The answer to [`Lanes::submit`].
#[must_use = "dropping it withdraws a write that still waits"]
pub struct Submitted<T>(Reply<Result<T, Error>, Error>);

impl<T> Future for Submitted<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.map_err(from_lanes).flatten())
    }
}

impl<T> fmt::Debug for Submitted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submitted").finish_non_exhaustive()
    }
}

fn from_lanes(error: ferry::Error<Error>) -> Error {
    match error {
        ferry::Error::Failed(error) => (*error).clone(),
        _ if error.never_sent() => Error::Unavailable(Arc::new(error)),
        _ => Error::Unknown(Arc::new(error)),
    }
}

/// Sorts the failure of a layer between the lanes and the writer. Only Ferry's own says whether
/// the batch got through.
fn beneath_lanes(error: BoxError) -> Error {
    match error.downcast_ref::<ferry::Error<Infallible>>() {
        Some(batcher) if batcher.never_sent() => Error::Unavailable(error.into()),
        _ => Error::Unknown(error.into()),
    }
}
