//! The engine's end of a slot.

use std::task::Waker;
use std::{iter, mem, ptr};

use super::{Answer, Folder, Slot, Spot};
use crate::Error;

/// Waits with an input. It must be answered or voided, or its page is never freed.
pub(in crate::engine) struct Stub<O: 'static, E: 'static> {
    folder: &'static Folder<O, E>,
    spot: Spot,
}

impl<O, E> Stub<O, E> {
    pub(super) fn new(folder: &'static Folder<O, E>, spot: Spot) -> Self {
        Self { folder, spot }
    }

    /// Gives up the slot of an input that was withdrawn.
    pub(in crate::engine) fn void(self) {
        self.folder.open(self.spot.tab()).spend(1);
    }

    #[inline]
    fn shares_a_page(&self, other: &Self) -> bool {
        ptr::eq(self.folder, other.folder) && self.spot.tab() == other.spot.tab()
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
        for run in self.0.chunk_by(Stub::shares_a_page) {
            let (mut open, before) = (run[0].folder.open(run[0].spot.tab()), unwanted.len());
            let slots = &mut *open.page().slots;
            for (stub, value) in run.iter().zip(&mut values) {
                let slot = &mut slots[stub.spot.index()];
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
            open.spend(unwanted.len() - before);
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
