//! The caller's end of a slot.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::rack::Open;
use super::{Answer, AnyFolder, Desk, Page, Rack, Slot, Spot, Typed, typed};
use crate::Error;
use crate::engine::core::{Place, Serial};

/// Must be polled to its end or left, and then used no more.
pub(in crate::engine) struct Ticket<O, E> {
    folder: &'static AnyFolder,
    typed: Typed<O, E>,
    spot: Spot,
}

impl<O: Send + 'static, E: Send + Sync + 'static> Ticket<O, E> {
    /// The ticket of a call that was not admitted.
    #[cold]
    pub(in crate::engine) fn refused(rack: &'static Rack<O, E>, error: Error<E>) -> Self {
        let slots = Box::new([Slot::Refused(Box::new(error))]);
        let (folder, tab) = rack.file(Page { slots, unspent: 1, origin: None });
        Self::join(folder, Spot::new(0, tab, 0), typed)
    }
}

impl<O, E> Ticket<O, E> {
    /// Takes the ticket apart, to cross a virtual call. Returned whole it would go through memory, and
    /// the caller's copy of it would stall on the writes, for a tenth of what a call costs.
    #[inline(always)]
    pub(in crate::engine) fn split(self, spot: &mut Spot) -> &'static AnyFolder {
        *spot = self.spot;
        self.folder
    }

    /// Undoes [`split`](Self::split).
    #[inline(always)]
    pub(in crate::engine) fn join(
        folder: &'static AnyFolder,
        spot: Spot,
        typed: Typed<O, E>,
    ) -> Self {
        Self { folder, typed, spot }
    }

    #[inline(always)]
    fn open(&self) -> Open<'_, O, E> {
        (self.typed)(self.folder).open(self.spot.tab())
    }

    #[inline(always)]
    pub(in crate::engine) fn poll(&self, cx: &mut Context<'_>) -> Poll<Answer<O, E>> {
        loop {
            let mut open = self.open();
            let slot = &mut open.page().slots[self.spot.index()];
            match slot {
                Slot::Awaited(Some(waker)) if waker.will_wake(cx.waker()) => return Poll::Pending,
                Slot::Awaited(waker) => {
                    let stale = waker.replace(cx.waker().clone());
                    // Dropping a waker may drop a task, and with it another ticket of this folder.
                    drop(open);
                    drop(stale);
                    return Poll::Pending;
                }
                // An output is moved alone: copying a whole answer stalls on its narrower parts.
                Slot::Answered(_) => match mem::replace(slot, Slot::Vacated) {
                    Slot::Answered(Ok(output)) => return self.finish(open, || Ok(output)),
                    Slot::Answered(Err(error)) => return self.finish(open, || Err(error)),
                    _ => unreachable!("just matched"),
                },
                _ => ready!(self.prepare(open, cx)),
            }
        }
    }

    #[inline(always)]
    fn finish<T>(&self, open: Open<'_, O, E>, answer: impl FnOnce() -> T) -> Poll<T> {
        open.spend(1);
        Poll::Ready(answer())
    }

    /// Does what the first poll of an unstarted or a refused call must.
    #[cold]
    fn prepare(&self, mut open: Open<'_, O, E>, cx: &mut Context<'_>) -> Poll<()> {
        let slot = &mut open.page().slots[self.spot.index()];
        match mem::replace(slot, Slot::Awaited(None)) {
            Slot::Unstarted(desk) => {
                drop(open);
                desk.start();
            }
            Slot::Refused(error) => {
                *slot = Slot::Answered(Err(*error));
                drop(open);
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
        if let slot @ Slot::Awaited(_) = &mut self.open().page().slots[self.spot.index()] {
            *slot = Slot::Unstarted(desk);
        }
    }

    /// Where the input was admitted, unless it was refused.
    pub(in crate::engine) fn place(&self) -> Option<Place> {
        self.open().page().origin.as_ref().map(|&(_, first)| self.place_from(first))
    }

    /// Gives up the slot, and has the input withdrawn if it has no answer yet.
    #[cold]
    pub(in crate::engine) fn leave(&self) {
        let mut open = self.open();
        let left = mem::replace(&mut open.page().slots[self.spot.index()], Slot::Vacated);
        if !matches!(left, Slot::Awaited(_) | Slot::Unstarted(_)) {
            return open.spend(1);
        }
        let (desk, first) = open.page().origin.as_ref().expect("an awaited call was admitted");
        let (desk, place) = (desk.upgrade(), self.place_from(*first));
        drop(open);
        if let Some(desk) = desk {
            desk.withdraw(place);
        }
    }

    fn place_from(&self, first: Serial) -> Place {
        Place { lane: self.spot.lane(), serial: first + self.spot.index() as Serial }
    }
}
