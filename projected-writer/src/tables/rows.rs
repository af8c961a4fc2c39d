//! The row view.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fenced_writer::limits::{MAX_COMMIT_ENTRIES, PAGE_BYTES};
use fenced_writer::plumbing::Cache;
use fenced_writer::store::{Put, Row, StoreError, Tables};
use fenced_writer::{Entry, Fence, Key, Value};

use super::{Shelf, Viewed, format, next_verdict};
use crate::epoch_fence::EpochFence;
use crate::{Fault, RowView, View};

/// The fence is saved only once it is this far past the saved one. Until then, finding it costs a
/// read of that many rows, and most entries cost one write instead of two.
const UNSAVED_ROWS: u64 = 32;

/// Enough for the saved fences of about 150,000 keys.
const CACHE_BYTES: u64 = 32 << 20;

/// How many rows one read for the fence takes at most.
const LONGEST_SCAN: usize = 4096;

/// A row view in a store's tables: one row `R` for each entry, found by key and position.
///
/// It is a handle. Give one clone to [`Views::rows`](crate::Views::rows) and read from another.
/// Reading needs no writer, so it works in any process that can reach the tables.
pub struct RowTable<T, R, I, O>(Arc<Shared<T, R, I, O>>);

type MakeRow<R, I, O> = Box<dyn Fn(&Entry<I, O>) -> R + Send + Sync>;

struct Shared<T, R, I, O> {
    shelf: Shelf<T>,
    make: MakeRow<R, I, O>,
    /// The saved fences as last seen, so that most advances need no read.
    saved: Cache<EpochFence>,
}

type Verdict = Result<(), StoreError>;

impl<T: Tables, R: Value, I, O> RowTable<T, R, I, O> {
    /// A view in the table `name`.
    ///
    /// `row` must be pure: it may run several times for one entry, and only one run counts. It
    /// sees rejected inputs too. If it panics, only that entry's row is missing.
    pub fn new(
        tables: T,
        name: &str,
        row: impl Fn(&Entry<I, O>) -> R + Send + Sync + 'static,
    ) -> Self {
        let shelf = Shelf { tables, name: name.into() };
        Self(Arc::new(Shared { shelf, make: Box::new(row), saved: Cache::new(CACHE_BYTES) }))
    }

    /// The row of the entry at `position`, if the view has it.
    ///
    /// # Errors
    ///
    /// The store's failure, or [`StoreError::Permanent`] if the row is not an `R`.
    pub async fn get(
        &self,
        key: impl Into<Key>,
        position: u64,
    ) -> Result<Option<Viewed<R>>, StoreError> {
        if position >= format::FENCE_INDEX {
            return Ok(None);
        }
        self.0.shelf.get(&key.into(), position).await?.as_ref().map(decode).transpose()
    }

    /// Up to `limit` rows, by ascending position, starting at `from`. A page may end early, but is
    /// empty only if there is no further row. Rows land in any order, so one that has not been
    /// answered as projected may be missing between two that have.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    pub async fn page(
        &self,
        key: impl Into<Key>,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Viewed<R>>, StoreError> {
        self.0.shelf.range(&key.into(), from, limit).await?.iter().map(decode).collect()
    }

    fn put_for(&self, entry: &Entry<I, O>) -> Result<Put, StoreError> {
        let value = catch_unwind(AssertUnwindSafe(|| (self.0.make)(entry)))
            .map_err(|panic| StoreError::permanent(Fault::panicked(&*panic)))?;
        Ok(Put { expected: None, row: format::entry_row(entry.fence(), &value)? })
    }

    /// Writes as many of the first `entries` as one call takes, and adds their verdicts.
    async fn put_some(&self, key: &Key, entries: &[&Entry<I, O>], verdicts: &mut Vec<Verdict>) {
        let entries = &entries[..entries.len().min(MAX_COMMIT_ENTRIES)];
        let (mut puts, mut bytes, start) = (Vec::with_capacity(entries.len()), 0, verdicts.len());
        for entry in entries {
            verdicts.push(self.put_for(entry).map(|put| {
                bytes += put.row.value.len();
                puts.push(put);
            }));
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        if puts.is_empty() {
            return;
        }
        let mut given = self.0.shelf.tables.put(&self.0.shelf.name, key, puts).await.into_iter();
        for verdict in verdicts[start..].iter_mut().filter(|verdict| verdict.is_ok()) {
            *verdict = next_verdict(&mut given);
        }
    }

    /// A put is refused if its row exists, which is a success if the same entry made it.
    async fn judge_refusals(
        &self,
        key: &Key,
        entries: &[&Entry<I, O>],
        verdicts: &mut [Verdict],
    ) -> Verdict {
        let mut rows = Vec::new();
        for (index, (entry, verdict)) in entries.iter().zip(verdicts).enumerate() {
            if !is_refusal(verdict) {
                continue;
            }
            if rows.last().is_none_or(|last: &Row| last.index < entry.position) {
                rows = self.0.shelf.range(key, entry.position, entries.len() - index).await?;
                if rows.is_empty() {
                    break;
                }
            }
            if let Ok(found) = rows.binary_search_by_key(&entry.position, |row| row.index) {
                let same = rows[found].fence == entry.fence();
                *verdict = if same { Ok(()) } else { Err(StoreError::permanent(Fault::Diverged)) };
            }
        }
        Ok(())
    }

    /// Saves `to`, unless the fence saved under this epoch is within `slack` of it.
    async fn save(&self, key: &Key, to: EpochFence, slack: u64) -> Verdict {
        loop {
            let row = self.0.shelf.get(key, format::FENCE_INDEX).await?;
            let saved = row.as_ref().map(format::fence_of).transpose()?;
            let wanted = (to.epoch, to.fence.length);
            if saved.is_some_and(|saved| (saved.epoch, saved.fence.length + slack) >= wanted) {
                self.0.saved.set(key, saved);
                return Ok(());
            }
            let expected = row.map(|row| row.fence);
            let put = Put { expected, row: format::fence_row(to) };
            let verdict = self.0.shelf.put(key, put).await;
            if !is_refusal(&verdict) {
                self.0.saved.set(key, verdict.is_ok().then_some(to));
                return verdict;
            }
            // Each lost race means that the fence grew, so this ends.
            let now = self.0.shelf.get(key, format::FENCE_INDEX).await?;
            if now.map(|row| row.fence) == expected {
                return verdict;
            }
        }
    }
}

impl<T: Tables, R: 'static, I: 'static, O: 'static> View for RowTable<T, R, I, O> {
    fn name(&self) -> &str {
        &self.0.shelf.name
    }

