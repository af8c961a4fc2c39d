//! The terms that this process works under, readable without a write to shared memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::decide::Terms;

/// Counts the changes of a process's terms. A catch-up notes it before it asks any view, and what
/// it confirms counts only while the edition stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Edition(u64);

pub(super) struct KnownTerms {
    /// `None` until the store lists this process's views. The copies below change under its lock.
    current: Mutex<Option<Arc<Terms>>>,
    edition: AtomicU64,
    epochs: Box<[AtomicU64]>,
}

impl KnownTerms {
    pub(super) fn new(views: usize) -> Self {
        let epochs = (0..views).map(|_| AtomicU64::new(0)).collect();
        Self { current: Mutex::new(None), edition: AtomicU64::new(0), epochs }
    }

    pub(super) fn are_known(&self) -> bool {
        self.edition() != Edition(0)
    }

    pub(super) fn edition(&self) -> Edition {
        Edition(self.edition.load(Ordering::Acquire))
    }

    /// A view's epoch, in the edition that was read before this call or in a later one.
    pub(super) fn epoch(&self, view: usize) -> u64 {
        self.epochs[view].load(Ordering::Acquire)
    }

    pub(super) fn current(&self) -> Option<(Edition, Arc<Terms>)> {
        let current = self.current.lock();
        Some((self.edition(), current.clone()?))
    }

    pub(super) fn adopt(&self, terms: Terms) {
        let mut current = self.current.lock();
        if current.as_deref() == Some(&terms) {
            return;
        }
        for (copy, epoch) in self.epochs.iter().zip(&terms.epochs) {
            copy.store(*epoch, Ordering::Release);
        }
        self.edition.fetch_add(1, Ordering::Release);
        *current = Some(Arc::new(terms));
    }
}
