//! The slots in which answers wait for their callers.
//!
//! Consecutive calls share a *page* of slots, so a call allocates nothing of its own, and a batch is
//! answered with one lock for each page it touches. Pages do not follow batches: who shares a batch
//! is not known until it is cut.
//!
//! A slot has two ends, the engine's [`Stub`] and the caller's [`Ticket`], and is *spent* once both
//! are done with it. A page is freed when all its slots are spent.

mod rack;
mod stub;
mod ticket;

use std::sync::{Arc, Weak};
use std::task::Waker;

pub(super) use self::rack::{AnyFolder, Rack, Typed, typed};
use self::rack::{Folder, Tab};
pub(super) use self::stub::{Callers, Stub};
pub(super) use self::ticket::Ticket;
use super::core::{LaneId, Place, Serial};
use crate::Error;

/// A page lives as long as the slowest of its calls, so it is kept small.
const PAGE_BYTES: usize = 960;

type Answer<O, E> = Result<O, Error<E>>;

/// What a ticket needs of the engine.
pub(super) trait Desk: Send + Sync {
    /// Takes back an input, if it still waits.
    fn withdraw(&self, place: Place);

    /// Starts the tasks that could not be started for want of a runtime.
    fn start(&self);
}

/// Issues one engine's slots. Kept under its lock.
pub(super) struct Pages<O: 'static, E: 'static> {
    /// The page in use, unless `unissued` is zero.
    page: Option<(&'static Folder<O, E>, Tab)>,
    unissued: usize,
    rack: &'static Rack<O, E>,
    desk: Weak<dyn Desk>,
}

impl<O: Send, E: Send + Sync> Pages<O, E> {
    const SLOTS: usize = PAGE_BYTES / size_of::<Slot<O, E>>() + 2;

    pub(super) fn new(rack: &'static Rack<O, E>, desk: Weak<dyn Desk>) -> Self {
        const { assert!(Self::SLOTS <= 256, "a spot keeps an index in a byte") };
        Self { page: None, unissued: 0, rack, desk }
    }

    /// Both ends of a fresh slot, for each admitted input in turn.
    #[inline(always)]
    pub(super) fn issue(&mut self, place: Place) -> (Stub<O, E>, Ticket<O, E>) {
        let (folder, tab) = match self.page {
            Some(page) if self.unissued > 0 => page,
            _ => self.turn_page(place.serial),
        };
        let spot = Spot::new(place.lane, tab, Self::SLOTS - self.unissued);
        self.unissued -= 1;
        (Stub::new(folder, spot), Ticket::join(folder, spot, typed))
    }

    #[cold]
    fn turn_page(&mut self, first: Serial) -> (&'static Folder<O, E>, Tab) {
        let slots = (0..Self::SLOTS).map(|_| Slot::Awaited(None)).collect();
        let origin = Some((self.desk.clone(), first));
        self.unissued = Self::SLOTS;
        *self.page.insert(self.rack.file(Page { slots, unspent: Self::SLOTS, origin }))
    }
}

impl<O, E> Drop for Pages<O, E> {
    fn drop(&mut self) {
        if let Some((folder, tab)) = self.page.filter(|_| self.unissued > 0) {
            folder.open(tab).spend(self.unissued);
        }
    }
}

/// An input's lane, its page's tab and its slot's index, in 32, 24 and 8 bits. Either of the first
/// two would take hundreds of gigabytes to outgrow.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot(u64);

impl Spot {
    #[inline]
    fn new(lane: LaneId, tab: Tab, index: usize) -> Self {
        assert!(u32::try_from(lane).is_ok() && tab < 1 << 24, "too many calls are outstanding");
        Self((lane as u64) << 32 | (tab as u64) << 8 | index as u64)
    }

    fn lane(self) -> LaneId {
        (self.0 >> 32) as LaneId
    }

    #[inline]
    fn tab(self) -> Tab {
        (self.0 as u32 >> 8) as Tab
    }

    #[inline]
    fn index(self) -> usize {
        usize::from(self.0 as u8)
    }
}

struct Page<O, E> {
    slots: Box<[Slot<O, E>]>,
    unspent: usize,
    /// None for a refusal.
    origin: Option<Origin>,
}

/// The engine that admitted a page's inputs, and the serial of the first. Weak, so that a reply
/// kept for long does not keep the engine.
type Origin = (Weak<dyn Desk>, Serial);

enum Slot<O, E> {
    Awaited(Option<Waker>),
    /// Awaited by a call that was made outside a runtime, as in `runtime.block_on(ferry.submit(..))`.
    Unstarted(Arc<dyn Desk>),
    Answered(Answer<O, E>),
    Refused(Box<Error<E>>),
    /// The caller has left, or taken its answer.
    Vacated,
}
