//! Advancing the store's markers, in bulk and off the path of a write. Losing an advance costs the
//! sweeper a second look, nothing more.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Fence, Key, Value};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::drive::Limit;
use crate::Fault;
use crate::decide::{Kind, Terms};
use crate::views::Place;

/// How long marks gather. A hot key then costs one advance in this time, not one a batch.
const GATHERING: Duration = Duration::from_millis(100);

/// Bounds memory while the store takes no advances.
const MAX_WAITING: usize = 1 << 18;

const MARKS_A_CALL: usize = 4096;

type Mark = (Key, Fence);

/// The marks that the store has not been told of.
#[derive(Default)]
pub(super) struct Marks {
    waiting: Mutex<Waiting>,
    arrived: Notify,
    /// Held during a flush, so that a later one returns only when the earlier marks are in too.
    flushing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    /// What every one of `marks` was confirmed under.
    terms: Option<Arc<Terms>>,
    marks: Vec<Mark>,
}

impl Marks {
    pub(super) fn note(&self, terms: &Terms, key: &Key, mark: Option<Fence>) {
        let Some(mark) = mark else { return };
        let mut waiting = self.waiting.lock();
        let current = waiting.terms.as_ref().is_some_and(|now| now.generation == terms.generation);
        if current && waiting.marks.len() < MAX_WAITING {
            waiting.marks.push((key.clone(), mark));
            if waiting.marks.len() == 1 {
                self.arrived.notify_one();
            }
        }
    }

    /// Drops the marks of earlier terms, which the store would refuse.
    pub(super) fn start_over(&self, terms: Arc<Terms>) {
        *self.waiting.lock() = Waiting { terms: Some(terms), marks: Vec::new() };
    }

    /// The highest mark of each key, in key order.
    fn take(&self) -> Option<(Arc<Terms>, Vec<Mark>)> {
        let (terms, mut marks) = {
            let mut waiting = self.waiting.lock();
            (waiting.terms.clone()?, mem::take(&mut waiting.marks))
        };
        marks.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        marks.dedup_by(|a, b| a.0 == b.0);
        Some((terms, marks))
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    pub(super) async fn keep_flushing_marks(&self) {
        loop {
            self.marks.arrived.notified().await;
            sleep(GATHERING).await;
            self.flush_marks().await;
        }
    }

    pub(super) async fn flush_marks(&self) {
        let _flushing = self.marks.flushing.lock().await;
        let Some((terms, marks)) = self.marks.take() else { return };
        let limit = Limit::each(self.settings.sweep_timeout);
        for marks in marks.chunks(MARKS_A_CALL) {
            let marks = self.save_row_fences(&terms, marks.to_vec()).await;
            if marks.is_empty() {
                continue;
            }
            match limit.catalog(self.fenced.store().advance(terms.generation, marks)).await {
                Ok(()) => {}
                Err(Fault::Catalog(StoreError::Refused)) => {
                    // If this fails too, the sweeper's next pass tries again.
                    let _ = self.refresh_terms(limit).await;
                    return;
                }
                Err(fault) => return tracing::debug!(%fault, "markers were not advanced"),
            }
        }
    }

    /// Returns the marks that every row view has saved as its fence. Retention follows the marker,
    /// so a marker ahead of a saved fence could take entries that the view would ask for again.
    async fn save_row_fences(&self, terms: &Terms, mut marks: Vec<Mark>) -> Vec<Mark> {
        let views = self.slots.iter().zip(&terms.epochs);
        for (slot, &epoch) in views.filter(|(slot, _)| slot.kind == Kind::Rows).collect::<Vec<_>>()
        {
            let limit = Limit::in_all(self.settings.sweep_timeout, Instant::now());
            let save = |(key, to): Mark| async move {
                let saved = limit.ask(slot.view.advance(Place { key: &key, epoch }, to)).await;
                saved.ok().map(|()| (key, to))
            };
            let saves = stream::iter(marks).map(save).buffered(self.settings.sweep_concurrency);
            marks = saves.filter_map(std::future::ready).collect().await;
        }
        marks
    }
}
