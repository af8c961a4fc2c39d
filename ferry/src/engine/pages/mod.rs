//! The slots in which answers wait for their callers.
//!
//! Consecutive calls share a *page* of slots, so a call allocates nothing of its own, and a batch is
//! answered with one lock for each page it touches. Pages do not follow batches: who shares a batch
//! is not known until it is cut.
//!
//! A slot has two ends, the engine's [`Stub`] and the caller's [`Ticket`], and is *spent* once both
//! are done with it. Then a page's slots are freed. Its lock never is: it goes back
//! on a shelf for any engine with the same type of answer. So a page needs no reference count, which
//! would cost each call two more atomic operations.

mod stub;
mod ticket;

use std::any::Any;
use std::marker::PhantomData;
use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;

pub(super) use self::stub::{Callers, Stub};
pub(super) use self::ticket::{Spot, Ticket};
use super::core::{Place, Serial};
use super::sync::{Mutex, MutexGuard, singleton};
use crate::Error;

/// A page's slots live as long as the slowest of its calls, so they are kept few.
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
    page: Option<&'static Page<O, E>>,
    unissued: usize,
    shelf: &'static Shelf,
    desk: Weak<dyn Desk>,
}

impl<O: Send, E: Send + Sync> Pages<O, E> {
    const SLOTS: usize = PAGE_BYTES / size_of::<Slot<O, E>>() + 2;

    pub(super) fn new(shelf: &'static Shelf, desk: Weak<dyn Desk>) -> Self {
        const { assert!(Self::SLOTS <= 256, "a ticket keeps an index in a byte") };
        Self { page: None, unissued: 0, shelf, desk }
    }

    /// Both ends of a fresh slot, for each admitted input in turn.
    #[inline(always)]
    pub(super) fn issue(&mut self, place: Place) -> (Stub<O, E>, Ticket<O, E>) {
        let page = match self.page {
            Some(page) if self.unissued > 0 => page,
            _ => self.turn_page(place.serial),
        };
        let index = Self::SLOTS - self.unissued;
        self.unissued -= 1;
        (Stub::new(page, index), Ticket::new(page, index, place.lane))
    }

    #[cold]
    fn turn_page(&mut self, first: Serial) -> &'static Page<O, E> {
        let slots = (0..Self::SLOTS).map(|_| Slot::Awaited(None)).collect();
        let page = self.shelf.open(slots, Some((self.desk.clone(), first)));
        (self.page, self.unissued) = (Some(page), Self::SLOTS);
        page
    }
}

impl<O, E> Drop for Pages<O, E> {
    fn drop(&mut self) {
        if let Some(page) = self.page.filter(|_| self.unissued > 0) {
            Page::spend(page.sheet.lock(), self.unissued);
        }
    }
}

/// A page of any type. Tickets hold these, since `&'static Page<O, E>` would put a `'static` bound
/// on the services' `Service` impls. With one, rustc cannot prove a future that uses them `Send`
/// when the error is a `BoxError`.
pub(super) type AnyPage = &'static (dyn Any + Send + Sync);

pub(super) type Typed<O, E> = fn(&(dyn Any + Send + Sync)) -> &Page<O, E>;

/// Recovers the type of a page.
pub(super) fn typed<O: 'static, E: 'static>(page: &(dyn Any + Send + Sync)) -> &Page<O, E> {
    page.downcast_ref().expect("a shelf holds pages of one type")
}

/// The pages of one type that are not in use.
pub(super) struct Shelf(Mutex<Vec<AnyPage>>);

impl Shelf {
    pub(super) fn of<O: 'static, E: 'static>() -> &'static Self {
        struct Of<T>(Shelf, PhantomData<fn() -> T>);
        &singleton(|| Of::<(O, E)>(Self(Mutex::new(Vec::new())), PhantomData)).0
    }

    /// The ticket of a call that was not admitted.
    #[cold]
    pub(super) fn refusal<O, E>(&'static self, error: Error<E>) -> Ticket<O, E>
    where
        O: Send + 'static,
        E: Send + Sync + 'static,
    {
        Ticket::new(self.open(Box::new([Slot::Refused(Box::new(error))]), None), 0, 0)
    }

    fn open<O: Send, E: Send + Sync>(
        &'static self,
        slots: Box<[Slot<O, E>]>,
        origin: Option<Origin>,
    ) -> &'static Page<O, E> {
        let shelved = self.0.lock().pop();
        let page = shelved.map_or_else(|| &*Box::leak(Box::new(Page::blank())), typed);
        *page.sheet.lock() =
            Sheet { unspent: slots.len(), slots, origin, home: Some((self, page)) };
        page
    }
}

#[repr(align(64))]
pub(super) struct Page<O, E> {
    sheet: Mutex<Sheet<O, E>>,
}

/// One use of a page.
struct Sheet<O, E> {
    slots: Box<[Slot<O, E>]>,
    unspent: usize,
    origin: Option<Origin>,
    /// Where the page goes back to, and as what.
    home: Option<(&'static Shelf, AnyPage)>,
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

impl<O, E> Sheet<O, E> {
    fn blank() -> Self {
        Self { slots: Box::default(), unspent: 0, origin: None, home: None }
    }
}

impl<O, E> Page<O, E> {
    fn blank() -> Self {
        Self { sheet: Mutex::new(Sheet::blank()) }
    }

    /// Counts slots as spent, and unlocks the page.
    #[inline(always)]
    fn spend(mut sheet: MutexGuard<'_, Sheet<O, E>>, slots: usize) {
        sheet.unspent -= slots;
        if sheet.unspent == 0 {
            Self::shelve(sheet);
        }
    }

    #[cold]
    fn shelve(mut sheet: MutexGuard<'_, Sheet<O, E>>) {
        let spent = mem::replace(&mut *sheet, Sheet::blank());
        drop(sheet);
        let (shelf, page) = spent.home.expect("the page was open");
        shelf.0.lock().push(page);
        // A spent slot owns nothing, so none need be looked at.
        spent.slots.into_iter().for_each(mem::forget);
    }
}
