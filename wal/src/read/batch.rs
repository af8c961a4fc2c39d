//! Records that were read together and share one buffer.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use super::scan::Run;
use crate::format::frame::take_record;

/// One or more consecutive durable records, their checksums verified.
#[derive(Clone)]
pub struct Batch {
    buffer: Bytes,
    /// The parts of the buffer that hold records.
    bodies: Vec<Range<usize>>,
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
    pub(super) fn new(buffer: Bytes, run: &Run, from: u64) -> Self {
        let wanted = run.frames.iter().filter(|(at, header)| header.end(*at).offset > from);
        let bodies = wanted.map(|(at, header)| {
            let body = run.body(*at, header);
            let mut rest = &buffer[body.clone()];
            for _ in header.first..from {
                take_record(&mut rest);
            }
            body.end - rest.len()..body.end
        });
        Self { bodies: bodies.collect(), offsets: from..run.end.offset, buffer }
    }

    /// The offsets of its records. Acknowledge `offsets().end` once they are dealt with.
    pub fn offsets(&self) -> Range<u64> {
        self.offsets.clone()
    }

    /// Each record's offset and bytes, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let records = self.bodies.iter().flat_map(|body| {
            let mut rest = &self.buffer[body.clone()];
            std::iter::from_fn(move || take_record(&mut rest))
        });
        (self.offsets.start..).zip(records)
    }

    /// Each record as a value that can outlive the batch, without copying.
    pub fn records(&self) -> impl Iterator<Item = Record> + use<> {
        let mut rest = self.clone().into_records();
        std::iter::from_fn(move || rest.pop())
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
        let mut rest = &buffer[body.clone()];
        let length = take_record(&mut rest)?.len();
        body.start = body.end - rest.len();
        let data = buffer.slice(body.start - length..body.start);
        if rest.is_empty() {
            bodies.pop();
        }
        Some(Record { offset: offsets.next()?, data })
    }
}
