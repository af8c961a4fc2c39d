//! Writes that are checked but not yet durable.

use std::sync::Arc;
use std::task::Waker;

use foldhash::{HashMap, HashSet};
use tokio::sync::SetOnce;

use crate::Key;
use crate::embedded::format::head::{Head, ShelfName};
use crate::store::StoreError;

/// The writes that share one record of the log. No reader sees them; later writes must.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) record: Vec<u8>,
    /// The heads that the group will leave.
    pub(super) heads: HashMap<Key, Head>,
    /// The shelves that it changes.
    pub(super) shelves: HashSet<ShelfName>,
    /// Whether it clears a table or changes the registry.
    pub(super) is_sweeping: bool,
    /// There from the first write on.
    pub(super) ticket: Option<Ticket>,
    /// The callers whose writes came through the queue.
    pub(super) wakers: Vec<Waker>,
}

impl Group {
    /// Tells the writers how it went, unless they have been told.
    pub(super) fn answer(&mut self, outcome: Result<(), StoreError>) {
        if let Some(ticket) = self.ticket.take() {
            ticket.settle(outcome);
        }
        self.wakers.drain(..).for_each(Waker::wake);
    }

    /// Answers the writes and forgets them.
    pub(super) fn finish(&mut self, outcome: Result<(), StoreError>) {
        self.answer(outcome);
        self.record.clear();
        self.heads.clear();
        self.shelves.clear();
        self.is_sweeping = false;
    }
}

/// One outcome that any number of calls wait for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ticket(Arc<SetOnce<Result<(), StoreError>>>);

impl Ticket {
    pub(super) fn settle(&self, outcome: Result<(), StoreError>) {
        // Only the first outcome counts.
        let _ = self.0.set(outcome);
    }

    pub(crate) async fn outcome(&self) -> Result<(), StoreError> {
        match self.0.get() {
            Some(outcome) => outcome.clone(),
            // Boxed, since a queued write finds the outcome ready, and its future should be small.
            None => Box::pin(self.0.wait()).await.clone(),
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
