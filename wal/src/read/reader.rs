//! Reading a shard in batches.

use tokio::task::JoinHandle;

use super::Batch;
use super::fetch::Fetcher;
use crate::{Result, Shard, executor};

type Fetched = (Fetcher, Result<Option<Batch>>);

/// Reads a shard's durable records in order, a batch of up to about 1 MiB at a time.
///
/// A reader does not hold the trim back; a [`Cursor`](crate::Cursor) or a [`Pin`](crate::Pin) does.
#[derive(Debug)]
pub struct Reader {
    shard: Shard,
    position: u64,
    fetcher: Option<Fetcher>,
    /// A read of `position` that is under way, and has the fetcher meanwhile.
    reading: Option<JoinHandle<Fetched>>,
}

impl Reader {
    pub(crate) fn new(shard: Shard, position: u64) -> Self {
        Self { shard, position, fetcher: None, reading: None }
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
        self.read_ahead()?;
        let Some(reading) = &mut self.reading else { return Ok(None) };
        let fetched = executor::join(reading).await;
        self.reading = None;
        let batch = self.accept(fetched?)?;
        // The disk works on the next batch while the caller works on this one. If it cannot, the
        // next call says why.
        let _ = self.read_ahead();
        Ok(batch)
    }

    /// [`next_batch`](Self::next_batch) for a thread, which does the reading itself.
    pub fn next_batch_blocking(&mut self) -> Result<Option<Batch>> {
        if self.reading.is_some() || !self.shard.shared.executor.has_threads() {
            return pollster::block_on(self.next_batch());
        }
        let fetched = executor::run_here(self.fetch());
        self.accept(fetched)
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

    fn read_ahead(&mut self) -> Result<()> {
        if self.reading.is_none() && self.shard.shared.state.lock().has_record(self.position)? {
            let fetch = self.fetch();
            self.reading = Some(self.shard.shared.executor.spawn(fetch));
        }
        Ok(())
    }

    fn fetch(&mut self) -> impl Future<Output = Fetched> + use<> {
        let mut fetcher = self.fetcher.take().unwrap_or_default();
        let (shared, from) = (self.shard.shared.clone(), self.position);
        async move {
            let batch = fetcher.fetch(&shared, from).await;
            (fetcher, batch)
        }
    }

    fn accept(&mut self, (fetcher, batch): Fetched) -> Result<Option<Batch>> {
        self.fetcher = Some(fetcher);
        if let Ok(Some(batch)) = &batch {
            self.position = batch.offsets().end;
        }
        batch
    }
}
