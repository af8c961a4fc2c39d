//! Small writes queue up for the flusher, which checks them together.
//!
//! Checking a write to one of many keys is a chain of cache misses. The flusher overlaps the misses
//! of a whole batch, and keeps the shard's tables on one core. Only the usual case is handled
//! here: a write that cannot simply be staged goes back to its caller untouched.

use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::access::Access;
use super::proposal::Proposal;
use super::{Shard, Ticket};
use crate::embedded::memory::WARMED_AT_ONCE;
use crate::store::StoreError;

/// Threads queue apart, so that they do not fight over a lock and the end of a buffer.
const STRIPES: usize = 8;

/// With these two limits, callers who leave cannot pile up memory behind a slow log.
const STRIPE_BYTES: usize = 1 << 20;
const MAX_PROPOSAL_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Queue([Stripe; STRIPES]);

#[derive(Default)]
#[repr(align(128))]
struct Stripe(Mutex<Waiting>);

/// One batch. The flusher keeps another, to reuse its buffers.
#[derive(Default)]
pub(super) struct Waiting {
    bytes: Vec<u8>,
    proposals: Vec<Range<usize>>,
    wakers: Vec<Waker>,
    checked: Arc<SetOnce<Checked>>,
    is_closed: bool,
}

struct Checked {
    /// The proposals that were not staged, by their place in the batch.
    returned: Vec<(usize, Vec<u8>)>,
    /// The ticket of all the others.
    ticket: Option<Ticket>,
}

impl Shard {
    /// Returns the write's outcome, or the proposal if the caller must stage it.
    #[inline]
    pub(super) async fn enqueue(
        &self,
        proposal: Vec<u8>,
    ) -> Result<Result<(), StoreError>, Vec<u8>> {
        // The waker travels with the write, so the usual call never joins a list of waiters.
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let (checked, slot) = self.push(proposal, waker)?;
        let mut has_waited = false;
        poll_fn(
            |_| if mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
        let checked = match checked.get() {
            Some(checked) => checked,
            None => Box::pin(checked.wait()).await,
        };
        match checked.returned.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(found) => Err(checked.returned[found].1.clone()),
            Err(_) => Ok(checked.ticket.as_ref().expect("it was staged").outcome().await),
        }
    }

    fn push(
        &self,
        proposal: Vec<u8>,
        waker: Waker,
    ) -> Result<(Arc<SetOnce<Checked>>, usize), Vec<u8>> {
        if proposal.len() > MAX_PROPOSAL_BYTES {
            return Err(proposal);
        }
        let mut waiting = self.queue.0[stripe_of_this_thread()].0.lock();
        let (slot, start) = (waiting.proposals.len(), waiting.bytes.len());
        if waiting.is_closed || start + proposal.len() > STRIPE_BYTES {
            return Err(proposal);
        }
        waiting.bytes.extend_from_slice(&proposal);
        waiting.proposals.push(start..start + proposal.len());
        waiting.wakers.push(waker);
        let checked = waiting.checked.clone();
        drop(waiting);
        if slot == 0 {
            self.wake_flusher.notify_one();
        }
        Ok((checked, slot))
    }

    /// Stages what is queued. `spare` is empty, and is left so.
    pub(super) fn stage_queued(&self, spare: &mut Waiting) {
        for Stripe(stripe) in &self.queue.0 {
            let mut waiting = stripe.lock();
            if !waiting.proposals.is_empty() {
                mem::swap(&mut *waiting, spare);
                drop(waiting);
                self.stage_batch(spare);
            }
        }
    }

    fn stage_batch(&self, batch: &mut Waiting) {
        let (mut some, mut unstaged) = (Vec::with_capacity(WARMED_AT_ONCE), Vec::new());
        let mut at = self.access(None, false);
        for (number, ranges) in batch.proposals.chunks(WARMED_AT_ONCE).enumerate() {
            some.extend(ranges.iter().map(|range| Proposal::of(&batch.bytes[range.clone()])));
            at.warm(&mut some);
            for (slot, proposal) in (number * WARMED_AT_ONCE..).zip(&mut some) {
                if !at.stage(proposal) {
                    unstaged.push(slot);
                }
            }
            some.clear();
        }
        drop(some);
        let to_wake = batch.publish(&unstaged, at.state.open.ticket.clone());
        at.state.open.wakers.append(&mut batch.wakers);
        drop(at);
        to_wake.into_iter().for_each(Waker::wake);
    }

    /// Returns what is queued to its callers, and takes no more.
    pub(super) fn close_queue(&self) {
        for Stripe(stripe) in &self.queue.0 {
            let closed = Waiting { is_closed: true, ..Waiting::default() };
            let mut waiting = mem::replace(&mut *stripe.lock(), closed);
            let all: Vec<_> = (0..waiting.proposals.len()).collect();
            waiting.publish(&all, None).into_iter().for_each(Waker::wake);
        }
    }
}

fn stripe_of_this_thread() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

impl Waiting {
    /// Publishes the batch's fate, and takes out the wakers of the ascending `unstaged` slots.
    fn publish(&mut self, unstaged: &[usize], ticket: Option<Ticket>) -> Vec<Waker> {
        let copy = |slot: &usize| (*slot, self.bytes[self.proposals[*slot].clone()].to_vec());
        let returned = unstaged.iter().map(copy).collect();
        let _ = mem::take(&mut self.checked).set(Checked { returned, ticket });
        self.bytes.clear();
        self.proposals.clear();
        let mut wakers: Vec<_> =
            unstaged.iter().rev().map(|slot| self.wakers.swap_remove(*slot)).collect();
        wakers.reverse();
        wakers
    }
}

impl Access<'_> {
    /// Loads what checking these writes will touch.
    fn warm(&self, proposals: &mut [Proposal<'_>]) {
        let memory = &self.state.memory;
        let commits = || {
            proposals.iter().filter_map(|proposal| match proposal {
                Proposal::Commit(commit) => Some(commit),
                Proposal::Puts(_) => None,
            })
        };
        memory.filter.warm(commits().flat_map(|commit| commit.fingerprints()));
        memory.warm_heads(commits().map(|commit| commit.key));
        memory.warm_shelves(proposals.iter_mut().filter_map(|proposal| {
            let Proposal::Puts(puts) = proposal else { return None };
            puts.name.epoch = memory.epoch(&puts.name.table);
            Some(&puts.name)
        }));
    }

    #[inline]
    fn stage(&mut self, proposal: &mut Proposal<'_>) -> bool {
        match proposal {
            Proposal::Commit(commit) => self.commit(commit, None).is_ok(),
            Proposal::Puts(puts) => self.put_all(puts).unwrap_or(false),
        }
    }
}
