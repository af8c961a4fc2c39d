//! Projecting while a caller waits.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::sync::Arc;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Entry, Error, Fence, Key, Receipt, Value, Write, Written};
use futures::future::join_all;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::drive::{Entries, Run};
use super::{ProjectedWriter, Shared, Slot};
use crate::decide::{Batch, Failure, Kind, shared_prefix};
use crate::{Answer, Fault, ViewError};

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// Commits one key's batch, projects it, and answers each write in order. Most programs call
    /// [`Lanes::submit`] instead, which gathers the batches.
    ///
    /// An error comes from the store, as for [`FencedWriter::write`]. No view can fail a committed
    /// input, or delay it by more than the writer's [patience](crate::Builder::patience).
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
        // Boxed to keep the future of the usual batch small.
        if !shared.terms.are_known()
            && let Err(fault) = Box::pin(shared.register()).await
        {
            return writes.iter().map(|_| Err(unlisted(&fault))).collect();
        }
        let written = shared.fenced.write(key.clone(), writes).await;
        let lags = shared.project(&key, &written).await;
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
        let limit = shared.patience(Instant::now());
        Ok(Answer::new(existed, shared.resume(&key, limit).await.err()))
    }
}

/// The positions that are not confirmed, ascending, each with its cause.
type Lags = Vec<(u64, ViewError)>;

/// The prefix of the log that a view is known to hold, and what it lacks of a batch.
type Reached = (Option<Fence>, Lags);

/// One batch on its way into the views.
struct Projection<'a, I, O> {
    key: &'a Key,
    batch: Batch,
    /// The entry of every receipt, by ascending position.
    entries: Entries<'a, I, O>,
    began: Instant,
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    async fn project(&self, key: &Key, written: &Written<I, O>) -> Lags {
        let receipts = written.answers.iter().flatten();
        let mut entries: SmallVec<_, 2> = receipts.map(|receipt| &receipt.entry).collect();
        entries.sort_unstable_by_key(|entry| entry.position);
        entries.dedup_by_key(|entry| entry.position);
        let Some(last) = entries.last() else { return Lags::new() };
        let after = written.after.map_or(last.fence(), |log| log.fence);
        let batch = Batch { before: written.before.map(|log| log.fence), after };

        let projection = &Projection { key, batch, entries: &entries, began: Instant::now() };
        let edition = self.terms.edition();
        let (prefix, lags) = match self.slots.len() {
            1 => self.project_into(0, projection).await,
            views => {
                merge(join_all((0..views).map(|view| self.project_into(view, projection))).await)
            }
        };
        self.marks.note(edition, key, prefix);
        lags
    }

    /// With many keys a batch's time goes on cache misses, so little is kept while the usual
    /// projection's one write is under way: its [`Run`] is made again for the answer.
    async fn project_into(&self, view: usize, projection: &Projection<'_, I, O>) -> Reached {
        let slot = &self.slots[view];
        if let Some(lags) = projection.barred_from(slot) {
            return (None, lags);
        }
        let at = self.place(view, projection.key);
        let remembered = slot.remembered(at);
        let limit = || self.patience(projection.began);
        let start =
            || Run::new(slot, at, limit()).after(projection.batch, projection.entries, remembered);
        let first_write = start().batch_to_write();
        let run = match first_write {
            Some((expected, entries)) => {
                let answer = limit().ask(slot.view.write(at, expected, entries)).await;
                let mut run = start();
                run.wrote(entries, answer);
                self.end_or_go_on(run, slot, projection)
            }
            None => self.end_or_go_on(start(), slot, projection),
        };
        match run {
            Break(reached) => reached,
            Continue(rest) => rest.await,
        }
    }

    fn end_or_go_on<'a>(
        &'a self,
        mut run: Run<'a, I, O>,
        slot: &'a Slot<I, O>,
        projection: &'a Projection<'a, I, O>,
    ) -> ControlFlow<Reached, Pin<Box<impl Future<Output = Reached>>>> {
        match run.end() {
            Some(end) => Break(projection.ended(slot, &run, end)),
            None => Continue(Box::pin(async move {
                let end = run.drive(self).await;
                projection.ended(slot, &run, end)
            })),
        }
    }
}

impl<I: Value + Sync, O: Value + Sync> Projection<'_, I, O> {
    /// Every position, if the view is backing off.
    fn barred_from(&self, slot: &Slot<I, O>) -> Option<Lags> {
        let fault = slot.if_troubled(|troubles| troubles.bars_write(self.key, self.began))??;
        Some(all_lag(self.entries, &slot.backing_off(self.key, fault)))
    }

    /// Finds each unconfirmed entry's cause, and tells the view's troubles of the end.
    fn ended(&self, slot: &Slot<I, O>, run: &Run<'_, I, O>, end: Result<(), Fault>) -> Reached {
        let Self { key, entries, began, .. } = *self;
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
}

/// What all the views hold, and each position that one lacks, with the first such view's cause.
fn merge(views: Vec<Reached>) -> Reached {
    let prefix = shared_prefix(views.iter().map(|(prefix, _)| *prefix));
    let mut lags: Lags = views.into_iter().flat_map(|(_, lags)| lags).collect();
    lags.sort_by_key(|(position, _)| *position);
    lags.dedup_by_key(|(position, _)| *position);
    (prefix, lags)
}

fn unlisted(fault: &Fault) -> Error {
    match fault {
        Fault::Catalog(StoreError::Permanent(cause)) => Error::Failed(cause.clone()),
        _ => Error::Unavailable(Arc::new(fault.clone())),
    }
}

fn all_lag<I, O>(entries: Entries<'_, I, O>, cause: &ViewError) -> Lags {
    entries.iter().map(|entry| (entry.position, cause.clone())).collect()
}
