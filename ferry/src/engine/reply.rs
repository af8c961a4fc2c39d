//! The future that a caller awaits.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use tokio::task::coop;

use super::core::Place;
use super::pages::Ticket;
use crate::Error;

/// The answer to one call, as a future.
///
/// Dropping it withdraws the input, if that still waits for a batch.
#[must_use = "dropping a reply withdraws its input"]
pub struct Reply<O, E>(Stage<O, E>);

enum Stage<O, E> {
    Admitted {
        ticket: Ticket<O, E>,
        place: Place,
        /// Set if the call was made outside a runtime, as in `runtime.block_on(ferry.submit(..))`.
        unstarted: Option<Arc<dyn Desk>>,
    },
    Refused {
        error: Error<E>,
        yielded: bool,
    },
    Finished,
}

/// What a reply needs of the engine.
pub(super) trait Desk: Send + Sync {
    /// Takes back an input, if it still waits.
    fn withdraw(&self, place: Place);

    /// Starts the tasks that could not be started for want of a runtime.
    fn start(&self);
}

impl<O, E> Reply<O, E> {
    pub(super) fn admitted(
        ticket: Ticket<O, E>,
        place: Place,
        unstarted: Option<Arc<dyn Desk>>,
    ) -> Self {
        Self(Stage::Admitted { ticket, place, unstarted })
    }

    pub(super) fn refused(error: Error<E>) -> Self {
        Self(Stage::Refused { error, yielded: false })
    }

    pub(super) fn place(&self) -> Option<Place> {
        match self.0 {
            Stage::Admitted { place, .. } => Some(place),
            Stage::Refused { .. } | Stage::Finished => None,
        }
    }
}

impl<O, E> Future for Reply<O, E> {
    type Output = Result<O, Error<E>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = match &mut self.0 {
            Stage::Admitted { ticket, unstarted, .. } => {
                if let Some(desk) = unstarted.take() {
                    desk.start();
                }
                ready!(ticket.poll(cx))
            }
            Stage::Refused { error, yielded } => {
                // Or a caller who retries in a loop would starve the task that makes room. Only
                // once, or joining many refused replies would poll them all for each budget.
                if !mem::replace(yielded, true) {
                    ready!(coop::poll_proceed(cx)).made_progress();
                }
                Err(error.clone())
            }
            Stage::Finished => panic!("a reply was polled after it finished"),
        };
        self.0 = Stage::Finished;
        Poll::Ready(answer)
    }
}

impl<O, E> Drop for Reply<O, E> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Admitted { ticket, place, .. } = &self.0 {
            ticket.leave(*place);
        }
    }
}

impl<O, E> fmt::Debug for Reply<O, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
