use std::fmt;
use std::task::{Context, Poll};

use tower::Service;

use crate::engine::Handle;
use crate::{Error, Reply};

/// A service of single inputs that sends them on in batches. A [`FerryLayer`](crate::FerryLayer)
/// makes one.
///
/// `I` is the input, `O` the output and `E` the inner service's error. Clones are cheap, and share
/// one waiting room. Dropping the last one drains the layer in the background.
///
/// As a tower [`Service`], its readiness reserves nothing, and `call` is [`submit`](Self::submit).
pub struct Ferry<I, O, E> {
    pub(crate) handle: Handle<I, O, E>,
}

impl<I, O, E> Ferry<I, O, E> {
    crate::shared_methods!(I, O, E);
}

impl<I, O, E> Service<I> for Ferry<I, O, E> {
    type Response = O;
    type Error = Error<E>;
    type Future = Reply<O, E>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error<E>>> {
        self.handle.poll_ready(cx).map(Ok)
    }

    fn call(&mut self, input: I) -> Reply<O, E> {
        self.handle.call(input)
    }
}

impl<I, O, E> Clone for Ferry<I, O, E> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone() }
    }
}

impl<I, O, E> fmt::Debug for Ferry<I, O, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ferry").field(&self.handle).finish()
    }
}
