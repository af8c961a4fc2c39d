//! The future that a caller awaits.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::pages::Ticket;
use crate::Error;

/// The answer to one call, as a future.
///
/// Dropping it withdraws the input, if that still waits for a batch.
#[must_use = "dropping a reply withdraws its input"]
pub struct Reply<O, E>(Option<Ticket<O, E>>);

impl<O, E> Reply<O, E> {
    pub(super) fn new(ticket: Ticket<O, E>) -> Self {
        Self(Some(ticket))
    }

    pub(super) fn ticket(&self) -> &Ticket<O, E> {
        self.0.as_ref().expect("a reply was polled after it finished")
    }
}

impl<O, E> Future for Reply<O, E> {
    type Output = Result<O, Error<E>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(self.ticket().poll(cx));
        self.0 = None;
        Poll::Ready(answer)
    }
}

impl<O, E> Drop for Reply<O, E> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = &self.0 {
            ticket.leave();
        }
    }
}

impl<O, E> fmt::Debug for Reply<O, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
