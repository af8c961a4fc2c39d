//! How an answer reaches its caller.
//!
//! Calls share *pages* of slots, so a call allocates nothing of its own. Each slot has its own
//! lock, which only its caller and whoever answers ever take.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use tokio::task::coop;

use super::core::Place;
use super::panics::discard;
use super::sync::Mutex;
use crate::Error;

/// A page lives as long as the slowest of its calls, so it is kept small.
const PAGE_BYTES: usize = 2048;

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
    Refused(Error<E>),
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
        Self(Stage::Refused(error))
    }

    pub(super) fn place(&self) -> Option<Place> {
        match self.0 {
            Stage::Admitted { place, .. } => Some(place),
            Stage::Refused(_) | Stage::Finished => None,
        }
    }
}

impl<O, E> Future for Reply<O, E> {
    type Output = Result<O, Error<E>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = match &mut self.0 {
            Stage::Admitted { ticket, unstarted, .. } => {
                if let Some(desk) = unstarted.take() {
                    desk.start();
                }
                ready!(ticket.poll(cx))
            }
            Stage::Refused(error) => {
                // Or a caller who retries in a loop would starve the task that makes room.
                ready!(coop::poll_proceed(cx)).made_progress();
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

/// One end of a slot. The caller holds one, and the other travels with the input.
pub(super) struct Ticket<O, E> {
    page: Arc<Page<O, E>>,
    index: usize,
}

struct Page<O, E> {
    /// Weak, so that a reply kept for long does not keep the inner service.
    desk: Weak<dyn Desk>,
    slots: Box<[Mutex<Slot<O, E>>]>,
}

enum Slot<O, E> {
    Awaited(Option<Waker>),
    Answered(Result<O, Error<E>>),
    /// The caller took the answer, or left.
    Vacated,
}

impl<O, E> Ticket<O, E> {
    /// Leaves the answer, and returns the caller's waker for use once no lock is held.
    #[inline]
    pub(super) fn answer(self, answer: Result<O, Error<E>>) -> Option<Waker> {
        let mut slot = self.page.slots[self.index].lock();
        let Slot::Awaited(waker) = &mut *slot else {
            drop(slot);
            discard(answer);
            return None;
        };
        let waker = waker.take();
        *slot = Slot::Answered(answer);
        waker
    }

    /// Answers with an error, and wakes the caller.
    pub(super) fn fail(self, error: Error<E>) {
        if let Some(waker) = self.answer(Err(error)) {
            waker.wake();
        }
    }

    #[inline]
    fn poll(&self, cx: &Context<'_>) -> Poll<Result<O, Error<E>>> {
        let mut slot = self.page.slots[self.index].lock();
        if let Slot::Awaited(waker) = &mut *slot {
            if !waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
                *waker = Some(cx.waker().clone());
            }
            return Poll::Pending;
        }
        match mem::replace(&mut *slot, Slot::Vacated) {
            Slot::Answered(answer) => Poll::Ready(answer),
            _ => unreachable!("only the caller vacates a slot, and then polls it no more"),
        }
    }

    fn leave(&self, place: Place) {
        let left = mem::replace(&mut *self.page.slots[self.index].lock(), Slot::Vacated);
        if let (Slot::Awaited(_), Some(desk)) = (&left, self.page.desk.upgrade()) {
            desk.withdraw(place);
        }
    }
}

/// Hands out fresh slots.
pub(super) struct Tickets<O, E> {
    page: Arc<Page<O, E>>,
    used: usize,
}

impl<O, E> Tickets<O, E> {
    pub(super) fn new(desk: Weak<dyn Desk>) -> Self {
        let len = (PAGE_BYTES / size_of::<Mutex<Slot<O, E>>>()).max(4);
        let slots = (0..len).map(|_| Mutex::new(Slot::Awaited(None))).collect();
        Self { page: Arc::new(Page { desk, slots }), used: 0 }
    }

    /// Both ends of a slot that was never used.
    #[inline]
    pub(super) fn issue(&mut self) -> [Ticket<O, E>; 2] {
        if self.used == self.page.slots.len() {
            *self = Self::new(self.page.desk.clone());
        }
        let index = self.used;
        self.used += 1;
        [(); 2].map(|()| Ticket { page: Arc::clone(&self.page), index })
    }
}
