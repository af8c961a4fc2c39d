//! Emptying a view so that the sweeper refills it, and retiring one.

use fenced_writer::Value;
use fenced_writer::store::Catalog;
use futures::{StreamExt, TryStreamExt, stream};

use super::drive::Limit;
use super::sweep::KEYS_A_PAGE;
use super::{ProjectedWriter, Shared, Slot};
use crate::decide::Roster;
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
            let _emptying = shared.emptying.lock().await;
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
    /// Clears a view that is listed as emptying. No marker moves meanwhile, so retention stands
    /// still, and what the logs have now they will have for the refill.
    pub(super) async fn finish_emptying(&self, slot: &Slot<I, O>) -> Result<(), ViewError> {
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
        let mut after = None;
        loop {
            let keys = self.fenced.keys(after.as_ref(), KEYS_A_PAGE).await.map_err(Fault::Log)?;
            let reads = stream::iter(keys.clone()).map(|key| self.fenced.extent(key));
            let logs = reads.buffered(self.settings.sweep_concurrency).try_collect::<Vec<_>>();
            let mut logs = keys.iter().zip(logs.await.map_err(Fault::Log)?);
            if let Some((key, log)) = logs.find(|(_, log)| log.origin < log.floor.length) {
                let fault = Fault::NotRetained { first: log.floor.length };
                return Ok(Some(slot.error(Some(key), fault)));
            }
            if keys.len() < KEYS_A_PAGE {
                return Ok(None);
            }
            after = keys.into_iter().next_back();
            tokio::task::yield_now().await;
        }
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
