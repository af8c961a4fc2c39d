//! Catching up one key while no write waits.

use std::sync::Arc;
use std::time::SystemTime;

use fenced_writer::limits::MAX_KEY_BYTES;
use fenced_writer::store::Catalog;
use fenced_writer::{Fence, Key, Value};
use futures::future::join_all;
use tokio::time::Instant;

use super::drive::Run;
use super::{Limit, Shared};
use crate::decide::{Failure, shared_prefix};
use crate::{Fault, ViewError};

/// What became of one key in one view. By default it was passed over.
#[derive(Default)]
pub(super) struct Visit {
    /// The prefix of the log that the view is known to hold.
    pub(super) prefix: Option<Fence>,
    /// The time of the first entry that it lacked.
    pub(super) lacked_since: Option<SystemTime>,
    pub(super) failure: Option<ViewError>,
}

impl Visit {
    pub(super) fn failed(error: ViewError) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }

    pub(super) fn caught_up(&self) -> bool {
        self.prefix.is_some() && self.failure.is_none()
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    pub(super) async fn resume(&self, key: &Key, limit: Limit) -> Result<(), ViewError> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Fault::Invalid("the key is longer than any that can be written").into());
        }
        limit.run(self.register()).await??;
        let visits = (0..self.slots.len()).map(|view| self.visit(view, key, limit));
        let visits = self.visit_all(key, visits).await;
        visits.into_iter().find_map(|visit| visit.failure).map_or(Ok(()), Err)
    }

    /// Runs one visit for each view, and notes how far they all are.
    pub(super) async fn visit_all(
        &self,
        key: &Key,
        visits: impl Iterator<Item = impl Future<Output = Visit>>,
    ) -> Vec<Visit> {
        let edition = self.terms.edition();
        let visits = join_all(visits).await;
        self.marks.note(edition, key, shared_prefix(visits.iter().map(|visit| visit.prefix)));
        visits
    }

    pub(super) async fn visit(&self, view: usize, key: &Key, limit: Limit) -> Visit {
        let (slot, began) = (&self.slots[view], Instant::now());
        let mut run = Run::new(slot, self.place(view, key), limit);
        let end = run.drive(self).await;
        let visit =
            Visit { prefix: run.core.prefix(), lacked_since: run.lacked_since, failure: None };
        // A view that takes a little each time, as on a full disk, must not be tried ever more rarely.
        if end.is_ok() || run.advanced {
            slot.if_troubled(|troubles| troubles.succeeded(key));
        }
        let Err(fault) = end else { return visit };
        let error = slot.error(Some(key), fault.clone());
        let failure = Failure { fault: Arc::new(fault), began, ended: Instant::now() };
        if slot.troubles(|troubles| troubles.sweep_failed(key, &failure)) {
            tracing::warn!(%error, "a key's projection is failing");
        }
        Visit { failure: Some(error), ..visit }
    }
}
