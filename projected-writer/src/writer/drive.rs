//! Carries out a [`CatchUp`]'s steps, for writes, replays, `resume`, sweeps and rebuilds alike.

use std::time::SystemTime;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Entry, Error, Extent, Fence, Key, Value};
use tokio::task::coop::consume_budget;

use super::{Limit, Shared, Slot};
use crate::Fault;
use crate::decide::{Batch, CatchUp, FIRST_PAGE, Kind, Miss, Step, Stop};
use crate::views::{Place, Verdicts};

/// Entries of one key, by ascending position.
pub(super) type Entries<'a, I, O> = &'a [&'a Entry<I, O>];

/// One catch-up of one key in one view.
pub(super) struct Run<'a, I, O> {
    pub(super) core: CatchUp,
    /// The time of the first entry that had to be fetched from the log.
    pub(super) lacked_since: Option<SystemTime>,
    /// Whether a page from the log lengthened the prefix that the view holds.
    pub(super) advanced: bool,
    slot: &'a Slot<I, O>,
    at: Place<'a>,
    /// The entries of the batch that was just answered.
    batch: Entries<'a, I, O>,
    limit: Limit,
    /// The latest failure of a whole step.
    fault: Option<Fault>,
    /// The first row that failed, and any of the batch's own, by ascending position.
    row_faults: Vec<(u64, Fault)>,
}

impl<'a, I: Value + Sync, O: Value + Sync> Run<'a, I, O> {
    pub(super) fn new(slot: &'a Slot<I, O>, at: Place<'a>, limit: Limit) -> Self {
        Self {
            core: CatchUp::sweep(slot.kind, slot.skips_unretained),
            lacked_since: None,
            advanced: false,
            slot,
            at,
            batch: &[],
            limit,
            fault: None,
            row_faults: Vec::new(),
        }
    }

    pub(super) fn after(
        mut self,
        batch: Batch,
        entries: Entries<'a, I, O>,
        remembered: Option<Fence>,
    ) -> Self {
        self.core = self.core.after(batch, remembered);
        self.batch = entries;
        self
    }

    /// Runs to the end, and says why the view is not up to date, if it is not.
    pub(super) async fn drive<St: Catalog, S: Value + Default>(
        &mut self,
        shared: &Shared<St, S, I, O>,
    ) -> Result<(), Fault> {
        loop {
            if let Some(end) = self.end() {
                return end;
            }
            // A store that answers at once must not keep writers from the thread.
            consume_budget().await;
            if let Err(fault) = self.take_step(shared).await {
                self.missed(fault);
            }
        }
    }

    /// Once no step is left, remembers how far the view is and says how it ended.
    pub(super) fn end(&self) -> Option<Result<(), Fault>> {
        let Step::Done(end) = *self.core.step() else { return None };
        self.slot.remember(self.at, self.core.prefix());
        Some(end.map_err(|stop| match stop {
            Stop::Behind { entries } => Fault::Behind { entries },
            Stop::Unretained { first } => Fault::NotRetained { first },
            Stop::Diverged => Fault::Diverged,
            Stop::Failed => {
                let first_row = self.row_faults.first().map(|(_, fault)| fault.clone());
                first_row.or(self.fault.clone()).unwrap_or(Fault::Failed(StoreError::Refused))
            }
        }))
    }

    /// What kept the row at `position` out, as far as it is that row's own cause.
    pub(super) fn row_fault(&self, position: u64) -> Option<&Fault> {
        let found = self.row_faults.binary_search_by_key(&position, |(position, _)| *position);
        let whole_step = self.fault.as_ref().filter(|_| self.slot.kind == Kind::Rows);
        found.ok().map(|index| &self.row_faults[index].1).or(whole_step)
    }

    /// The fence to expect and the entries, if the next step is to write some of the batch's own.
    pub(super) fn batch_to_write(&self) -> Option<(Fence, Entries<'a, I, O>)> {
        let Step::WriteBatch { expected, from } = *self.core.step() else { return None };
        let entries = &self.batch[self.batch.partition_point(|entry| entry.position < from)..];
        (!entries.is_empty()).then_some((expected, entries))
    }

