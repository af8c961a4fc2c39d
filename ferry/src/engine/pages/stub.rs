//! The engine's end of a slot.

use std::task::Waker;
use std::{iter, mem, ptr};

use super::{Answer, Page, Slot};
use crate::Error;

/// Waits with an input. It must be answered or voided, or its page is never shelved.
pub(in crate::engine) struct Stub<O: 'static, E: 'static> {
    page: &'static Page<O, E>,
    index: usize,
}

impl<O, E> Stub<O, E> {
    pub(super) fn new(page: &'static Page<O, E>, index: usize) -> Self {
        Self { page, index }
    }

    /// Gives up the slot of an input that was withdrawn.
    pub(in crate::engine) fn void(self) {
        Page::spend(self.page.sheet.lock(), 1);
    }
}

/// The stubs of some calls, in order.
pub(in crate::engine) struct Callers<O: 'static, E: 'static>(Vec<Stub<O, E>>);

impl<O, E> Default for Callers<O, E> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<O, E> Callers<O, E> {
    #[inline]
    pub(in crate::engine) fn add(&mut self, stub: Stub<O, E>) {
        self.0.push(stub);
    }

    /// Leaves each caller its answer, made by `wrap`, and forgets them. They are still to be woken,
    /// through `wakers`. Returns the answers of those who left, to be dropped under no lock.
    #[inline]
    #[must_use]
    pub(in crate::engine) fn answer<T>(
        &mut self,
        mut values: impl Iterator<Item = T>,
        wrap: impl Fn(T) -> Answer<O, E>,
        wakers: &mut Vec<Waker>,
    ) -> Vec<Answer<O, E>> {
        let mut unwanted = Vec::new();
        for run in self.0.chunk_by(|a, b| ptr::eq(a.page, b.page)) {
            let (page, before) = (run[0].page, unwanted.len());
            let mut sheet = page.sheet.lock();
            for (stub, value) in run.iter().zip(&mut values) {
                let slot = &mut sheet.slots[stub.index];
                if let Slot::Awaited(Some(_)) = slot {
                    let awaited = mem::replace(slot, Slot::Answered(wrap(value)));
                    let Slot::Awaited(Some(waker)) = awaited else { unreachable!("just matched") };
                    wakers.push(waker);
                } else if let Slot::Vacated = slot {
                    unwanted.push(wrap(value));
                } else {
                    // This drops no last reference to the engine: whoever answers has one.
                    *slot = Slot::Answered(wrap(value));
                }
            }
            Page::spend(sheet, unwanted.len() - before);
        }
        self.0.clear();
        unwanted
    }

    /// Answers everyone with an error of the layer's own, and returns their wakers.
    #[must_use]
    pub(in crate::engine) fn fail(&mut self, error: Error<E>) -> Vec<Waker> {
        let mut wakers = Vec::new();
        drop(self.answer(iter::repeat(error), Err, &mut wakers));
        wakers
    }
}
