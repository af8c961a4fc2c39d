//! One view, with what this process remembers about it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fenced_writer::plumbing::Cache;
use fenced_writer::{Fence, Key};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::decide::{Kind, Troubles};
use crate::epoch_fence::EpochFence;
use crate::views::{Member, Place};
use crate::{Fault, ViewError};

/// Enough for the fences of about 300,000 keys.
const FENCE_CACHE_BYTES: u64 = 64 << 20;

/// How many keys of one process's sweeps may hold a large page for this view at once.
const LARGE_PAGES: usize = 16;

pub(super) struct Slot<I, O> {
    member: Member<I, O>,
    /// The prefix that a row view last confirmed, so that a write need not ask it first.
    fences: Option<Cache<EpochFence>>,
    troubles: Mutex<Troubles>,
    /// Spares a healthy view's writes the lock.
    troubled: AtomicBool,
    /// Why the latest request for its stamp failed, if it did.
    pub(super) outage: Mutex<Option<Fault>>,
    /// Held by the task of this process that is emptying the view.
    pub(super) emptying: tokio::sync::Mutex<()>,
    /// Bounds the memory of sweeps: a page beyond a key's first needs a permit. Each view has its
    /// own, since one that hangs keeps them.
    pub(super) large_pages: Semaphore,
}

impl<I, O> Slot<I, O> {
    pub(super) fn new(member: Member<I, O>) -> Self {
        let fences = (member.kind == Kind::Rows).then(|| Cache::new(FENCE_CACHE_BYTES));
        Self {
            member,
            fences,
            troubles: Default::default(),
            troubled: false.into(),
            outage: Default::default(),
            emptying: Default::default(),
            large_pages: Semaphore::new(LARGE_PAGES),
        }
    }

    pub(super) fn remembered(&self, at: Place<'_>) -> Option<Fence> {
        self.fences.as_ref()?.get(at.key)?.under(at.epoch)
    }

    pub(super) fn remember(&self, at: Place<'_>, prefix: Option<Fence>) {
        if let Some(fences) = &self.fences {
            fences.set(at.key, prefix.map(|fence| EpochFence { epoch: at.epoch, fence }));
        }
    }

    /// Runs `visit` unless there are no troubles.
    pub(super) fn if_troubled<T>(&self, visit: impl FnOnce(&mut Troubles) -> T) -> Option<T> {
        self.troubled.load(Ordering::Relaxed).then(|| self.troubles(visit))
    }

    pub(super) fn troubles<T>(&self, visit: impl FnOnce(&mut Troubles) -> T) -> T {
        let mut troubles = self.troubles.lock();
        let result = visit(&mut troubles);
        self.troubled.store(!troubles.is_empty(), Ordering::Relaxed);
        result
    }

    pub(super) fn error(&self, key: Option<&Key>, fault: Fault) -> ViewError {
        ViewError::new(Some(&self.name), key, fault)
    }

    pub(super) fn backing_off(&self, key: &Key, fault: Arc<Fault>) -> ViewError {
        self.error(Some(key), Fault::BackingOff(fault))
    }
}

impl<I, O> Deref for Slot<I, O> {
    type Target = Member<I, O>;

    fn deref(&self) -> &Member<I, O> {
        &self.member
    }
}
