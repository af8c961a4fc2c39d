//! Keeping the store's list of views, and this process's terms, up to date.

use std::sync::Arc;

use fenced_writer::Value;
use fenced_writer::store::{Catalog, StoreError};
use futures::future::join_all;
use tokio::time::sleep;

use super::{Shared, Slot};
use crate::Fault;
use crate::decide::Roster;

/// Each lost race means that another process changed the list, which is rare.
pub(super) const RACES: usize = 16;

impl<St, S, I, O> Shared<St, S, I, O> {
    pub(super) fn names(&self) -> Vec<Arc<str>> {
        self.slots.iter().map(|slot| slot.name.clone()).collect()
    }

    fn adopt(&self, roster: &Roster) {
        self.terms.adopt(roster.terms(&self.names()));
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// Returns once the store lists this process's views. It asks no view, since retention
    /// respects only listed views, and a slow one must not lose entries meanwhile.
    pub(super) async fn register(&self) -> Result<(), Fault> {
        if self.terms.are_known() {
            return Ok(());
        }
        let register = async {
            let mut hold = self.unregistered.lock().await;
            if hold.is_some() {
                self.amend(|next| self.slots.iter().for_each(|slot| next.admit(&slot.name, None)))
                    .await?;
                *hold = None;
            }
            Ok(())
        };
        self.unhurried().run(register).await?
    }

    /// Reads the roster, and works under its terms from now on.
    pub(super) async fn refresh_terms(&self) -> Result<Roster, Fault> {
        self.register().await?;
        let roster = self.read_roster().await?;
        self.adopt(&roster);
        Ok(roster)
    }

    pub(super) async fn amend_roster(&self, change: impl Fn(&mut Roster)) -> Result<(), Fault> {
        self.register().await?;
        self.amend(change).await
    }

    /// Checks each view on its own schedule, so that one that hangs delays no other.
    pub(super) async fn keep_checking_views(&self) {
        let keep_checking = |slot| async move {
            loop {
                if let Err(fault) = self.check_view(slot).await {
                    tracing::warn!(%fault, "the list of views was not read");
                }
                sleep(self.settings.sweep_interval).await;
            }
        };
        join_all(self.slots.iter().map(keep_checking)).await;
    }

    pub(super) async fn check_views(&self) -> Result<(), Fault> {
        join_all(self.slots.iter().map(|slot| self.check_view(slot))).await.into_iter().collect()
    }

    /// Notes whether the view answers, and lists it anew if it was emptied or retired.
    async fn check_view(&self, slot: &Slot<I, O>) -> Result<(), Fault> {
        // The checks of this process's other views may each win a race too.
        for _ in 0..RACES + self.slots.len() {
            // The stamp comes after the roster, so that a stale one loses the race.
            let roster = self.refresh_terms().await?;
            let stamp = self.stamp(slot).await;
            let next = roster.amended(|next| next.admit(&slot.name, stamp.as_ref().ok().copied()));
            *slot.outage.lock() = stamp.err();
            let Some(next) = next else { return Ok(()) };
            if self.replace_roster(&next).await? {
                return Ok(());
            }
        }
        Err(Fault::Catalog(StoreError::Refused))
    }

    pub(super) async fn stamp(&self, slot: &Slot<I, O>) -> Result<u64, Fault> {
        self.unhurried().ask(slot.view.stamp(self.fenced.random() >> 1)).await
    }

    async fn amend(&self, change: impl Fn(&mut Roster)) -> Result<(), Fault> {
        for _ in 0..RACES {
            let roster = self.read_roster().await?;
            let Some(next) = roster.amended(&change) else {
                self.adopt(&roster);
                return Ok(());
            };
            if self.replace_roster(&next).await? {
                return Ok(());
            }
        }
        Err(Fault::Catalog(StoreError::Refused))
    }

    async fn read_roster(&self) -> Result<Roster, Fault> {
        let registry = self.unhurried().catalog(self.fenced.store().registry()).await?;
        Roster::decode(&registry).map_err(Fault::Catalog)
    }

    /// Returns `false` if the stored roster must be read again.
    pub(super) async fn replace_roster(&self, next: &Roster) -> Result<bool, Fault> {
        let write = self.fenced.store().set_registry(next.encode().map_err(Fault::Catalog)?);
        match self.unhurried().catalog(write).await {
            Ok(()) => self.adopt(next),
            Err(Fault::Catalog(StoreError::Refused | StoreError::Unknown(_))) => return Ok(false),
            Err(fault) => return Err(fault),
        }
        Ok(true)
    }
}
