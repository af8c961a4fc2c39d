//! Paging through the pending keys, and visiting each.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use fenced_writer::limits::MAX_KEY_BYTES;
use fenced_writer::store::{Catalog, Pending};
use fenced_writer::{Fence, Key, Value};
use futures::future::{join, join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep};

use super::drive::{Limit, Run};
use super::status::Tally;
use super::{Shared, Slot};
use crate::decide::{Failure, Terms};
use crate::views::Place;
use crate::{Fault, ViewError};

pub(super) const KEYS_A_PAGE: usize = 2048;

/// What holds for one pass.
struct Pass {
    terms: Arc<Terms>,
    /// For each view, why it is left alone, if it is.
    outages: Vec<Option<Fault>>,
    /// The failures that concern no single key.
    failures: Vec<ViewError>,
    limit: Limit,
    heeds_backoff: bool,
}

/// How far a pass has listed.
struct Listing<'a> {
    pass: Arc<Pass>,
    after: Option<Key>,
    tally: Tally,
    _turn: MutexGuard<'a, ()>,
}

/// A key to visit, or the failure that ended its pass.
type Listed = Result<(Arc<Pass>, Key), ViewError>;

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// A pass does not wait for the visits of the one before, so a slow key holds up no other.
    pub(super) async fn keep_sweeping(&self) {
        let pause =
            || stream::once(sleep(self.settings.sweep_interval)).filter_map(|()| async { None });
        let begun = stream::repeat(()).then(|()| self.begin_pass(true));
        let passes = begun.flat_map(|begun| self.list(begun).chain(pause()));
        let visiting = &Mutex::new(BTreeSet::new());
        let visit = |listed: Listed| async move {
            match listed {
                Ok((pass, key)) if visiting.lock().insert(key.clone()) => {
                    self.visit(&pass, &key).await;
                    visiting.lock().remove(&key);
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "a sweep ended early"),
            }
        };
        // Beside the passes, since clearing one view may take minutes.
        let rebuilds = async {
            loop {
                self.rebuild_found.notified().await;
                for error in self.carry_on_rebuilds().await {
                    tracing::warn!(%error, "a view was not emptied for its rebuild");
                }
            }
        };
        // Boxed, or the compiler cannot prove the closures' futures `Send`.
        let sweeps = passes.for_each_concurrent(self.settings.sweep_concurrency, visit).boxed();
        join(sweeps, rebuilds).await;
    }

    /// Visits every pending key, and tells `visited` of each key's failures. Returns the failures
    /// of whole views.
    pub(super) async fn sweep_once(
        &self,
        mut visited: impl FnMut(Vec<ViewError>),
    ) -> Result<Vec<ViewError>, ViewError> {
        let listing = self.begin_pass(false).await?;
        let (pass, failures) = (&*listing.pass.clone(), listing.pass.failures.clone());
        let visit = |listed: Listed| async move {
            let (_, key) = listed?;
            Ok::<_, ViewError>(self.visit(pass, &key).await)
        };
        let visits = self.list(Ok(listing)).map(visit);
        let mut visits = pin!(visits.buffer_unordered(self.settings.sweep_concurrency));
        while let Some(failures) = visits.next().await {
            visited(failures?);
        }
        self.flush_marks().await;
        Ok(failures)
    }

    pub(super) async fn resume(&self, key: &Key, limit: Limit) -> Result<(), ViewError> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Fault::Invalid("the key is longer than any that can be written").into());
        }
        let terms = limit.run(self.first_terms()).await??;
        let pass = Pass {
            terms,
            outages: vec![None; self.slots.len()],
            failures: Vec::new(),
            limit,
            heeds_backoff: false,
        };
        self.visit(&pass, key).await.into_iter().next().map_or(Ok(()), Err)
    }

    fn list<'a>(&'a self, begun: Result<Listing<'a>, Fault>) -> BoxStream<'a, Listed> {
        let pages = stream::unfold(Some(begun), move |listing| async move {
            let listed = match listing? {
                Ok(listing) => self.list_page(listing).await,
                Err(fault) => Err(fault),
            };
            Some(match listed {
                Ok((page, listing)) => (page, listing.map(Ok)),
                Err(fault) => {
                    let error = ViewError::from(fault);
                    self.survey.lock().failures = vec![error.clone()];
                    (vec![Err(error)], None)
                }
            })
        });
        pages.flat_map(stream::iter).boxed()
    }

    async fn begin_pass(&self, heeds_backoff: bool) -> Result<Listing<'_>, Fault> {
        let turn = self.listing.lock().await;
        let limit = Limit::each(self.settings.sweep_timeout);
        let refreshed = self.refresh_terms(limit).await?;
        let emptying = self.slots.iter().filter(|slot| refreshed.roster.is_emptying(&slot.name));
        let mut failures: Vec<_> = emptying.map(|slot| slot.error(None, Fault::Emptying)).collect();
        if !failures.is_empty() {
            self.rebuild_found.notify_one();
        }
        let outage =
            |(slot, fault): (&Slot<I, O>, &Option<Fault>)| Some(slot.error(None, fault.clone()?));
        failures.extend(self.slots.iter().zip(&refreshed.outages).filter_map(outage));
        let before = std::mem::replace(&mut self.survey.lock().failures, failures.clone());
        for error in failures.iter().filter(|_| before.is_empty()) {
            tracing::warn!(%error, "a view is failing");
        }
        let pass = Pass {
            terms: refreshed.terms,
            outages: refreshed.outages,
            failures,
            limit,
            heeds_backoff,
        };
        Ok(Listing { pass: Arc::new(pass), after: None, tally: Tally::default(), _turn: turn })
    }

    /// Returns the next keys, and the listing unless they are the last.
    async fn list_page<'a>(
        &'a self,
        mut listing: Listing<'a>,
    ) -> Result<(Vec<Listed>, Option<Listing<'a>>), Fault> {
        let (after, limit) = (listing.after.as_ref(), listing.pass.limit);
        // Or the page would be full of keys that writes have just settled.
        self.flush_marks().await;
        let page = limit.catalog(self.fenced.store().pending(after, KEYS_A_PAGE)).await?;
        let last = page.last().filter(|_| page.len() == KEYS_A_PAGE).map(|last| last.key.clone());

        let range = (
            after.map_or(Bound::Unbounded, Bound::Excluded),
            last.as_ref().map_or(Bound::Unbounded, Bound::Included),
        );
        let is_pending = |key: &Key| page.binary_search_by(|pending| pending.key.cmp(key)).is_ok();
        for slot in &self.slots {
            slot.if_troubled(|troubles| troubles.forget(range, is_pending));
        }

        let patience = Limit::in_all(self.settings.patience, Instant::now());
        let ages = stream::iter(page.clone()).map(|pending| self.pending_since(pending, patience));
        let ages: Vec<_> = ages.buffer_unordered(self.settings.sweep_concurrency).collect().await;
        listing.tally.keys += page.len() as u64;
        ages.into_iter().for_each(|time| listing.tally.saw(time));
        let mut survey = self.survey.lock();
        if last.is_none() || listing.tally.keys > survey.tally.keys {
            survey.tally = listing.tally;
        }

        let keys =
            page.into_iter().map(|pending| Ok((listing.pass.clone(), pending.key))).collect();
        Ok((keys, last.map(|last| Listing { after: Some(last), ..listing })))
    }

    /// The time of the first entry past the marker, or of the deletion if there is none.
    async fn pending_since(&self, pending: Pending, limit: Limit) -> Option<SystemTime> {
        let read = self.fenced.store().read(&pending.key, pending.marker, 1);
        let loaded = limit.catalog(read).await.ok()?;
        Some(loaded.entries.first().map_or(loaded.record.time, |entry| entry.time).into())
    }

    /// Catches up every view of `key`, and returns the failures.
    async fn visit(&self, pass: &Pass, key: &Key) -> Vec<ViewError> {
        let ends =
            join_all((0..self.slots.len()).map(|view| self.visit_view(pass, view, key))).await;
        self.marks.note(&pass.terms, key, pass.terms.mark(ends.iter().map(|(prefix, _)| *prefix)));
        ends.into_iter().filter_map(|(_, failure)| failure).collect()
    }

    async fn visit_view(
        &self,
        pass: &Pass,
        index: usize,
        key: &Key,
    ) -> (Option<Fence>, Option<ViewError>) {
        let (slot, began) = (&self.slots[index], Instant::now());
        if let Some(fault) = &pass.outages[index] {
            return (None, Some(slot.error(None, fault.clone())));
        }
        if pass.heeds_backoff
            && let Some(fault) = slot.if_troubled(|all| all.bars_sweep(key, began)).flatten()
        {
            return (None, Some(slot.backing_off(key, fault)));
        }
        let mut run = Run::new(slot, Place { key, epoch: pass.terms.epochs[index] }, pass.limit);
        let Err(fault) = run.drive(self).await else {
            slot.if_troubled(|troubles| troubles.succeeded(key));
            return (run.core.prefix(), None);
        };
        let error = slot.error(Some(key), fault.clone());
        let failure = Failure { fault: Arc::new(fault), began, ended: Instant::now() };
        if slot.troubles(|troubles| troubles.sweep_failed(key, &failure)) {
            tracing::warn!(%error, "a key's projection is failing");
        }
        (run.core.prefix(), Some(error))
    }
}
