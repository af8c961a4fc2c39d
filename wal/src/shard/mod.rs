//! A shard: the handle, and the shells that carry out what the cores decide.

mod append;
mod cursor;
mod flush;
mod keeper;
mod pace;
mod pin;
mod queue;
mod retention;
mod segments;
mod shared;
mod space;
mod state;
mod status;

use std::ops::Range;
use std::sync::Arc;

pub use append::Append;
pub use cursor::Cursor;
pub(crate) use keeper::Keeper;
pub use pin::Pin;
pub(crate) use segments::{Segment, Segments};
pub(crate) use shared::{Duty, Shared};
pub(crate) use state::{Extent, State};
pub use status::{CursorStatus, MoveStatus, Status};

use crate::log::Owner;
use crate::{Error, Reader, Result, Role, Tail};

/// One sequence of records, numbered densely from 0. Clones share it, and keep the log open.
#[derive(Clone, Debug)]
pub struct Shard {
    pub(crate) shared: Arc<Shared>,
    pub(crate) owner: Arc<Owner>,
}

impl Shard {
    pub(crate) fn new(shared: Arc<Shared>, owner: Arc<Owner>) -> Self {
        Self { shared, owner }
    }

    /// Appends a copy of `record`. Its place in the order is fixed by this call; the future gives
    /// its offset once it and every record before it are durable.
    ///
    /// If [`max_waiting_bytes`](crate::Builder::max_waiting_bytes) are on their way to the disk, or
    /// space is not yet secured, the append parks, in call order. Dropping the future withdraws a
    /// parked append, and any other lands all the same. Neither leaves a hole.
    ///
    /// # Errors
    /// After [`Error::Unknown`] the record may be on disk. After any other it is not.
    #[inline]
    pub fn append(&self, record: &[u8]) -> Append {
        self.append_group(&[record])
    }

    /// Appends records at consecutive offsets, all or none of them even in a crash, and gives the
    /// first one's offset. An empty group gives the watermark. Otherwise as [`append`](Self::append).
    #[inline]
    pub fn append_group(&self, records: &[impl AsRef<[u8]>]) -> Append {
        append::submit(&self.shared, records)
    }

    /// [`append`](Self::append) for a thread. If the shard is idle, this thread writes and syncs.
    pub fn append_blocking(&self, record: &[u8]) -> Result<u64> {
        self.append_group_blocking(&[record])
    }

    /// [`append_group`](Self::append_group) for a thread.
    pub fn append_group_blocking(&self, records: &[impl AsRef<[u8]>]) -> Result<u64> {
        append::submit_blocking(&self.shared, records)
    }

    /// The readable offsets: from the first retained one up to the watermark, which is the offset
    /// after the last durable record.
    pub fn offsets(&self) -> Range<u64> {
        self.shared.state.lock().offsets()
    }

    /// Reads in batches from offset `from`.
    pub fn reader(&self, from: u64) -> Reader {
        Reader::new(self.clone(), from)
    }

    /// Streams records from offset `from`, waiting for new ones.
    pub fn tail(&self, from: u64) -> Tail {
        Tail::new(self.reader(from))
    }

    /// The durable cursor of the consumer of this name, which has 1 to 255 bytes. A new one starts
    /// at the first retained record. Records stay until it acknowledges them, unless they pass the
    /// [retention ceiling](crate::Builder::retention_bytes).
    ///
    /// # Errors
    /// [`Error::Invalid`] for a bad name, a materialiser's name, or more than 4096 cursors.
    pub async fn consumer(&self, name: &str) -> Result<Cursor> {
        Cursor::register(self, name, Role::Consumer).await
    }

    /// As [`consumer`](Self::consumer), for one that builds its own durable state from the records:
    /// the retention ceiling never overtakes it. Acknowledge only what is durably applied.
    pub async fn materialiser(&self, name: &str) -> Result<Cursor> {
        Cursor::register(self, name, Role::Materialiser).await
    }

    /// The cursor by which a replication layer reports what every replica holds. From the first
    /// call until it is removed, across restarts, nothing at or past it is trimmed.
    pub async fn stable_frontier(&self) -> Result<Cursor> {
        Cursor::register(self, "", Role::StableFrontier).await
    }

    /// Keeps the records from `offset` on until the pin is raised or dropped.
    ///
    /// # Errors
    /// [`Error::Trimmed`] if that record is gone already.
    pub fn pin(&self, offset: u64) -> Result<Pin> {
        Pin::take(&self.shared, offset)
    }

    /// Tells a shard that nobody consumes that the records before `next` may go, and returns the
    /// first retained offset once that is durable. It overrules no cursor, pin or move.
    ///
    /// # Errors
    /// [`Error::BeyondWatermark`] if `next` is.
    pub async fn trim(&self, next: u64) -> Result<u64> {
        let saved = self.shared.update(|state| {
            state.check_writable()?;
            let watermark = state.watermark.point().offset;
            if next > watermark {
                return Err(Error::BeyondWatermark { watermark });
            }
            state.trim_request = state.trim_request.max(next);
            Ok(state.request_save())
        });
        saved?.await
    }

    /// Offsets, sizes, counts, each cursor's lag, and who holds the trim back.
    pub fn status(&self) -> Status {
        Status::of(&self.shared.state.lock())
    }

    /// The free space on this shard's disk, in bytes.
    pub async fn free_space(&self) -> Result<u64> {
        let folder = self.shared.state.lock().folder.clone();
        self.shared.executor.run(async move { folder.free_space().await }).await
    }
}
