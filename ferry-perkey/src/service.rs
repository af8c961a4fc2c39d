use std::fmt;
use std::marker::PhantomData;
use std::task::{Context, Poll};

use ferry::engine::Handle;
use tower::Service;

use crate::{Error, Reply};

/// A service of single inputs that sends them on in batches of one key. A
/// [`PerKeyLayer`](crate::PerKeyLayer) makes one.
///
/// `K` is the key, `I` the input, `O` the output and `E` the inner service's error. Clones are
/// cheap, and share their lanes. Dropping the last one drains the layer in the background.
///
/// As a tower [`Service`], its readiness reserves nothing, and `call` is [`submit`](Self::submit).
pub struct PerKey<K, I, O, E> {
    pub(crate) handle: Handle<I, O, E>,
    pub(crate) key: PhantomData<fn() -> K>,
}

impl<K, I, O, E> PerKey<K, I, O, E> {
    ferry::shared_methods!(I, O, E);
}

impl<K, I, O, E> Service<I> for PerKey<K, I, O, E> {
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

impl<K, I, O, E> Clone for PerKey<K, I, O, E> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), key: PhantomData }
    }
}

impl<K, I, O, E> fmt::Debug for PerKey<K, I, O, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PerKey").field(&self.handle).finish()
    }
}
