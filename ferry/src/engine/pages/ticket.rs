//! The caller's end of a slot.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::{Answer, AnyPage, Desk, Page, Sheet, Slot, Typed, typed};
use crate::engine::core::{LaneId, Place, Serial};
use crate::engine::sync::MutexGuard;

/// Must be polled to its end or left, and then used no more.
pub(in crate::engine) struct Ticket<O, E> {
    page: AnyPage,
    typed: Typed<O, E>,
    spot: Spot,
}

/// An input's lane, and in the low byte its slot's index.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Spot(u64);

impl<O, E> Ticket<O, E> {
    pub(super) fn new(page: &'static Page<O, E>, index: usize, lane: LaneId) -> Self
    where
        Page<O, E>: Send + Sync,
    {
        Self { page, typed, spot: Spot((lane as u64) << 8 | index as u64) }
    }

    /// Takes the ticket apart, to cross a virtual call. Returned whole it would go through memory, and
    /// the caller's copy of it would stall on the writes, for a tenth of what a call costs.
    #[inline(always)]
    pub(in crate::engine) fn split(self, spot: &mut Spot) -> AnyPage {
        *spot = self.spot;
        self.page
    }

    /// Undoes [`split`](Self::split).
    #[inline(always)]
    pub(in crate::engine) fn join(page: AnyPage, spot: Spot, typed: Typed<O, E>) -> Self {
        Self { page, typed, spot }
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Sheet<O, E>> {
        (self.typed)(self.page).sheet.lock()
    }

    #[inline(always)]
    pub(in crate::engine) fn poll(&self, cx: &mut Context<'_>) -> Poll<Answer<O, E>> {
        loop {
            let mut sheet = self.lock();
            let slot = &mut sheet.slots[self.index()];
            match slot {
                Slot::Awaited(Some(waker)) if waker.will_wake(cx.waker()) => return Poll::Pending,
                Slot::Awaited(waker) => {
                    let stale = waker.replace(cx.waker().clone());
                    // Dropping a waker may drop a task, and with it another ticket of this page.
                    drop(sheet);
                    drop(stale);
                    return Poll::Pending;
                }
                // An output is moved alone: copying a whole answer stalls on its narrower parts.
                Slot::Answered(_) => match mem::replace(slot, Slot::Vacated) {
                    Slot::Answered(Ok(output)) => return self.finish(sheet, || Ok(output)),
                    Slot::Answered(Err(error)) => return self.finish(sheet, || Err(error)),
                    _ => unreachable!("just matched"),
                },
                _ => ready!(self.prepare(sheet, cx)),
            }
        }
    }

    #[inline(always)]
    fn finish<T>(&self, sheet: MutexGuard<'_, Sheet<O, E>>, answer: impl FnOnce() -> T) -> Poll<T> {
        Page::spend(sheet, 1);
        Poll::Ready(answer())
    }

    /// Does what the first poll of an unstarted or a refused call must.
    #[cold]
    fn prepare(&self, mut sheet: MutexGuard<'_, Sheet<O, E>>, cx: &mut Context<'_>) -> Poll<()> {
        let slot = &mut sheet.slots[self.index()];
        match mem::replace(slot, Slot::Awaited(None)) {
            Slot::Unstarted(desk) => {
                drop(sheet);
                desk.start();
            }
            Slot::Refused(error) => {
                *slot = Slot::Answered(Err(*error));
                drop(sheet);
                // Or a caller who retries in a loop would starve the task that makes room. Only
                // once, or joining many refused replies would poll them all for each budget.
                ready!(coop::poll_proceed(cx)).made_progress();
            }
            _ => unreachable!("only the caller vacates a slot, and then polls it no more"),
        }
        Poll::Ready(())
    }

    /// Has the first poll start the engine's tasks, unless the answer comes before it.
    pub(in crate::engine) fn start_when_polled(&self, desk: Arc<dyn Desk>) {
        if let slot @ Slot::Awaited(_) = &mut self.lock().slots[self.index()] {
            *slot = Slot::Unstarted(desk);
        }
    }

    /// Where the input was admitted, unless it was refused.
    pub(in crate::engine) fn place(&self) -> Option<Place> {
        self.lock().origin.as_ref().map(|&(_, first)| self.place_from(first))
    }

    /// Gives up the slot, and has the input withdrawn if it has no answer yet.
    #[cold]
    pub(in crate::engine) fn leave(&self) {
        let mut sheet = self.lock();
        let left = mem::replace(&mut sheet.slots[self.index()], Slot::Vacated);
        if !matches!(left, Slot::Awaited(_) | Slot::Unstarted(_)) {
            return Page::spend(sheet, 1);
        }
        let (desk, first) = sheet.origin.as_ref().expect("an awaited call was admitted");
        let (desk, place) = (desk.upgrade(), self.place_from(*first));
        drop(sheet);
        if let Some(desk) = desk {
            desk.withdraw(place);
        }
    }

    #[inline(always)]
    fn index(&self) -> usize {
        usize::from(self.spot.0 as u8)
    }

    fn place_from(&self, first: Serial) -> Place {
        Place { lane: (self.spot.0 >> 8) as LaneId, serial: first + self.index() as Serial }
    }
}
