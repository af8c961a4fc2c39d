//! Paging through the pending keys, and having each visited.

use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use fenced_writer::store::{Catalog, Pending};
use fenced_writer::{Key, Value};
use futures::future::join3;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use smallvec::SmallVec;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout};

use super::Shared;
use super::share::{Seat, Share};
use super::status::Tally;
use super::visit::Visit;
use crate::{Fault, ViewError};

pub(super) const KEYS_A_PAGE: usize = 2048;

/// Why a pass is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The next pass will see to whatever is backing off or slow.
    Routine,
    /// A caller waits for every view.
    AllViews,
    /// A caller waits for this view.
    View(usize),
}

/// What holds for one pass.
struct Pass<'a> {
    purpose: Purpose,
    /// Whether this process may advance markers.
    settles: bool,
    /// For each view, why it is left alone, if it is.
    outages: Vec<Option<ViewError>>,
    tally: Tally<'a>,
}

/// How far a pass has listed.
struct Listing<'a> {
    pass: Arc<Pass<'a>>,
    after: Option<Key>,
    _turn: MutexGuard<'a, ()>,
}

/// A key to visit, or the failure that ended its pass.
type Listed<'a> = Result<(Arc<Pass<'a>>, Pending), ViewError>;

/// One for each view that a key is to be visited in.
type Seats<'a> = SmallVec<Option<Seat<'a>>, 2>;

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    /// A pass does not wait for the visits of the one before, so a slow key holds up no other.
    pub(super) async fn keep_sweeping(&self) {
        // A new view's first stamp makes every key pending, which would waste a pass under way.
        let _ = timeout(self.settings.patience, self.check_views()).await;
        let pause =
            || stream::once(sleep(self.settings.sweep_interval)).filter_map(|()| async { None });
        let begun = stream::repeat(()).then(|()| self.begin_pass(Purpose::Routine));
        let passes = begun.flat_map(|begun| self.list(begun.map(|begun| begun.0)).chain(pause()));
        let shares = self.shares();
        let mut visits = self.visit_listed(passes.boxed(), &shares);
        let sweeps = async {
            while let Some(visited) = visits.next().await {
                if let Err(error) = visited {
                    tracing::warn!(%error, "a sweep ended early");
                }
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
        join3(self.keep_checking_views(), sweeps, rebuilds).await;
    }

    /// Visits every pending key, and tells `visited` of each key's failures. Returns the failures
    /// of whole views.
    pub(super) async fn sweep_once(
        &self,
        purpose: Purpose,
        mut visited: impl FnMut(Vec<ViewError>),
    ) -> Result<Vec<ViewError>, ViewError> {
        self.check_views().await?;
        let (listing, failures) = self.begin_pass(purpose).await?;
        let shares = self.shares();
        let mut visits = self.visit_listed(self.list(Ok(listing)), &shares);
        while let Some(failures) = visits.next().await {
            visited(failures?);
        }
        self.flush_marks().await;
        Ok(failures)
    }

    /// Returns the failures of whole views too.
    async fn begin_pass(&self, purpose: Purpose) -> Result<(Listing<'_>, Vec<ViewError>), Fault> {
        let turn = self.listing.lock().await;
        let roster = self.refresh_terms().await?;
        let emptying = self.slots.iter().filter(|slot| roster.is_emptying(&slot.name));
        let mut failures: Vec<_> = emptying.map(|slot| slot.error(None, Fault::Emptying)).collect();
        if !failures.is_empty() {
            self.rebuild_found.notify_one();
        }
        let outages =
            self.slots.iter().map(|slot| Some(slot.error(None, slot.outage.lock().clone()?)));
        let outages: Vec<_> = outages.collect();
        failures.extend(outages.iter().flatten().cloned());
        let before = std::mem::replace(&mut self.survey.lock().failures, failures.clone());
        for error in outages.iter().flatten().filter(|_| before.is_empty()) {
            tracing::warn!(%error, "a view is failing");
        }
        let settles = roster.terms(&self.names()).settles;
        let pass = Arc::new(Pass { purpose, settles, outages, tally: Tally::new(&self.survey) });
        Ok((Listing { pass, after: None, _turn: turn }, failures))
    }

    fn list<'a>(&'a self, begun: Result<Listing<'a>, Fault>) -> BoxStream<'a, Listed<'a>> {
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

    /// Returns the next keys, and the listing unless they are the last.
    async fn list_page<'a>(
        &'a self,
        listing: Listing<'a>,
    ) -> Result<(Vec<Listed<'a>>, Option<Listing<'a>>), Fault> {
        let (pass, after) = (&listing.pass, listing.after.as_ref());
        // Or the page would be full of keys that writes have just settled.
        match pass.purpose {
            Purpose::Routine => self.marks.hurry().await,
            _ => self.flush_marks().await,
        }
        let page =
            self.unhurried().catalog(self.fenced.store().pending(after, KEYS_A_PAGE)).await?;
        let last = page.last().filter(|_| page.len() == KEYS_A_PAGE).map(|last| last.key.clone());

        let range = (
            after.map_or(Bound::Unbounded, Bound::Excluded),
            last.as_ref().map_or(Bound::Unbounded, Bound::Included),
        );
        let is_pending = |key: &Key| page.binary_search_by(|pending| pending.key.cmp(key)).is_ok();
        for slot in &self.slots {
            slot.if_troubled(|troubles| troubles.forget(range, is_pending));
        }
        pass.tally.listed(page.len(), last.is_none());

        let keys = page.into_iter().map(|pending| Ok((pass.clone(), pending))).collect();
        Ok((keys, last.map(|last| Listing { after: Some(last), ..listing })))
    }

    fn shares(&self) -> Vec<Share> {
        self.slots.iter().map(|_| Share::new(self.settings.sweep_concurrency)).collect()
    }

    /// Yields each key's failures, or the failure that ended a pass.
    fn visit_listed<'a: 's, 's>(
        &'a self,
        listed: BoxStream<'s, Listed<'a>>,
        shares: &'s [Share],
    ) -> BoxStream<'s, Result<Vec<ViewError>, ViewError>> {
        let seated = stream::unfold(listed, move |mut listed| async move {
            let visit = match listed.next().await? {
                Ok((pass, pending)) => {
                    let seats = self.seats(&pass, &pending.key, shares).await;
                    Ok((pass, pending, seats))
                }
                Err(error) => Err(error),
            };
            let visit = async move {
                let (pass, pending, seats) = visit?;
                Ok(self.visit_seated(&pass, &pending, seats).await)
            };
            Some((visit, listed))
        });
        // Beyond the seats, there is room for keys that have none and only need their age read.
        let at_once = self.settings.sweep_concurrency.saturating_mul(self.slots.len() + 1);
        seated.buffer_unordered(at_once).boxed()
    }

    /// A view that keeps the others waiting is passed over, unless a caller waits for it.
    async fn seats<'s>(&self, pass: &Pass<'_>, key: &Key, shares: &'s [Share]) -> Seats<'s> {
        let mut seats = Seats::new();
        for (view, share) in shares.iter().enumerate() {
            let is_awaited = [Purpose::AllViews, Purpose::View(view)].contains(&pass.purpose);
            let patience = (!is_awaited && shares.len() > 1).then_some(self.settings.patience);
            seats.push(share.seat(key, patience).await);
        }
        seats
    }

    async fn visit_seated(
        &self,
        pass: &Pass<'_>,
        pending: &Pending,
        seats: Seats<'_>,
    ) -> Vec<ViewError> {
        let key = &pending.key;
        let visits = seats.into_iter().enumerate();
        let visits = visits.map(|(view, seat)| self.visit_unless_barred(pass, view, key, seat));
        let visits = self.visit_all(key, visits).await;
        let since = match pass.settles && visits.iter().all(Visit::caught_up) {
            true => visits.iter().filter_map(|visit| visit.lacked_since).min(),
            false => self.pending_since(pending).await,
        };
        if let Some(time) = since {
            pass.tally.saw(time);
        }
        visits.into_iter().filter_map(|visit| visit.failure).collect()
    }

    async fn visit_unless_barred(
        &self,
        pass: &Pass<'_>,
        view: usize,
        key: &Key,
        seat: Option<Seat<'_>>,
    ) -> Visit {
        let (slot, Some(_seat)) = (&self.slots[view], seat) else { return Visit::default() };
        if let Some(outage) = &pass.outages[view] {
            return Visit::failed(outage.clone());
        }
        if pass.purpose == Purpose::Routine
            && let Some(Some(fault)) = slot.if_troubled(|all| all.bars_sweep(key, Instant::now()))
        {
            return Visit::failed(slot.backing_off(key, fault));
        }
        self.visit(view, key, self.unhurried()).await
    }

    /// The time of the first entry past the marker, or of the deletion if there is none.
    async fn pending_since(&self, pending: &Pending) -> Option<SystemTime> {
        let read = self.fenced.store().read(&pending.key, pending.marker, 1);
        let loaded = self.patience(Instant::now()).catalog(read).await.ok()?;
        Some(loaded.entries.first().map_or(loaded.record.time, |entry| entry.time).into())
    }
}
