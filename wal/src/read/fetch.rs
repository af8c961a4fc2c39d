//! Finds an offset on disk and reads from there, while the shard is trimmed and moved.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::Batch;
use super::scan::{RUN_BYTES, Run, Scanner};
use crate::disk::Folder;
use crate::format::Point;
use crate::shard::{Extent, Shared};
use crate::{Access, Result};

/// Buffers of the usual size that no batch uses any more. A new one costs more than the read.
type Pool = Mutex<Vec<Vec<u8>>>;
const POOLED_BUFFERS: usize = 9;

/// What a reader keeps from one read to the next.
#[derive(Debug, Default)]
pub(super) struct Fetcher {
    /// Where the last read ended.
    hint: Option<Point>,
    open: Option<(Folder, Scanner)>,
    pool: Arc<Pool>,
}

impl Fetcher {
    /// Up to `count` batches from `from` on. An error after the first is left for the next call.
    pub(super) async fn fetch_many(
        &mut self,
        shared: &Shared,
        mut from: u64,
        count: usize,
    ) -> Result<VecDeque<Batch>> {
        let mut batches = VecDeque::new();
        // Only up to the present watermark, so that a tail never waits for records after its next.
        let end = shared.state.lock().offsets().end;
        while batches.is_empty() || (batches.len() < count && from < end) {
            match self.fetch(shared, from).await {
                Ok(Some(batch)) => {
                    from = batch.offsets().end;
                    let is_outsized = batch.buffer_bytes() > RUN_BYTES;
                    batches.push_back(batch);
                    if is_outsized {
                        break;
                    }
                }
                Err(error) if batches.is_empty() => return Err(error),
                _ => break,
            }
        }
        Ok(batches)
    }

    /// The next records from `from` on, or `None` at the watermark.
    async fn fetch(&mut self, shared: &Shared, from: u64) -> Result<Option<Batch>> {
        loop {
            let Some(extent) = shared.state.lock().locate(from, self.hint)? else {
                return Ok(None);
            };
            let expected = extent.limit.position - extent.start.position;
            let pooled = (expected >= RUN_BYTES as u64 / 2).then(|| self.pool.lock().pop());
            let mut buffer = pooled.flatten().unwrap_or_default();
            let read = self.read(shared, &extent, &mut buffer).await;
            let buffer = Buffer { bytes: buffer, pool: Arc::downgrade(&self.pool) };
            let mut state = shared.state.lock();
            match read {
                Ok(run) => {
                    state.segments.mark(run.start);
                    self.hint = Some(run.end);
                    if run.end.offset > from {
                        drop(state);
                        return Ok(Some(Batch::new(Bytes::from_owner(buffer), &run, from)));
                    }
                }
                Err(error) => {
                    // It is no damage if the file was reused or left behind while it was read.
                    self.open = None;
                    state.locate(from, None)?;
                    if state.folder.is(&extent.folder) {
                        return Err(error);
                    }
                }
            }
        }
    }

    async fn read(
        &mut self,
        shared: &Shared,
        extent: &Extent,
        buffer: &mut Vec<u8>,
    ) -> Result<Run> {
        let Extent { folder, start, limit } = extent;
        self.open.take_if(|(open, scanner)| !open.is(folder) || scanner.segment != start.segment);
        let (_, scanner) = match &mut self.open {
            Some(open) => open,
            closed => {
                let scanner = Scanner::open(folder, shared.identity, start.segment, Access::Read);
                closed.insert((folder.clone(), scanner.await?))
            }
        };
        scanner.read(*start, *limit, buffer).await
    }
}

/// Goes back to its pool when the last record in it is dropped.
struct Buffer {
    bytes: Vec<u8>,
    pool: Weak<Pool>,
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade().filter(|_| self.bytes.len() == RUN_BYTES) {
            let mut pool = pool.lock();
            if pool.len() < POOLED_BUFFERS {
                pool.push(std::mem::take(&mut self.bytes));
            }
        }
    }
}
