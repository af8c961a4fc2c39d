//! Small writes queue up for the flusher, which checks them together.
//!
//! Checking a write to one of many keys is a chain of cache misses. The flusher overlaps the misses
//! of a whole batch, and keeps the shard's tables on one core. Only the usual case is handled
//! here: a write that cannot simply be staged goes back to its caller untouched.

use std::future::poll_fn;
use std::hint::black_box;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::access::Access;
use super::logs::Fingerprints;
use super::{Shard, Ticket};
use crate::embedded::format::head::ShelfName;
use crate::store::{Commit, Put, StoreError};

/// With these two limits, callers who leave cannot pile up memory behind a slow log.
const MAX_WRITES: usize = 4096;
pub(super) const MAX_WRITE_BYTES: usize = 2048;

/// How many writes are warmed at a time, so that they are still in the cache when checked.
const WARMED_AT_ONCE: usize = 128;

#[allow(clippy::large_enum_variant, reason = "a box would cost the usual write an allocation")]
pub(super) enum Write {
    Commit(Commit, Fingerprints),
    Put(ShelfName, Vec<Put>),
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: Waiting,
    is_closed: bool,
}

/// One batch. The flusher keeps a second, to reuse its buffers.
#[derive(Default)]
pub(super) struct Waiting {
    writes: Vec<Write>,
    wakers: Vec<Waker>,
    checked: Arc<SetOnce<Checked>>,
}

struct Checked {
    /// The writes that were not staged, by their place in the batch.
    returned: Vec<(usize, Mutex<Option<Write>>)>,
    /// The ticket of all the others.
    ticket: Option<Ticket>,
}

impl Shard {
    /// Returns the write's outcome, or the write itself if the caller must stage it.
    #[inline]
    pub(super) async fn enqueue(&self, write: Write) -> Result<Result<(), StoreError>, Write> {
        let (mut write, mut place) = (Some(write), None);
        // The waker travels with the write, so the usual call never joins a list of waiters.
        poll_fn(|cx| {
            if place.is_some() {
                return Poll::Ready(());
            }
            let (waker, mut queue) = (cx.waker().clone(), self.queue.lock());
            let slot = queue.waiting.writes.len();
            if queue.is_closed || slot >= MAX_WRITES {
                return Poll::Ready(());
            }
            queue.waiting.writes.extend(write.take());
            queue.waiting.wakers.push(waker);
            place = Some((queue.waiting.checked.clone(), slot));
            drop(queue);
            if slot == 0 {
                self.wake_flusher.notify_one();
            }
            Poll::Pending
        })
        .await;
        let Some((checked, slot)) = place else { return Err(write.expect("it was not queued")) };
        let checked = match checked.get() {
            Some(checked) => checked,
            None => Box::pin(checked.wait()).await,
        };
        match checked.returned.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(found) => Err(checked.returned[found].1.lock().take().expect("taken only here")),
            Err(_) => Ok(checked.ticket.as_ref().expect("it was staged").outcome().await),
        }
    }

    /// Stages what is queued. `spare` is empty, and is left so.
    pub(super) fn stage_queued(&self, spare: &mut Waiting) {
        {
            let queue = &mut *self.queue.lock();
            if queue.waiting.writes.is_empty() {
                return;
            }
            mem::swap(&mut queue.waiting, spare);
        }
        let mut at = self.access(None, false);
        let mut unstaged = Vec::new();
        for (number, writes) in spare.writes.chunks_mut(WARMED_AT_ONCE).enumerate() {
            at.warm(writes);
            for (slot, write) in (number * WARMED_AT_ONCE..).zip(writes) {
                if !at.stage_write(write) {
                    unstaged.push(slot);
                }
            }
        }
        let ticket = at.state.open.ticket.clone();
        let to_wake = spare.split_off(&unstaged, ticket);
        at.state.open.wakers.append(&mut spare.wakers);
        drop(at);
        spare.writes.clear();
        to_wake.into_iter().for_each(Waker::wake);
    }

    /// Returns what is queued to its callers, and takes no more.
    pub(super) fn close_queue(&self) {
        let closed = Queue { is_closed: true, ..Queue::default() };
        let mut waiting = mem::replace(&mut *self.queue.lock(), closed).waiting;
        let all: Vec<_> = (0..waiting.writes.len()).collect();
        waiting.split_off(&all, None).into_iter().for_each(Waker::wake);
    }
}

impl Waiting {
    /// Publishes the batch's fate, and takes out the wakers of the ascending `unstaged` slots.
    fn split_off(&mut self, unstaged: &[usize], ticket: Option<Ticket>) -> Vec<Waker> {
        let (mut returned, mut wakers) = (Vec::new(), Vec::new());
        for &slot in unstaged.iter().rev() {
            returned.push((slot, Mutex::new(Some(self.writes.swap_remove(slot)))));
            wakers.push(self.wakers.swap_remove(slot));
        }
        returned.reverse();
        wakers.reverse();
        let _ = mem::take(&mut self.checked).set(Checked { returned, ticket });
        wakers
    }
}

impl Access<'_> {
    /// Loads what checking and applying these writes will touch. No load here waits for another
    /// write's, so the processor has many under way at once.
    fn warm(&self, writes: &mut [Write]) {
        let (memory, mut sum) = (&self.state.memory, 0);
        for write in &*writes {
            sum ^= match write {
                Write::Commit(commit, ids) => {
                    let entry =
                        commit.entries.first().map_or(0, |e| e.position ^ e.payload.len() as u64);
                    ids.iter().fold(entry, |sum, id| sum ^ memory.filter.warm(*id))
                }
                Write::Put(_, puts) => puts.first().map_or(0, |put| put.row.index),
            };
        }
        for write in writes {
            sum ^= match write {
                Write::Commit(commit, _) => memory.warm_log(&commit.key),
                Write::Put(name, _) => {
                    name.epoch = memory.epoch(&name.table);
                    memory.warm_shelf(name)
                }
            };
        }
        black_box(sum);
    }

    #[inline]
    fn stage_write(&mut self, write: &mut Write) -> bool {
        match write {
            Write::Commit(commit, ids) => self.commit(commit, ids, None).is_ok(),
            Write::Put(name, puts) => self.put_all(name, puts).unwrap_or(false),
        }
    }
}
