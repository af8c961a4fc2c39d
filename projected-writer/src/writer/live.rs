//! Projecting while a caller waits.

use std::sync::Arc;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Entry, Error, Fence, Key, Receipt, Value, Write, Written};
use futures::future::join_all;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::drive::{Limit, Run};
use super::{ProjectedWriter, Shared};
use crate::decide::{Batch, Failure, Kind, Terms};
use crate::views::Place;
use crate::{Answer, Fault, ViewError};

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// Commits one key's batch, projects it, and answers each write in order. Most programs call
    /// [`Lanes::submit`] instead, which gathers the batches.
    ///
    /// An error comes from the store, as for [`FencedWriter::write`]. No view can fail a committed input, or
    /// delay it by more than the writer's [patience](crate::Builder::patience).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, each input may or may not be applied. The sweeper projects those
    /// that are.
    ///
    /// [`Lanes::submit`]: fenced_writer::Lanes::submit
    /// [`FencedWriter::write`]: fenced_writer::FencedWriter::write
    pub async fn write(
        &self,
        key: Key,
        writes: Vec<Write<I>>,
    ) -> Vec<Result<Answer<Receipt<I, O>>, Error>> {
        let shared = self.running();
        // No entry is made before the store lists the views, or retention could take it unseen.
        let terms = match shared.known_terms() {
            Some(terms) => terms,
            None => match Box::pin(shared.first_terms()).await {
                Ok(terms) => terms,
                Err(fault) => return writes.iter().map(|_| Err(unlisted(&fault))).collect(),
            },
        };
        let written = shared.fenced.write(key.clone(), writes).await;
        let lags = shared.project(&key, &written, &terms).await;
        let answer = |receipt: Receipt<I, O>| {
            let lag = lags.binary_search_by_key(&receipt.position, |(position, _)| *position);
            Answer::new(receipt, lag.ok().map(|index| lags[index].1.clone()))
        };
        written.answers.into_iter().map(|receipt| receipt.map(answer)).collect()
    }

    /// Deletes a key with [`FencedWriter::delete`], then removes it from the views. The answer says
    /// whether the key existed. No late projection can bring it back.
    ///
    /// # Errors
    ///
    /// As for `FencedWriter::delete`.
    ///
    /// [`FencedWriter::delete`]: fenced_writer::FencedWriter::delete
    pub async fn delete(&self, key: impl Into<Key>) -> Result<Answer<bool>, Error> {
        let (shared, key) = (self.running(), key.into());
        let existed = shared.fenced.delete(&key).await?;
        let limit = Limit::in_all(shared.settings.patience, Instant::now());
        Ok(Answer::new(existed, shared.resume(&key, limit).await.err()))
    }
}

/// The positions that are not confirmed, ascending, each with its cause.
type Lags = Vec<(u64, ViewError)>;

/// One batch on its way into the views.
struct Projection<'a, I, O> {
    key: &'a Key,
    batch: Batch,
    /// The entry of every receipt, by ascending position.
    entries: &'a [&'a Entry<I, O>],
    terms: &'a Terms,
    began: Instant,
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    async fn project(&self, key: &Key, written: &Written<I, O>, terms: &Terms) -> Lags {
        let receipts = written.answers.iter().flatten();
        let mut entries: SmallVec<[_; 4]> = receipts.map(|receipt| &receipt.entry).collect();
        entries.sort_unstable_by_key(|entry| entry.position);
        entries.dedup_by_key(|entry| entry.position);
        let Some(last) = entries.last().filter(|_| !self.slots.is_empty()) else {
            return Lags::new();
        };
        let after = written.after.map_or(last.fence(), |log| log.fence);
        let batch = Batch { before: written.before.map(|log| log.fence), after };

        let began = Instant::now();
        let projection = Projection { key, batch, entries: &entries, terms, began };
        let (mark, lags) = if self.slots.len() == 1 {
            let (prefix, lags) = self.project_into(0, &projection).await;
            (terms.mark([prefix].into_iter()), lags)
        } else {
            let views = (0..self.slots.len()).map(|index| self.project_into(index, &projection));
            let ends = join_all(views).await;
            let mark = terms.mark(ends.iter().map(|(prefix, _)| *prefix));
            let mut lags: Lags = ends.into_iter().flat_map(|(_, lags)| lags).collect();
            lags.sort_by_key(|(position, _)| *position);
            lags.dedup_by_key(|(position, _)| *position);
            (mark, lags)
        };
        self.marks.note(terms, key, mark);
        lags
    }

    /// Returns the prefix of the log that the view is known to hold, and what it lacks.
    async fn project_into(
        &self,
        index: usize,
        projection: &Projection<'_, I, O>,
    ) -> (Option<Fence>, Lags) {
        let Projection { key, batch, entries, terms, began } = *projection;
        let slot = &self.slots[index];
        if let Some(fault) = slot.if_troubled(|troubles| troubles.bars_write(key, began)).flatten()
        {
            return (None, all_lag(entries, &slot.backing_off(key, fault)));
        }
        let at = Place { key, epoch: terms.epochs[index] };
        let mut run = Run::new(slot, at, self.patience(began)).after(batch, entries);
        let end = run.drive(self).await;

        let lag = |entry: &&Entry<I, O>| {
            let cause = run.row_fault(entry.position).or(end.as_ref().err());
            let cause = cause.expect("only a failure leaves an entry out");
            (entry.position, slot.error(Some(key), cause.clone()))
        };
        let unconfirmed = entries.iter().filter(|entry| !run.core.holds(entry.position));
        let lags: Lags = unconfirmed.map(lag).collect();

        match end {
            Ok(()) => drop(slot.if_troubled(|troubles| troubles.succeeded(key))),
            Err(Fault::Behind { .. }) if slot.kind == Kind::Record || lags.is_empty() => {}
            Err(fault) => {
                let own = lags.first().map_or(&fault, |(_, cause)| cause.fault());
                // One bad row says nothing of the next.
                let in_vain = matches!(own, Fault::TimedOut(_))
                    || lags.len() == entries.len()
                        && (slot.kind == Kind::Record || own.is_outage());
                let failure =
                    Failure { fault: Arc::new(own.clone()), began, ended: Instant::now() };
                slot.troubles(|troubles| troubles.write_failed(key, &failure, in_vain));
            }
        }
        (run.core.prefix(), lags)
    }

    fn patience(&self, since: Instant) -> Limit {
        Limit::in_all(self.settings.patience, since)
    }
}

fn unlisted(fault: &Fault) -> Error {
    match fault {
        Fault::Catalog(StoreError::Permanent(cause)) => Error::Failed(cause.clone()),
        _ => Error::Unavailable(Arc::new(fault.clone())),
    }
}

fn all_lag<I, O>(entries: &[&Entry<I, O>], cause: &ViewError) -> Lags {
    entries.iter().map(|entry| (entry.position, cause.clone())).collect()
}
