//! Admitted appends, laid out as the bytes that will be written.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::cores::allocator::Placement;
use crate::format::frame::{self, HEADER_BYTES, Header};
use crate::format::{Identity, Point};
use crate::ticket::Ticket;

/// A buffer that has grown beyond this is freed after its flush, not used again.
const KEPT_BUFFER_BYTES: usize = 32 << 20;

/// What waits for a flusher: one chunk, or two where a segment ends.
#[derive(Debug, Default)]
pub(super) struct Queue {
    chunks: VecDeque<(Chunk, Waiters)>,
    buffers: Vec<Vec<u8>>,
}

/// Consecutive frames of one segment, their headers still blank.
#[derive(Debug)]
pub(super) struct Chunk {
    pub(super) start: Point,
    pub(super) bytes: Vec<u8>,
    frames: Vec<Draft>,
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
    pub(super) body: Vec<u8>,
    pub(super) count: u64,
    pub(super) ticket: Arc<Ticket>,
}

impl Queue {
    /// Adds `count` records, which `encode` writes as `size` bytes.
    #[inline]
    pub(super) fn push(
        &mut self,
        placement: Placement,
        size: u64,
        count: u64,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> &mut Waiters {
        if let Placement::Opens(start) = placement {
            self.open_frame(start);
        }
        let (chunk, waiters) = self.chunks.back_mut().expect("an open frame is in a chunk");
        let frame = chunk.frames.last_mut().expect("a chunk has a frame");
        encode(&mut chunk.bytes);
        frame.count += count;
        frame.length += size;
        waiters.appends += 1;
        waiters.bytes += size;
        waiters
    }

    fn open_frame(&mut self, start: Point) {
        if self.chunks.back().is_none_or(|(chunk, _)| chunk.start.segment != start.segment) {
            let bytes = self.buffers.pop().unwrap_or_default();
            self.chunks.push_back((Chunk { start, bytes, frames: Vec::new() }, Waiters::default()));
        }
        let (chunk, _) = self.chunks.back_mut().expect("one was just added");
        chunk.bytes.resize((start.position - chunk.start.position) as usize + HEADER_BYTES, 0);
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
        self.chunks.front().map_or(0, |(chunk, _)| chunk.bytes.len())
    }

    pub(super) fn appends(&self) -> u64 {
        self.chunks.iter().map(|(_, waiters)| waiters.appends).sum()
    }

    pub(super) fn abandon(&mut self) -> Vec<Waiters> {
        self.chunks.drain(..).map(|(_, waiters)| waiters).collect()
    }

    pub(super) fn recycle(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() <= KEPT_BUFFER_BYTES {
            buffer.clear();
            self.buffers.push(buffer);
        }
    }

    pub(super) fn free_buffers(&mut self) {
        self.buffers.clear();
    }
}

impl Chunk {
    pub(super) fn end(&self) -> Point {
        let Draft { start, count, length } = self.frames.last().expect("a chunk has a frame");
        let position = frame::aligned(start.position + HEADER_BYTES as u64 + length);
        Point { segment: start.segment, position, offset: start.offset + count }
    }

    /// Fills in the headers. The flusher does this, so that callers pay for no checksum.
    pub(super) fn seal(&mut self, identity: Identity, life: u32, synced: u64) {
        let size = self.end().position - self.start.position;
        assert_eq!(frame::aligned(self.bytes.len() as u64), size, "a record changed its length");
        self.bytes.resize(size as usize, 0);
        for Draft { start, count, length } in &self.frames {
            let frame = &mut self.bytes[(start.position - self.start.position) as usize..];
            let (header, body) = frame.split_at_mut(HEADER_BYTES);
            let checksum = crc32fast::hash(&body[..*length as usize]);
            let (first, count, length) = (start.offset, *count as u32, *length as u32);
            let fields = Header { life, first, synced, count, length, checksum };
            header.copy_from_slice(&fields.encode(identity, *start));
        }
    }
}
