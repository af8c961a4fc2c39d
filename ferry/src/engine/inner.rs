//! Calling the inner service, whatever it does.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use tower::Service;
use tracing::Span;

use super::panics::{contain, discard};
use crate::Error;

/// Makes one call inside `span`, and notes whether it ever suspended.
pub(super) async fn call<S: Service<R>, R>(
    service: &mut S,
    request: R,
    span: Option<Span>,
    suspended: &mut bool,
) -> Result<S::Response, Error<S::Error>> {
    let mut request = Some(request);
    let mut call = pin!(None);
    let finished = poll_fn(|cx| {
        let _entered = span.as_ref().map(Span::enter);
        let polled = poll_guarded(|| {
            if let Some(request) = request.take() {
                call.set(Some(service.call(request)));
            }
            call.as_mut().as_pin_mut().expect("just made").poll(cx)
        });
        *suspended |= polled.is_pending();
        polled
    });
    let outcome = finished.await;
    // Its `Drop` is the user's code too, and the outcome stands even if that panics.
    let _ = contain(|| call.set(None));
    outcome
}

/// Turns the inner service's failure or panic into the error that its callers get.
#[inline]
pub(super) fn poll_guarded<T, E>(
    poll: impl FnOnce() -> Poll<Result<T, E>>,
) -> Poll<Result<T, Error<E>>> {
    match contain(poll) {
        Ok(polled) => polled.map_err(|error| Error::Failed(Arc::new(error))),
        Err(message) => Poll::Ready(Err(Error::Panicked(message))),
    }
}

pub(super) fn one_each<O, E>(inputs: usize, outputs: Vec<O>) -> Result<Vec<O>, Error<E>> {
    if outputs.len() == inputs {
        return Ok(outputs);
    }
    let error = Error::WrongOutputCount { inputs, outputs: outputs.len() };
    outputs.into_iter().for_each(discard);
    Err(error)
}