    async fn clear_if(&self, stamp: u64) -> Verdict {
        self.0.shelf.clear_if(stamp).await
    }

    async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        self.0.shelf.stamp(fresh).await
    }
}

impl<T, R, I, O> RowView<I, O> for RowTable<T, R, I, O>
where
    T: Tables,
    R: Value,
    I: Sync + 'static,
    O: Sync + 'static,
{
    async fn insert(&self, key: &Key, entries: &[&Entry<I, O>]) -> Vec<Verdict> {
        let mut verdicts = Vec::with_capacity(entries.len());
        while verdicts.len() < entries.len() {
            self.put_some(key, &entries[verdicts.len()..], &mut verdicts).await;
        }
        if verdicts.iter().any(is_refusal)
            && let Err(error) = Box::pin(self.judge_refusals(key, entries, &mut verdicts)).await
        {
            let unjudged = verdicts.iter_mut().filter(|verdict| is_refusal(verdict));
            unjudged.for_each(|verdict| *verdict = Err(error.clone()));
        }
        verdicts
    }

    async fn fence(&self, key: &Key, epoch: u64) -> Result<Fence, StoreError> {
        let row = self.0.shelf.get(key, format::FENCE_INDEX).await?;
        let saved = row.as_ref().map(format::fence_of).transpose()?;
        let mut fence = saved.and_then(|saved| saved.under(epoch)).unwrap_or(Fence::START);
        let (mut limit, start) = (UNSAVED_ROWS as usize + 1, fence.length);
        while fence.length - start < LONGEST_SCAN as u64 {
            let rows = self.0.shelf.range(key, fence.length, limit).await?;
            for row in &rows {
                if row.index != fence.length {
                    return Ok(fence);
                }
                format::entry_of(row)?;
                fence = row.fence;
            }
            if rows.len() < limit && !may_be_cut_short(&rows) {
                return Ok(fence);
            }
            limit = LONGEST_SCAN;
        }
        // The scan is bounded, so that it is quick for any key. The next one goes on from here.
        self.save(key, EpochFence { epoch, fence }, 0).await.map(|()| fence)
    }

    async fn advance(&self, key: &Key, epoch: u64, to: Fence) -> Verdict {
        // One that is remembered as past `to` is read again, in case the table was restored.
        let is_near =
            |saved: Fence| (saved.length..=saved.length + UNSAVED_ROWS).contains(&to.length);
        let remembered = || self.0.saved.get(key)?.under(epoch);
        if to.length <= UNSAVED_ROWS || remembered().is_some_and(is_near) {
            return Ok(());
        }
        // Boxed to keep the future of the usual advance small.
        Box::pin(self.save(key, EpochFence { epoch, fence: to }, UNSAVED_ROWS)).await
    }

    async fn reset(&self, key: &Key, epoch: u64, to: Fence) -> Verdict {
        self.0.shelf.tables.truncate(&self.0.shelf.name, key, to.length).await?;
        self.save(key, EpochFence { epoch, fence: to }, 0).await
    }
}

fn decode<R: Value>(row: &Row) -> Result<Viewed<R>, StoreError> {
    format::viewed(row.fence, format::entry_of(row)?)
}

/// Whether a page may have ended for its size. The margin is for what a store adds to each row.
fn may_be_cut_short(rows: &[Row]) -> bool {
    rows.iter().map(|row| row.value.len()).sum::<usize>() >= PAGE_BYTES / 2
}

fn is_refusal(verdict: &Verdict) -> bool {
    matches!(verdict, Err(StoreError::Refused))
}

impl<T, R, I, O> Clone for RowTable<T, R, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, R, I, O> fmt::Debug for RowTable<T, R, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RowTable").field(&self.0.shelf.name).finish()
    }
}