    /// Takes the view's answer to a write of `entries`, which are not none.
    pub(super) fn wrote(&mut self, entries: Entries<'_, I, O>, answer: Result<Verdicts, Fault>) {
        match (answer, self.slot.kind) {
            (Err(fault), _) => self.missed(fault),
            (Ok(_), Kind::Record) => self.core.moved_to(entries[entries.len() - 1].fence()),
            (Ok(verdicts), Kind::Rows) => self.inserted(entries, verdicts),
        }
    }

    async fn take_step<St: Catalog, S: Value + Default>(
        &mut self,
        shared: &Shared<St, S, I, O>,
    ) -> Result<(), Fault> {
        let (view, at, limit) = (&self.slot.view, self.at, self.limit);
        match *self.core.step() {
            Step::ReadFence => self.core.read_fence(limit.ask(view.fence(at)).await?),
            Step::ReadLog { from, limit: count } => {
                let is_large = limit.is_for_each_call() && count > FIRST_PAGE + 1;
                let _permit =
                    if is_large { self.slot.large_pages.acquire().await.ok() } else { None };
                let (log, page) = limit.run(shared.read_log(at.key, from, count)).await??;
                self.core.read_log(log, page.first().map(Entry::fence), page.len() as u64);
                if let Step::WritePage { expected, ref positions } = *self.core.step() {
                    let entries: Vec<_> =
                        page[(positions.start - from) as usize..].iter().collect();
                    self.lacked_since.get_or_insert(entries[0].time);
                    self.wrote(&entries, limit.ask(view.write(at, expected, &entries)).await);
                    self.advanced |= self.core.prefix() != Some(expected);
                }
            }
            Step::WriteBatch { .. } => match self.batch_to_write() {
                Some((expected, entries)) => {
                    self.wrote(entries, limit.ask(view.write(at, expected, entries)).await);
                }
                None => self.core.inserted([].into_iter()),
            },
            Step::Reset { expected, to } => {
                limit.ask(view.reset(at, expected, to)).await?;
                self.core.moved_to(to);
            }
            Step::SaveFence { to } => {
                limit.ask(view.advance(at, to)).await?;
                self.core.saved_fence();
            }
            ref step => unreachable!("{step:?} is taken elsewhere"),
        }
        Ok(())
    }

    fn missed(&mut self, fault: Fault) {
        self.core.missed(miss(&fault));
        self.fault = Some(fault);
    }

    fn inserted(&mut self, entries: Entries<'_, I, O>, verdicts: Verdicts) {
        let (faults, batch) = (&mut self.row_faults, self.batch);
        let judge = |(entry, verdict): (&&Entry<I, O>, Result<(), StoreError>)| {
            let Err(error) = verdict else { return (entry.fence(), Ok(())) };
            let (position, fault) = (entry.position, Fault::of_view(error));
            let missed = miss(&fault);
            let is_own = batch.binary_search_by_key(&position, |own| own.position).is_ok();
            if faults.last().is_none_or(|(last, _)| is_own && *last < position) {
                faults.push((position, fault));
            }
            (entry.fence(), Err(missed))
        };
        self.core.inserted(entries.iter().zip(verdicts).map(judge));
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    async fn read_log(
        &self,
        key: &Key,
        from: u64,
        limit: u64,
    ) -> Result<(Extent, Vec<Entry<I, O>>), Fault> {
        match self.fenced.entries(key, from, limit as usize).await {
            Ok(page) => Ok((page.extent, page.entries)),
            Err(Error::NotRetained { extent }) => Ok((extent, Vec::new())),
            Err(error) => Err(Fault::Log(error)),
        }
    }
}

fn miss(fault: &Fault) -> Miss {
    match fault {
        Fault::Failed(StoreError::Refused) => Miss::Refused,
        _ if fault.is_outage() => Miss::Unavailable,
        _ => Miss::Rejected,
    }
}
