//! Admitted appends, laid out as the bytes that will be written.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::cores::allocator::Placement;
use crate::format::frame::{self, HEADER_BYTES, Header, LENGTH_BYTES};
use crate::format::{Identity, Point};
use crate::ticket::Ticket;

/// A buffer that has grown beyond this is freed after its flush, not used again.
const KEPT_BUFFER_BYTES: usize = 32 << 20;

/// What waits for a flusher: one chunk, or two where a segment ends.
#[derive(Debug, Default)]
pub(super) struct Queue {
    chunks: VecDeque<(Chunk, Waiters)>,
    buffers: Vec<Buffers>,
}

/// Consecutive frames of one segment, their headers still blank.
#[derive(Debug)]
pub(super) struct Chunk {
    pub(super) start: Point,
    buffers: Buffers,
    frames: Vec<Draft>,
}

#[derive(Debug, Default)]
struct Buffers {
    bytes: Vec<u8>,
    /// The last frame's lengths, which follow its records once it is closed.
    table: Vec<u8>,
}

#[derive(Debug)]
struct Draft {
    start: Point,
    count: u64,
    length: u64,
}

/// The callers whose records are in one chunk.
#[derive(Debug, Default)]
pub(crate) struct Waiters {
    pub(super) ticket: Arc<Ticket>,
    /// Appends that had parked, each with a ticket of its own, and their offsets.
    pub(super) unparked: Vec<(Arc<Ticket>, u64)>,
    pub(super) appends: u64,
    pub(super) bytes: u64,
}

/// An append that has no offset yet.
#[derive(Debug)]
pub(crate) struct Parked {
    body: Vec<u8>,
    pub(super) count: u64,
    pub(super) ticket: Arc<Ticket>,
}

impl Parked {
    pub(super) fn new(records: &[impl AsRef<[u8]>], size: usize) -> Self {
        let mut body = Vec::with_capacity(size);
        records.iter().for_each(|record| body.extend_from_slice(record.as_ref()));
        records.iter().for_each(|record| frame::put_length(&mut body, record.as_ref()));
        Self { body, count: records.len() as u64, ticket: Arc::default() }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &[u8]> {
        let (data, table) =
            self.body.split_at(self.body.len() - self.count as usize * LENGTH_BYTES);
        frame::records(data, table)
    }
}

impl Queue {
    /// Adds one append, which takes `size` bytes with its lengths.
    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        placement: Placement,
        size: u64,
        records: impl Iterator<Item = &'a [u8]>,
    ) -> &mut Waiters {
        if let Placement::Opens(start) = placement {
            self.open_frame(start);
        }
        let (chunk, waiters) = self.chunks.back_mut().expect("an open frame is in a chunk");
        let frame = chunk.frames.last_mut().expect("a chunk has a frame");
        for record in records {
            chunk.buffers.bytes.extend_from_slice(record);
            frame::put_length(&mut chunk.buffers.table, record);
            frame.count += 1;
        }
        frame.length += size;
        waiters.appends += 1;
        waiters.bytes += size;
        waiters
    }

    fn open_frame(&mut self, start: Point) {
        if self.chunks.back().is_none_or(|(chunk, _)| chunk.start.segment != start.segment) {
            let buffers = self.buffers.pop().unwrap_or_default();
            self.chunks
                .push_back((Chunk { start, buffers, frames: Vec::new() }, Waiters::default()));
        }
        let (chunk, _) = self.chunks.back_mut().expect("one was just added");
        chunk.close_frame(start.position);
        chunk.buffers.bytes.extend_from_slice(&[0; HEADER_BYTES]);
        chunk.frames.push(Draft { start, count: 0, length: 0 });
    }

    pub(super) fn pop(&mut self) -> Option<(Chunk, Waiters)> {
        self.chunks.pop_front()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The size of the next flush.
    #[inline]
    pub(super) fn next_bytes(&self) -> usize {
        self.chunks.front().map_or(0, |(chunk, _)| chunk.bytes().len())
    }

    pub(super) fn abandon(&mut self) -> Vec<Waiters> {
        self.chunks.drain(..).map(|(_, waiters)| waiters).collect()
    }

    pub(super) fn recycle(&mut self, Chunk { mut buffers, .. }: Chunk) {
        if buffers.bytes.capacity() <= KEPT_BUFFER_BYTES {
            buffers.bytes.clear();
            self.buffers.push(buffers);
        }
    }

    pub(super) fn free_buffers(&mut self) {
        self.buffers.clear();
    }
}

impl Chunk {
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffers.bytes
    }

    /// Ends the last frame, if there is one, at the position that the allocator gave it.
    fn close_frame(&mut self, end: u64) {
        let (Buffers { bytes, table }, size) = (&mut self.buffers, end - self.start.position);
        bytes.append(table);
        assert_eq!(frame::aligned(bytes.len() as u64), size, "a record changed its length");
        bytes.resize(size as usize, 0);
    }

    pub(super) fn end(&self) -> Point {
        let Draft { start, count, length } = self.frames.last().expect("a chunk has a frame");
        let position = frame::aligned(start.position + HEADER_BYTES as u64 + length);
        Point { segment: start.segment, position, offset: start.offset + count }
    }

    /// Fills in the headers. The flusher does this, so that callers pay for no checksum.
    pub(super) fn seal(&mut self, identity: Identity, life: u32, synced: u64) {
        self.close_frame(self.end().position);
        for Draft { start, count, length } in &self.frames {
            let frame = &mut self.buffers.bytes[(start.position - self.start.position) as usize..];
            let (header, body) = frame.split_at_mut(HEADER_BYTES);
            let checksum = crc32fast::hash(&body[..*length as usize]);
            let (first, count, length) = (start.offset, *count as u32, *length as u32);
            let fields = Header { life, first, synced, count, length, checksum };
            header.copy_from_slice(&fields.encode(identity, *start));
        }
    }
}
