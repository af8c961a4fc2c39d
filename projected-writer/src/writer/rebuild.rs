//! Emptying a view so that the sweeper refills it, trimming one, and retiring one.

use std::future::ready;

use fenced_writer::store::Catalog;
use fenced_writer::{Error, Fence, Key, Value};
use futures::future::join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::drive::Limit;
use super::sweep::KEYS_A_PAGE;
use super::{ProjectedWriter, Shared, Slot};
use crate::decide::{Kind, Roster};
use crate::views::Place;
use crate::{Fault, ViewError};

/// Clearing a view may take as long as this many other calls.
const CLEAR_FACTOR: u32 = 30;

/// How far a rebuild has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many keys are done.
    pub done: u64,
    /// How many keys there are. It follows writes and other sweepers, and ends equal to `done`.
    pub total: u64,
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// Empties the named view and fills it from the logs, calling `progress` as keys are done.
    ///
    /// Writes go on meanwhile, and no other view changes. Until a key is refilled, readers find it
    /// missing or behind. A view that is merely new needs no call: the sweeper fills it.
    ///
    /// # Errors
    ///
    /// [`Fault::NotRetained`] if retention removed entries of some key; the view is then left as it
    /// was. Otherwise the first failure; sweepers go on trying, and every other key is refilled.
    ///
    /// # Cancel safety
    ///
    /// The store notes the rebuild first. After a crash, or if the future is dropped, any sweeper
    /// that has the view carries on from where it stopped.
    pub async fn rebuild(
        &self,
        view: &str,
        mut progress: impl FnMut(Progress),
    ) -> Result<(), ViewError> {
        let shared = self.running();
        let unknown = || ViewError::new(Some(&view.into()), None, Fault::Invalid("no such view"));
        let slot = shared.slot(view).ok_or_else(unknown)?;
        {
            let _emptying = slot.emptying.lock().await;
            let ask = |roster: &mut Roster| {
                roster.admit(view, None);
                roster.set_emptying(view, true);
            };
            shared.amend_roster(ask).await?;
            shared.finish_emptying(slot).await?;
        }
        let mut so_far = Progress { done: 0, total: shared.count_pending().await? };
        progress(so_far);
        let mut failure = None;
        let visited = |failures: Vec<ViewError>| {
            let own = failures.into_iter().find(|error| error.view() == Some(view));
            failure = failure.take().or(own);
            so_far = Progress { done: so_far.done + 1, total: so_far.total.max(so_far.done + 1) };
            progress(so_far);
        };
        shared.sweep_once(visited).await?;
        if so_far.done < so_far.total {
            progress(Progress { done: so_far.total, ..so_far });
        }
        failure.map_or(Ok(()), Err)
    }

    /// Removes the named row view's rows below each log's first retained position. Retention
    /// leaves views alone, so call this after [pruning](fenced_writer::FencedWriter::prune) if the
    /// rows should go with their entries. It is safe beside writers and sweepers.
    ///
    /// # Errors
    ///
    /// [`Fault::Invalid`] unless it is one of this writer's row views, or the first failure.
    pub async fn trim(&self, view: &str) -> Result<(), ViewError> {
        let shared = self.running();
        let is_it = |slot: &Slot<I, O>| *slot.name == *view && slot.kind == Kind::Rows;
        let Some(index) = shared.slots.iter().position(is_it) else {
            let fault = Fault::Invalid("no such row view");
            return Err(ViewError::new(Some(&view.into()), None, fault));
        };
        let (slot, limit) = (&shared.slots[index], Limit::each(shared.settings.sweep_timeout));
        let epoch = shared.refresh_terms(limit).await?.terms.epochs[index];
        let trim_key = |(key, floor): (Key, Fence)| async move {
            let reset = slot.view.reset(Place { key: &key, epoch }, floor, floor);
            limit.ask(reset).await.map_err(|fault| slot.error(Some(&key), fault))
        };
        let keys = shared.pruned_keys().map_err(ViewError::from);
        keys.try_for_each_concurrent(shared.settings.sweep_concurrency, trim_key).await
    }

    /// Takes a view off the store's list, so that keys settle and retention goes on without it.
    /// Its data stays until you [clear](crate::View::clear) it.
    ///
    /// Call it once no process has the view any more: one that does lists it again.
    ///
    /// # Errors
    ///
    /// [`Fault::Invalid`] if this writer has the view, or the store's failure.
    pub async fn retire(&self, view: &str) -> Result<(), ViewError> {
        let shared = self.running();
        if let Some(slot) = shared.slot(view) {
            return Err(slot.error(None, Fault::Invalid("retire it from a writer that lacks it")));
        }
        Ok(shared.amend_roster(|roster| roster.retire(view)).await?)
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// Empties each view whose rebuild was cut short, and returns the failures.
    pub(super) async fn carry_on_rebuilds(&self) -> Vec<ViewError> {
        let roster = match self.read_roster().await {
            Ok(roster) => roster,
            Err(fault) => return vec![fault.into()],
        };
        let mut rebuilds = Vec::new();
        for slot in self.slots.iter().filter(|slot| roster.is_emptying(&slot.name)) {
            rebuilds.push(async move {
                let _emptying = slot.emptying.try_lock().ok()?;
                self.finish_emptying(slot).await.err()
            });
        }
        join_all(rebuilds).await.into_iter().flatten().collect()
    }

    /// Clears a view that is listed as emptying. No marker moves meanwhile, so retention stands
    /// still, and what the logs have now they will have for the refill.
    async fn finish_emptying(&self, slot: &Slot<I, O>) -> Result<(), ViewError> {
        let of_view = |fault| slot.error(None, fault);
        if let Some(refusal) = self.find_unretained(slot).await.map_err(of_view)? {
            self.amend_roster(|roster| roster.set_emptying(&slot.name, false)).await?;
            return Err(refusal);
        }
        // Another process may have done it during the search.
        if !self.read_roster().await?.is_emptying(&slot.name) {
            return Ok(());
        }
        let timeout = self.settings.sweep_timeout;
        Limit::each(timeout * CLEAR_FACTOR).ask(slot.view.clear()).await.map_err(of_view)?;
        let stamp = self.stamp(slot, Limit::each(timeout)).await.map_err(of_view)?;
        Ok(self.amend_roster(|roster| roster.emptied(&slot.name, Some(stamp))).await?)
    }

    /// Looks for a key that the view could not be refilled with.
    async fn find_unretained(&self, slot: &Slot<I, O>) -> Result<Option<ViewError>, Fault> {
        if slot.skips_unretained {
            return Ok(None);
        }
        let refusal = |(key, floor): (Key, Fence)| {
            slot.error(Some(&key), Fault::NotRetained { first: floor.length })
        };
        Ok(self.pruned_keys().try_next().await?.map(refusal))
    }

    /// Each key that retention has removed entries of, with its floor.
    fn pruned_keys(&self) -> BoxStream<'_, Result<(Key, Fence), Fault>> {
        let pages = stream::try_unfold(None, move |after: Option<Key>| async move {
            tokio::task::yield_now().await;
            let keys = self.fenced.keys(after.as_ref(), KEYS_A_PAGE).await?;
            let last = keys.last().cloned();
            Ok::<_, Error>(last.map(|last| (stream::iter(keys).map(Ok), Some(last))))
        });
        let floor = move |key: Key| async move {
            let log = self.fenced.extent(&key).await?;
            Ok::<_, Error>((log.origin < log.floor.length).then_some((key, log.floor)))
        };
        let floors =
            pages.try_flatten().map_ok(floor).try_buffered(self.settings.sweep_concurrency);
        floors.try_filter_map(|found| ready(Ok(found))).map_err(Fault::Log).boxed()
    }

    async fn count_pending(&self) -> Result<u64, Fault> {
        let (mut after, mut count) = (None, 0);
        loop {
            let page = self.fenced.store().pending(after.as_ref(), KEYS_A_PAGE);
            let mut page = Limit::each(self.settings.sweep_timeout).catalog(page).await?;
            count += page.len() as u64;
            if page.len() < KEYS_A_PAGE {
                return Ok(count);
            }
            after = page.pop().map(|last| last.key);
        }
    }

    fn slot(&self, name: &str) -> Option<&Slot<I, O>> {
        self.slots.iter().find(|slot| *slot.name == *name)
    }
}
