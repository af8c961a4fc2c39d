//! Advancing the store's markers, in bulk and off the path of a write. Losing an advance costs the
//! sweeper a second look, nothing more.

use std::mem::DropGuard;
use std::time::Duration;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Fence, Key, Value};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::terms::Edition;
use super::{Limit, Shared};
use crate::Fault;
use crate::decide::{Kind, Terms};
use crate::views::Place;

/// How long marks gather. A hot key then costs one advance in this time, not one a batch.
const GATHERING: Duration = Duration::from_millis(100);

/// Bounds each thread's memory while the store takes no advances.
const MAX_WAITING: usize = 1 << 17;

/// The room that a thread keeps between flushes.
const KEPT_ROOM: usize = 1 << 14;

const MARKS_A_CALL: usize = 4096;

type Mark = (Key, Fence);

/// The marks that the store has not been told of.
#[derive(Default)]
pub(super) struct Marks {
    waiting: ThreadLocal<Waiting>,
    arrived: Notify,
    hurried: Notify,
    flushed: Notify,
    /// Held during a flush, so that a later one returns only when the earlier marks are in too.
    flushing: tokio::sync::Mutex<()>,
}

/// One thread's marks, on a cache line that the other threads' writes leave alone.
#[derive(Default)]
#[repr(align(128))]
struct Waiting(Mutex<Vec<(Edition, Mark)>>);

impl Marks {
    /// Notes that every view of this process has confirmed `prefix`.
    pub(super) fn note(&self, edition: Edition, key: &Key, prefix: Option<Fence>) {
        let Some(prefix) = prefix else { return };
        let mut waiting = self.waiting.get_or_default().0.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push((edition, (key.clone(), prefix)));
            if waiting.len() == 1 {
                self.arrived.notify_one();
            }
        }
    }

    /// Has the background task flush now, and gives it a moment. A view that hangs on saving its
    /// fences then holds up that task alone.
    pub(super) async fn hurry(&self) {
        if self.waiting.iter().any(|waiting| !waiting.0.lock().is_empty()) {
            let flushed = self.flushed.notified();
            self.hurried.notify_one();
            let _ = timeout(GATHERING, flushed).await;
        }
    }

    fn take(&self) -> Vec<(Edition, Mark)> {
        let mut noted = Vec::new();
        for waiting in &self.waiting {
            let mut waiting = waiting.0.lock();
            noted.append(&mut waiting);
            waiting.shrink_to(KEPT_ROOM);
        }
        noted
    }
}

/// The highest mark of each key that was confirmed under `edition`, in key order.
fn highest(noted: Vec<(Edition, Mark)>, edition: Edition) -> Vec<Mark> {
    let current = noted.into_iter().filter(|(of, _)| *of == edition);
    let mut marks: Vec<_> = current.map(|(_, mark)| mark).collect();
    marks.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| b.1.cmp(&a.1)));
    marks.dedup_by(|a, b| a.0 == b.0);
    marks
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    pub(super) async fn keep_flushing_marks(&self) {
        // Marks signal only once, so one of several flushers must not take the signal with it.
        let _relay = DropGuard::new(&self.marks.arrived, Notify::notify_one);
        loop {
            self.marks.arrived.notified().await;
            let _ = timeout(GATHERING, self.marks.hurried.notified()).await;
            self.flush_marks().await;
            self.marks.flushed.notify_waiters();
        }
    }

    pub(super) async fn flush_marks(&self) {
        let _flushing = self.marks.flushing.lock().await;
        // The terms come second: if a mark's edition still stands, so did it while the mark was made.
        let noted = self.marks.take();
        let Some((edition, terms)) = self.terms.current() else { return };
        let marks = highest(noted, edition);
        for marks in marks.chunks(MARKS_A_CALL).filter(|_| terms.settles) {
            let marks = self.save_row_fences(&terms, marks.to_vec()).await;
            if marks.is_empty() {
                continue;
            }
            let advance = self.fenced.store().advance(terms.generation, marks);
            match self.unhurried().catalog(advance).await {
                Ok(()) => {}
                // If this fails too, the next check of a view tries again.
                Err(Fault::Catalog(StoreError::Refused)) => {
                    return drop(self.refresh_terms().await);
                }
                Err(fault) => return tracing::debug!(%fault, "markers were not advanced"),
            }
        }
    }

    /// Returns the marks that every row view has saved as its fence. Retention follows the marker,
    /// so a marker ahead of a saved fence could take entries that the view would ask for again.
    async fn save_row_fences(&self, terms: &Terms, mut marks: Vec<Mark>) -> Vec<Mark> {
        for (slot, &epoch) in self.slots.iter().zip(&terms.epochs) {
            if slot.kind != Kind::Rows {
                continue;
            }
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
