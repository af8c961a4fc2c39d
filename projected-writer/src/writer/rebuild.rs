//! Emptying a view so that the sweeper refills it, and retiring one.

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Fence, Key, Value};
use futures::TryStreamExt;
use futures::future::join_all;

use super::registry::RACES;
use super::sweep::{KEYS_A_PAGE, Purpose};
use super::{Limit, ProjectedWriter, Shared, Slot};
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
        let index =
            shared.view_named(view).ok_or_else(|| ViewError::invalid(view, "no such view"))?;
        let slot = &shared.slots[index];
        {
            let _emptying = slot.emptying.lock().await;
            // An earlier rebuild's clear may be long past, and must not count as this one's.
            shared.finish_emptying(slot).await?;
            let ask = |roster: &mut Roster| {
                roster.admit(view, None);
                roster.set_emptying(view, true);
            };
            let epoch = shared.terms.epoch(index);
            shared.amend_roster(ask).await?;
            shared.finish_emptying(slot).await?;
            if shared.terms.epoch(index) == epoch {
                // Another process was the first to refuse it.
                let refusal = shared.find_unretained(slot).await?;
                return Err(refusal.unwrap_or_else(|| Fault::Catalog(StoreError::Refused).into()));
            }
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
        shared.sweep_once(Purpose::View(index), visited).await?;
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
        if shared.view_named(view).is_some() {
            return Err(ViewError::invalid(view, "retire it from a writer that lacks it"));
        }
        Ok(shared.amend_roster(|roster| roster.retire(view)).await?)
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// Empties each view whose rebuild was cut short, and returns the failures.
    pub(super) async fn carry_on_rebuilds(&self) -> Vec<ViewError> {
        let roster = match self.refresh_terms().await {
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

    /// Clears the view if it is listed as emptying. Any number of processes may do so at once.
    async fn finish_emptying(&self, slot: &Slot<I, O>) -> Result<(), ViewError> {
        let of_view = |fault| slot.error(None, fault);
        let Some(old) = self.condemn(slot).await? else { return Ok(()) };
        let limit = Limit::each(self.settings.sweep_timeout * CLEAR_FACTOR);
        limit.ask(slot.view.clear_if(old)).await.map_err(of_view)?;
        let new = self.stamp(slot).await.map_err(of_view)?;
        Ok(self.amend_roster(|roster| roster.cleared(&slot.name, old, new)).await?)
    }

    /// Returns the stamp to clear, unless the view is not emptying. No marker moves meanwhile, so
    /// retention stands still, and what the logs have now they will have for the refill.
    async fn condemn(&self, slot: &Slot<I, O>) -> Result<Option<u64>, ViewError> {
        let of_view = |fault| slot.error(None, fault);
        for _ in 0..RACES {
            let roster = self.refresh_terms().await?;
            let condemned = roster.condemned(&slot.name);
            if condemned.is_some() || !roster.is_emptying(&slot.name) {
                return Ok(condemned);
            }
            // Both findings are newer than `roster`, and count only if that still stands.
            let refusal = self.find_unretained(slot).await.map_err(of_view)?;
            let stamp = self.stamp(slot).await.map_err(of_view)?;
            let next = roster.amended(|next| match refusal {
                Some(_) => next.set_emptying(&slot.name, false),
                None => next.condemn(&slot.name, stamp),
            });
            let stands = self.replace_roster(&next.expect("either is a change")).await?;
            if let Some(refusal) = refusal.filter(|_| stands) {
                return Err(refusal);
            }
        }
        Err(Fault::Catalog(StoreError::Refused).into())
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

    async fn count_pending(&self) -> Result<u64, Fault> {
        let (mut after, mut count) = (None, 0);
        loop {
            let page = self.fenced.store().pending(after.as_ref(), KEYS_A_PAGE);
            let mut page = self.unhurried().catalog(page).await?;
            count += page.len() as u64;
            if page.len() < KEYS_A_PAGE {
                return Ok(count);
            }
            after = page.pop().map(|last| last.key);
        }
    }
}
