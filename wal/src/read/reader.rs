//! Reading a shard in batches.

use std::collections::VecDeque;

use tokio::task::JoinHandle;

use super::Batch;
use super::fetch::Fetcher;
use crate::{Result, Shard, executor};

type Fetched = (Fetcher, Result<VecDeque<Batch>>);

/// How many batches one job reads at most. Handing a job to a thread takes as long as reading one.
const MAX_AHEAD: usize = 4;

/// Reads a shard's durable records in order, a batch of up to about 1 MiB at a time.
///
/// A reader does not hold the trim back; a [`Cursor`](crate::Cursor) or a [`Pin`](crate::Pin) does.
#[derive(Debug)]
pub struct Reader {
    shard: Shard,
    position: u64,
    /// Batches from `position` on.
    ready: VecDeque<Batch>,
    /// The job that reads what follows them, and has the fetcher meanwhile.
    reading: Option<JoinHandle<Fetched>>,
    fetcher: Option<Fetcher>,
    /// How many batches it has returned. One that only looks a record up should not read ahead.
    returned: usize,
}

impl Reader {
    pub(crate) fn new(shard: Shard, position: u64) -> Self {
        Self { shard, position, ready: VecDeque::new(), reading: None, fetcher: None, returned: 0 }
    }

    /// The offset of the next record that it will return.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next records, or `None` if it has caught up with the watermark for now.
    ///
    /// Cancel safe: dropping the future skips nothing.
    ///
    /// # Errors
    /// [`Error::Trimmed`](crate::Error::Trimmed) if the trim has overtaken it, and
    /// [`Error::Damaged`](crate::Error::Damaged) at a bad frame. It never skips a record, so it
    /// stays where it is after any error.
    pub async fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.ready.is_empty() {
            self.start_reading(self.position)?;
            let Some(reading) = &mut self.reading else { return Ok(None) };
            let fetched = executor::join(reading).await;
            self.reading = None;
            self.accept(fetched?)?;
        }
        if let Some(last) = self.ready.back().filter(|_| self.returned > 0) {
            // The disk works while the caller does. If it cannot, a later call says why.
            let _ = self.start_reading(last.offsets().end);
        }
        Ok(self.pop())
    }

    /// [`next_batch`](Self::next_batch) for a thread, which does the reading itself.
    pub fn next_batch_blocking(&mut self) -> Result<Option<Batch>> {
        if self.reading.is_some() || !self.shard.shared.executor.has_threads() {
            return pollster::block_on(self.next_batch());
        }
        if self.ready.is_empty() {
            let fetched = executor::run_here(self.fetch(self.position, 1));
            self.accept(fetched)?;
        }
        Ok(self.pop())
    }

    /// Waits until there is a record to read. Returns `false` if there will never be one, because
    /// the log has drained. Cancel safe.
    ///
    /// # Errors
    /// [`Error::Stopped`](crate::Error::Stopped) once it has read all of a stopped shard.
    pub async fn wait(&self) -> Result<bool> {
        let shared = &self.shard.shared;
        shared
            .until(|state| match state.check_running() {
                _ if state.watermark.point().offset != self.position => Some(Ok(true)),
                Err(stopped) => Some(Err(stopped)),
                Ok(()) => state.is_drained().then_some(Ok(false)),
            })
            .await
    }

    fn start_reading(&mut self, from: u64) -> Result<()> {
        if self.reading.is_none() && self.shard.shared.state.lock().has_record(from)? {
            let fetch = self.fetch(from, self.returned.clamp(1, MAX_AHEAD));
            self.reading = Some(self.shard.shared.executor.spawn(fetch));
        }
        Ok(())
    }

    fn fetch(&mut self, from: u64, batches: usize) -> impl Future<Output = Fetched> + use<> {
        let mut fetcher = self.fetcher.take().unwrap_or_default();
        let shared = self.shard.shared.clone();
        async move {
            let batches = fetcher.fetch_many(&shared, from, batches).await;
            (fetcher, batches)
        }
    }

    fn accept(&mut self, (fetcher, batches): Fetched) -> Result<()> {
        self.fetcher = Some(fetcher);
        self.ready = batches?;
        Ok(())
    }

    fn pop(&mut self) -> Option<Batch> {
        let batch = self.ready.pop_front()?;
        self.position = batch.offsets().end;
        self.returned = self.returned.saturating_add(1);
        Some(batch)
    }
}
