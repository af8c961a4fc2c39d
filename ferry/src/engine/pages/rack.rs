//! Where pages are kept.
//!
//! A reference count on a page would cost each call two more atomic operations. So pages go in the
//! *folders* of a rack, which is never freed, and is shared by all engines with one type of answer.
//! A folder is a lock, and under usual loads it has one page or none.

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;

use super::Page;
use crate::engine::sync::{Mutex, MutexGuard, singleton};

/// These take 32 KiB. The checks have few, so that pages share them.
const FOLDERS: usize = if cfg!(test) { 2 } else { 256 };

pub(in crate::engine) struct Rack<O, E> {
    folders: Box<[Folder<O, E>]>,
    filed: AtomicUsize,
}

impl<O, E> Rack<O, E> {
    pub(in crate::engine) fn shared() -> &'static Self
    where
        Self: Send + Sync,
    {
        let folder = |_| Folder(Mutex::new(Contents { top: None, rest: Slab::new() }));
        singleton(|| Self { folders: (0..FOLDERS).map(folder).collect(), filed: 0.into() })
    }

    /// Keeps a page until its slots are spent.
    pub(super) fn file(&self, page: Page<O, E>) -> (&Folder<O, E>, Tab) {
        let folder = &self.folders[self.filed.fetch_add(1, Relaxed) % FOLDERS];
        let mut contents = folder.0.lock();
        if contents.top.is_some() {
            return (folder, contents.rest.insert(page) + 1);
        }
        contents.top = Some(page);
        (folder, TOP)
    }
}

#[repr(align(128))]
pub(in crate::engine) struct Folder<O, E>(Mutex<Contents<O, E>>);

#[repr(C)]
struct Contents<O, E> {
    /// Apart from the rest, so that it shares the lock's cache line.
    top: Option<Page<O, E>>,
    rest: Slab<Page<O, E>>,
}

/// Which of a folder's pages.
pub(super) type Tab = usize;
const TOP: Tab = 0;

impl<O, E> Folder<O, E> {
    #[inline(always)]
    pub(super) fn open(&self, tab: Tab) -> Open<'_, O, E> {
        Open { contents: self.0.lock(), tab }
    }
}

/// A page whose folder is locked.
pub(super) struct Open<'a, O, E> {
    contents: MutexGuard<'a, Contents<O, E>>,
    tab: Tab,
}

impl<O, E> Open<'_, O, E> {
    #[inline(always)]
    pub(super) fn page(&mut self) -> &mut Page<O, E> {
        let page = match self.tab {
            TOP => self.contents.top.as_mut(),
            tab => self.contents.rest.get_mut(tab - 1),
        };
        page.expect("a page stays while a slot is unspent")
    }

    /// Counts slots as spent, and unlocks the folder.
    #[inline(always)]
    pub(super) fn spend(mut self, slots: usize) {
        let page = self.page();
        page.unspent -= slots;
        if page.unspent == 0 {
            self.remove();
        }
    }

    #[cold]
    fn remove(mut self) {
        let Contents { top, rest } = &mut *self.contents;
        let page = if self.tab == TOP { top.take() } else { rest.try_remove(self.tab - 1) };
        if rest.is_empty() {
            *rest = Slab::new();
        }
        drop(self);
        // A spent slot owns nothing, so none need be looked at.
        page.into_iter().flat_map(|page| page.slots).for_each(std::mem::forget);
    }
}

/// A folder of any type. Tickets hold these, since `&'static Folder<O, E>` would put a `'static`
/// bound on the services' `Service` impls. With one, rustc cannot prove a future `Send` if it calls a
/// service that fails with a `BoxError`.
pub(in crate::engine) type AnyFolder = dyn Any + Send + Sync;

/// Stands in for [`typed`] where its bounds are not known to hold.
pub(in crate::engine) type Typed<O, E> = fn(&AnyFolder) -> &Folder<O, E>;

pub(in crate::engine) fn typed<O: 'static, E: 'static>(folder: &AnyFolder) -> &Folder<O, E> {
    folder.downcast_ref().expect("a ticket is made from a folder of its own type")
}
