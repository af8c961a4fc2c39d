//! Records that were read together and share one buffer.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use super::scan::{Body, Run};
use crate::format::frame::{self, LENGTH_BYTES};

/// One or more consecutive durable records, their checksums verified.
#[derive(Clone)]
pub struct Batch {
    buffer: Bytes,
    bodies: Vec<Body>,
    offsets: Range<u64>,
}

/// A durable record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its place in the shard.
    pub offset: u64,
    /// What was appended. It shares its batch's buffer; copy it to keep only these bytes alive.
    pub data: Bytes,
}

impl Batch {
    /// The records of `run` from offset `from` on.
    pub(crate) fn new(buffer: Bytes, run: &Run, from: u64) -> Self {
        Self { bodies: run.bodies(&buffer, from), offsets: from..run.end.offset, buffer }
    }

    /// The offsets of its records. Acknowledge `offsets().end` once they are dealt with.
    pub fn offsets(&self) -> Range<u64> {
        self.offsets.clone()
    }

    /// Each record's offset and bytes, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let records = self.bodies.iter().flat_map(|Body { data, table }| {
            frame::records(&self.buffer[data.clone()], &self.buffer[table.clone()])
        });
        (self.offsets.start..).zip(records)
    }

    /// Each record as a value that can outlive the batch, without copying.
    pub fn records(&self) -> impl Iterator<Item = Record> + use<> {
        let mut rest = self.clone().into_records();
        std::iter::from_fn(move || rest.pop())
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn into_records(mut self) -> Records {
        self.bodies.reverse();
        Records(self)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("offsets", &self.offsets).finish_non_exhaustive()
    }
}

/// What is left of a batch, its bodies in reverse.
#[derive(Debug)]
pub(super) struct Records(Batch);

impl Records {
    pub(super) fn pop(&mut self) -> Option<Record> {
        let Batch { buffer, bodies, offsets } = &mut self.0;
        let body = bodies.last_mut()?;
        let length = frame::lengths(&buffer[body.table.clone()]).next()?;
        let data = buffer.slice(body.data.start..body.data.start + length);
        body.data.start += length;
        body.table.start += LENGTH_BYTES;
        if body.table.is_empty() {
            bodies.pop();
        }
        Some(Record { offset: offsets.next()?, data })
    }
}
