//! Carries out a [`CatchUp`]'s steps, for writes, replays, `resume`, sweeps and rebuilds alike.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fenced_writer::store::{Catalog, StoreError};
use fenced_writer::{Entry, Error, Extent, Fence, Key, Value};
use futures::FutureExt;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout_at};

use super::{Shared, Slot};
use crate::Fault;
use crate::decide::{Batch, CatchUp, FIRST_PAGE, Kind, Miss, Step, Stop};
use crate::views::Place;

/// How long calls may take.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    time: Duration,
    /// If set, `time` runs from here for all calls together. Otherwise each call has it anew.
    since: Option<Instant>,
}

impl Limit {
    pub(super) fn in_all(time: Duration, since: Instant) -> Self {
        Self { time, since: Some(since) }
    }

    pub(super) fn each(time: Duration) -> Self {
        Self { time, since: None }
    }

    /// Bounds `call`, and turns its panic into a fault.
    pub(super) async fn run<T>(self, call: impl Future<Output = T>) -> Result<T, Fault> {
        let deadline = self.since.unwrap_or_else(Instant::now) + self.time;
        match timeout_at(deadline, AssertUnwindSafe(call).catch_unwind()).await {
            Ok(returned) => returned.map_err(|panic| Fault::panicked(&*panic)),
            Err(_) => Err(Fault::TimedOut(self.time)),
        }
    }

    /// As [`run`](Self::run), for a call to a view.
    pub(super) async fn ask<T>(
        self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Fault> {
        self.run(call).await?.map_err(Fault::of_view)
    }

    /// As [`run`](Self::run), for a call to the store's catalog.
    pub(super) async fn catalog<T>(
        self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Fault> {
        self.run(call).await?.map_err(Fault::Catalog)
    }
}

/// One catch-up of one key in one view.
pub(super) struct Run<'a, I, O> {
    pub(super) core: CatchUp,
    slot: &'a Slot<I, O>,
    at: Place<'a>,
    /// The entries of the batch that was just answered, by ascending position.
    batch: &'a [&'a Entry<I, O>],
    limit: Limit,
    /// The latest failure of a whole step.
    fault: Option<Fault>,
    /// The first row that failed, and any of the batch's own, by ascending position.
    row_faults: Vec<(u64, Fault)>,
}

impl<'a, I: Value + Sync, O: Value + Sync> Run<'a, I, O> {
    pub(super) fn new(slot: &'a Slot<I, O>, at: Place<'a>, limit: Limit) -> Self {
        let core = CatchUp::sweep(slot.kind, slot.skips_unretained);
        Self { core, slot, at, batch: &[], limit, fault: None, row_faults: Vec::new() }
    }

    pub(super) fn after(mut self, batch: Batch, entries: &'a [&'a Entry<I, O>]) -> Self {
        self.core = self.core.after(batch, self.slot.remembered(self.at));
        self.batch = entries;
        self
    }

    /// Runs to the end, and says why the view is not up to date, if it is not.
    pub(super) async fn drive<St: Catalog, S: Value + Default>(
        &mut self,
        shared: &Shared<St, S, I, O>,
    ) -> Result<(), Fault> {
        let end = loop {
            let step = match *self.core.step() {
                Step::Done(end) => break end,
                Step::WriteBatch { expected, from } => {
                    let start = self.batch.partition_point(|entry| entry.position < from);
                    self.write(expected, &self.batch[start..]).await
                }
                // Boxed to keep the future of the usual projection small.
                _ => Box::pin(self.take_other_step(shared)).await,
            };
            if let Err(fault) = step {
                self.core.missed(miss(&fault));
                self.fault = Some(fault);
            }
        };
        self.slot.remember(self.at, self.core.prefix());
        end.map_err(|stop| match stop {
            Stop::Behind { entries } => Fault::Behind { entries },
            Stop::Unretained { first } => Fault::NotRetained { first },
            Stop::Diverged => Fault::Diverged,
            Stop::Failed => {
                let first_row = self.row_faults.first().map(|(_, fault)| fault.clone());
                first_row.or(self.fault.clone()).unwrap_or(Fault::Failed(StoreError::Refused))
            }
        })
    }

    /// What kept the row at `position` out, as far as it is that row's own cause.
    pub(super) fn row_fault(&self, position: u64) -> Option<&Fault> {
        let found = self.row_faults.binary_search_by_key(&position, |(position, _)| *position);
        let whole_step = self.fault.as_ref().filter(|_| self.slot.kind == Kind::Rows);
        found.ok().map(|index| &self.row_faults[index].1).or(whole_step)
    }

    async fn take_other_step<St: Catalog, S: Value + Default>(
        &mut self,
        shared: &Shared<St, S, I, O>,
    ) -> Result<(), Fault> {
        // A store that answers at once must not keep writers from the thread.
        consume_budget().await;
        let (view, at, limit) = (&self.slot.view, self.at, self.limit);
        match *self.core.step() {
            Step::ReadFence => self.core.read_fence(limit.ask(view.fence(at)).await?),
            Step::ReadLog { from, limit: count } => {
                let is_large = limit.since.is_none() && count > FIRST_PAGE + 1;
                let _permit = if is_large { shared.large_pages.acquire().await.ok() } else { None };
                let (log, page) = limit.run(shared.read_log(at.key, from, count)).await??;
                self.core.read_log(log, page.first().map(Entry::fence), page.len() as u64);
                if let Step::WritePage { expected, ref positions } = *self.core.step() {
                    let entries: Vec<_> =
                        page[(positions.start - from) as usize..].iter().collect();
                    self.write(expected, &entries).await?;
                }
            }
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

    async fn write(&mut self, expected: Fence, entries: &[&Entry<I, O>]) -> Result<(), Fault> {
        let Some(last) = entries.last() else {
            self.core.inserted([].into_iter());
            return Ok(());
        };
        let verdicts = self.limit.ask(self.slot.view.write(self.at, expected, entries)).await?;
        if self.slot.kind == Kind::Record {
            self.core.moved_to(last.fence());
            return Ok(());
        }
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
        Ok(())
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
