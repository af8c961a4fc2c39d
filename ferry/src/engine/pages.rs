//! The slots in which answers wait for their callers.
//!
//! Consecutive calls share a *page* of slots, so a call allocates nothing of its own, and a batch is
//! answered with one lock and one reference for each page it touches. Pages do not follow batches:
//! who shares a batch is not known until it is cut.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::{iter, mem};

use slab::Slab;

use super::core::Place;
use super::reply::Desk;
use super::sync::Mutex;
use crate::Error;

/// A page lives as long as the slowest of its calls, so it is kept small.
const PAGE_BYTES: usize = 960;

type Answer<O, E> = Result<O, Error<E>>;

struct Page<O, E> {
    slots: Mutex<Box<[Slot<O, E>]>>,
    /// Weak, so that a reply kept for long does not keep the engine.
    desk: Weak<dyn Desk>,
}

pub(super) enum Slot<O, E> {
    Awaited(Option<Waker>),
    Answered(Answer<O, E>),
    /// The caller took the answer, or left.
    Vacated,
}

/// The pages with a slot that is unused, or whose input still waits. Kept under the engine's lock.
pub(super) struct Pages<O, E> {
    /// Each with how many of its slots are so.
    open: Slab<(Arc<Page<O, E>>, u32)>,
    next: Stub,
    desk: Weak<dyn Desk>,
}

/// The engine's end of a slot, which waits with the input. It must be redeemed or voided, once.
#[derive(Clone, Copy)]
pub(super) struct Stub {
    page: u32,
    index: u32,
}

impl<O, E> Pages<O, E> {
    const SLOTS: u32 = (PAGE_BYTES / size_of::<Slot<O, E>>()) as u32 + 2;

    pub(super) fn new(desk: Weak<dyn Desk>) -> Self {
        Self { open: Slab::new(), next: Stub { page: 0, index: Self::SLOTS }, desk }
    }

    /// Both ends of a slot that was never used.
    #[inline]
    pub(super) fn issue(&mut self) -> (Stub, Ticket<O, E>) {
        if self.next.index == Self::SLOTS {
            self.turn_page();
        }
        let stub = self.next;
        self.next.index += 1;
        let page = Arc::clone(&self.open[stub.page as usize].0);
        (stub, Ticket { page, index: stub.index as usize })
    }

    /// Finds the pages of the stubs that were added to `callers`, so that they can be answered.
    #[inline]
    pub(super) fn redeem(&mut self, callers: &mut Callers<O, E>) {
        for run in callers.stubs.chunk_by(|a, b| a.page == b.page) {
            let page = self.release(run[0].page, run.len() as u32);
            let page = page.unwrap_or_else(|| Arc::clone(&self.open[run[0].page as usize].0));
            callers.runs.push((page, run.len()));
        }
    }

    /// Forgets the stub of an input that was withdrawn.
    pub(super) fn void(&mut self, stub: Stub) {
        self.release(stub.page, 1);
    }

    /// Returns the page if no stub of it is left.
    #[inline]
    fn release(&mut self, page: u32, stubs: u32) -> Option<Arc<Page<O, E>>> {
        let outstanding = &mut self.open[page as usize].1;
        *outstanding -= stubs;
        (*outstanding == 0).then(|| self.open.remove(page as usize).0)
    }

    #[cold]
    fn turn_page(&mut self) {
        let slots = Mutex::new((0..Self::SLOTS).map(|_| Slot::Awaited(None)).collect());
        let page =
            self.open.insert((Arc::new(Page { slots, desk: self.desk.clone() }), Self::SLOTS));
        self.next = Stub { page: page.try_into().expect("memory runs out first"), index: 0 };
    }
}

/// The slots of some calls, in order.
pub(super) struct Callers<O, E> {
    /// A page, and how many of the next stubs belong to it.
    runs: Vec<(Arc<Page<O, E>>, usize)>,
    stubs: Vec<Stub>,
}

impl<O, E> Default for Callers<O, E> {
    fn default() -> Self {
        Self { runs: Vec::new(), stubs: Vec::new() }
    }
}

impl<O, E> Callers<O, E> {
    /// Once all are added, [`Pages::redeem`] must follow.
    #[inline]
    pub(super) fn add(&mut self, stub: Stub) {
        self.stubs.push(stub);
    }

    /// Leaves each caller its answer, made by `wrap`, and forgets them. They are still to be woken,
    /// through `wakers`. Returns the answers of those who left, to be dropped under no lock.
    #[inline]
    #[must_use]
    pub(super) fn answer<T>(
        &mut self,
        mut values: impl Iterator<Item = T>,
        wrap: impl Fn(T) -> Answer<O, E>,
        wakers: &mut Vec<Waker>,
    ) -> Vec<Slot<O, E>> {
        let (mut stubs, mut unwanted) = (self.stubs.iter(), Vec::new());
        for (page, len) in self.runs.drain(..) {
            let mut slots = page.slots.lock();
            for (stub, value) in stubs.by_ref().take(len).zip(&mut values) {
                let slot = &mut slots[stub.index as usize];
                match mem::replace(slot, Slot::Answered(wrap(value))) {
                    Slot::Awaited(Some(waker)) => wakers.push(waker),
                    Slot::Awaited(None) => {}
                    left => unwanted.push(mem::replace(slot, left)),
                }
            }
        }
        self.stubs.clear();
        unwanted
    }

    /// Answers everyone with an error of the layer's own, and returns their wakers.
    #[must_use]
    pub(super) fn fail(&mut self, error: Error<E>) -> Vec<Waker> {
        let mut wakers = Vec::new();
        drop(self.answer(iter::repeat(error), Err, &mut wakers));
        wakers
    }
}

/// The caller's end of a slot.
pub(super) struct Ticket<O, E> {
    page: Arc<Page<O, E>>,
    index: usize,
}

impl<O, E> Ticket<O, E> {
    #[inline(always)]
    pub(super) fn poll(&self, cx: &Context<'_>) -> Poll<Answer<O, E>> {
        let mut slots = self.page.slots.lock();
        let slot = &mut slots[self.index];
        if let Slot::Awaited(waker) = slot {
            if !waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
                let stale = waker.replace(cx.waker().clone());
                // Dropping a waker may drop a task, and with it another ticket of this page.
                drop(slots);
                drop(stale);
            }
            return Poll::Pending;
        }
        match mem::replace(slot, Slot::Vacated) {
            Slot::Answered(answer) => Poll::Ready(answer),
            _ => unreachable!("only the caller vacates a slot, and then polls it no more"),
        }
    }

    /// Gives up the slot, and withdraws the input if it has no answer yet.
    pub(super) fn leave(&self, place: Place) {
        let left = mem::replace(&mut self.page.slots.lock()[self.index], Slot::Vacated);
        if let (Slot::Awaited(_), Some(desk)) = (&left, self.page.desk.upgrade()) {
            desk.withdraw(place);
        }
    }
}
