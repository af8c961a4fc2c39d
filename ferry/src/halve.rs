use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, iter};

use tower::Service;

use crate::Error;
use crate::engine::Batched;

/// Finds the input that fails a batch, by sending the batch again in halves.
///
/// It goes between either layer and the inner service. When a call fails with an error for which
/// `applied_nothing` is true, each half is sent in turn, and so on down to single inputs. One bad
/// input among `n` costs about `2 log2 n` more calls, and `n` bad ones `2n`. The calls are made one
/// at a time and in order, so a key's order holds.
///
/// **`applied_nothing` must be true only for errors after which no input took effect**, such as a
/// constraint violation that rolled its transaction back. A timeout is not one.
///
/// Each output becomes a `Result`, which holds the error of the last call that carried the input.
/// If the first call fails with any other error, the whole batch fails as usual.
///
/// ```
/// use std::io::{Error, ErrorKind};
///
/// use ferry::{FerryLayer, Halve};
/// use tower::{BoxError, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let insert = service_fn(|rows: Vec<i32>| async move {
///     if rows.contains(&-1) { Err(Error::from(ErrorKind::InvalidInput)) } else { Ok(rows) }
/// });
/// let insert = Halve::new(insert, |error: &Error| error.kind() == ErrorKind::InvalidInput);
/// let rows = FerryLayer::builder().build()?.layer(insert);
///
/// let (good, bad) = tokio::try_join!(rows.submit(1), rows.submit(-1))?;
/// assert!(good.is_ok() && bad.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Halve<S, F> {
    inner: S,
    applied_nothing: F,
}

impl<S, F> Halve<S, F> {
    /// Wraps `inner`, whose inputs must be `Clone`.
    pub fn new<E>(inner: S, applied_nothing: F) -> Self
    where
        F: Fn(&E) -> bool,
    {
        Self { inner, applied_nothing }
    }
}

impl<S, F, B, O> Service<B> for Halve<S, F>
where
    S: Service<B, Response = Vec<O>, Error: Send + Sync, Future: Send> + Clone + Send + 'static,
    F: Fn(&S::Error) -> bool + Clone + Send + 'static,
    B: Batched + Clone + Send + 'static,
    O: Send + 'static,
{
    type Response = Vec<Result<O, Error<S::Error>>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, batch: B) -> Self::Future {
        // The clone is readied only if there are halves to send.
        let whole = self.inner.call(batch.clone());
        Box::pin(self.clone().search(batch, whole))
    }
}

impl<S, F> Halve<S, F> {
    async fn search<B, O>(
        mut self,
        mut batch: B,
        whole: S::Future,
    ) -> Result<Vec<Result<O, Error<S::Error>>>, S::Error>
    where
        S: Service<B, Response = Vec<O>>,
        F: Fn(&S::Error) -> bool,
        B: Batched + Clone,
    {
        let total = batch.inputs().len();
        let mut answers = Vec::with_capacity(total);
        let (mut parts, mut whole) = (vec![batch], Some(whole));
        while let Some(mut part) = parts.pop() {
            let inputs = part.inputs().len();
            if whole.is_none()
                && let Err(error) = poll_fn(|cx| self.inner.poll_ready(cx)).await
            {
                // Earlier parts took effect, so their answers stand. The service is of no more use.
                let error = Error::Failed(Arc::new(error));
                answers.resize_with(total, || Err(error.clone()));
                break;
            }
            let call = whole.take().unwrap_or_else(|| self.inner.call(part.clone()));
            let error = match call.await {
                Ok(outputs) if outputs.len() == inputs => {
                    answers.extend(outputs.into_iter().map(Ok));
                    continue;
                }
                Ok(outputs) => Error::WrongOutputCount { inputs, outputs: outputs.len() },
                Err(error) => match (self.applied_nothing)(&error) {
                    true if inputs > 1 => {
                        parts.extend([part.split_off(inputs / 2), part]);
                        continue;
                    }
                    false if inputs == total => return Err(error),
                    _ => Error::Failed(Arc::new(error)),
                },
            };
            answers.extend(iter::repeat_n(error, inputs).map(Err));
        }
        Ok(answers)
    }
}

impl<S: fmt::Debug, F> fmt::Debug for Halve<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halve").field("inner", &self.inner).finish_non_exhaustive()
    }
}
