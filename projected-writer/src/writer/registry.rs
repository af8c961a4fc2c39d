//! Keeping the store's list of views, and this process's terms, up to date.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fenced_writer::Value;
use fenced_writer::store::{Catalog, StoreError};
use futures::future::join_all;
use tokio::time::sleep;

use super::drive::Limit;
use super::{Shared, Slot};
use crate::Fault;
use crate::decide::{Roster, Terms};

/// Each lost race means that another process changed the list, which is rare.
const RACES: usize = 16;

/// Now and then a view that was down gets the whole timeout, in case it is back but slow.
const PROBES_A_FULL_WAIT: u32 = 30;

/// The terms after a refresh, and for each view why it did not answer, if it did not.
pub(super) struct Refreshed {
    pub(super) roster: Roster,
    pub(super) terms: Arc<Terms>,
    pub(super) outages: Vec<Option<Fault>>,
}

impl<St, S, I, O> Shared<St, S, I, O> {
    pub(super) fn names(&self) -> Vec<Arc<str>> {
        self.slots.iter().map(|slot| slot.name.clone()).collect()
    }

    pub(super) fn known_terms(&self) -> Option<Arc<Terms>> {
        self.terms.read().clone()
    }

    fn adopt(&self, roster: &Roster) -> Arc<Terms> {
        let terms = roster.terms(&self.names());
        let mut known = self.terms.write();
        if let Some(same) = known.as_ref().filter(|known| ***known == terms) {
            return same.clone();
        }
        let terms = known.insert(Arc::new(terms));
        self.marks.start_over(terms.clone());
        terms.clone()
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// The terms, once the store lists this process's views. It asks no view, since retention
    /// respects only listed views, and a slow one must not lose entries meanwhile.
    pub(super) async fn first_terms(&self) -> Result<Arc<Terms>, Fault> {
        let register = async {
            let _registering = self.registering.lock().await;
            if self.known_terms().is_none() {
                let admit_all = |next: &mut Roster| {
                    self.slots.iter().for_each(|slot| next.admit(&slot.name, None));
                };
                self.amend_roster(admit_all).await?;
            }
            Ok(self.known_terms().expect("amending the roster adopts its terms"))
        };
        Limit::each(self.settings.sweep_timeout).run(register).await?
    }

    pub(super) async fn keep_terms_fresh(&self) {
        loop {
            if let Err(fault) = self.refresh_terms(Limit::each(self.settings.sweep_timeout)).await {
                tracing::warn!(%fault, "the list of views was not read");
            }
            sleep(self.settings.sweep_interval).await;
        }
    }

    /// Lists this process's views if they are not listed, and notices any that was emptied.
    pub(super) async fn refresh_terms(&self, limit: Limit) -> Result<Refreshed, Fault> {
        self.first_terms().await?;
        for _ in 0..RACES {
            // The stamps come after the roster, so that a stale one loses the race.
            let roster = self.read_roster().await?;
            let stamps = join_all(self.slots.iter().map(|slot| self.probe(slot, limit))).await;
            let admit_all = |next: &mut Roster| {
                for (slot, stamp) in self.slots.iter().zip(&stamps) {
                    next.admit(&slot.name, stamp.as_ref().ok().copied());
                }
            };
            if let Some((roster, terms)) = self.try_amend(roster, admit_all).await? {
                let outages = stamps.into_iter().map(Result::err).collect();
                return Ok(Refreshed { roster, terms, outages });
            }
        }
        Err(Fault::Catalog(StoreError::Refused))
    }

    pub(super) async fn amend_roster(&self, change: impl Fn(&mut Roster)) -> Result<(), Fault> {
        for _ in 0..RACES {
            if self.try_amend(self.read_roster().await?, &change).await?.is_some() {
                return Ok(());
            }
        }
        Err(Fault::Catalog(StoreError::Refused))
    }

    /// Asks for a stamp, but seldom waits long for a view that was down: the others would wait too.
    async fn probe(&self, slot: &Slot<I, O>, mut limit: Limit) -> Result<u64, Fault> {
        if !slot.failed_probes.load(Relaxed).is_multiple_of(PROBES_A_FULL_WAIT) {
            limit = Limit::each(self.settings.patience.min(self.settings.sweep_timeout));
        }
        let stamp = self.stamp(slot, limit).await;
        let failed =
            if stamp.is_ok() { 0 } else { slot.failed_probes.load(Relaxed).wrapping_add(1) };
        slot.failed_probes.store(failed, Relaxed);
        stamp
    }

    pub(super) async fn stamp(&self, slot: &Slot<I, O>, limit: Limit) -> Result<u64, Fault> {
        limit.ask(slot.view.stamp(self.fenced.random() >> 1)).await
    }

    pub(super) async fn read_roster(&self) -> Result<Roster, Fault> {
        let limit = Limit::each(self.settings.sweep_timeout);
        let registry = limit.catalog(self.fenced.store().registry()).await?;
        Roster::decode(&registry).map_err(Fault::Catalog)
    }

    /// Returns `None` if the stored roster must be read again.
    async fn try_amend(
        &self,
        mut roster: Roster,
        change: impl FnOnce(&mut Roster),
    ) -> Result<Option<(Roster, Arc<Terms>)>, Fault> {
        if let Some(next) = roster.amended(change) {
            let write = self.fenced.store().set_registry(next.encode().map_err(Fault::Catalog)?);
            match Limit::each(self.settings.sweep_timeout).catalog(write).await {
                Ok(()) => roster = next,
                Err(Fault::Catalog(StoreError::Refused | StoreError::Unknown(_))) => {
                    return Ok(None);
                }
                Err(fault) => return Err(fault),
            }
        }
        let terms = self.adopt(&roster);
        Ok(Some((roster, terms)))
    }
}
