//! The small, current summaries: one for each key, and one for each key's rows in a table.

use bytes::Bytes;
use smallvec::SmallVec;

use super::wire::{Input, Malformed, Output, Parsed};
use crate::store::{Micros, Record, Registry, Row, Table};
use crate::{Extent, Fence, Key};

/// A state or a row's value. Most are a few numbers, and need no allocation.
pub(crate) type Value = SmallVec<u8, 24>;

/// What a key's record holds, and what the store keeps beside it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) summary: Summary,
    pub(crate) state: Value,
}

/// A [`Head`] without the state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) extent: Extent,
    pub(crate) time: Micros,
    pub(crate) version: u32,
    pub(crate) marker: Marker,
    /// No retained entry is older, so retention can pass over a key without reading its log.
    pub(crate) oldest: Micros,
    /// About how much of the index the retained entries take.
    pub(crate) bytes: u64,
}

/// A marker with the registry generation that it belongs to. The greater of two is the later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Marker {
    pub(crate) generation: u64,
    pub(crate) length: u64,
}

impl Head {
    /// Reads a little of each cache line that this lies on.
    #[inline]
    pub(crate) fn warm(&self) -> u64 {
        let Summary { extent, marker, bytes, .. } = &self.summary;
        extent.origin ^ extent.fence.length ^ marker.length ^ bytes ^ self.state.len() as u64
    }

    pub(crate) fn record(&self) -> Record {
        let Summary { extent, time, version, .. } = self.summary;
        Record { extent, time, version, state: Bytes::copy_from_slice(&self.state) }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        self.summary.write(out);
        out.extend_from_slice(&self.state);
    }

    pub(crate) fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut input = Input(bytes);
        Ok(Self { summary: Summary::read(&mut input)?, state: Value::from(input.0) })
    }
}

impl Summary {
    /// The length of the log that every view of `registry` is known to hold.
    pub(crate) fn marker_under(&self, registry: &Registry) -> u64 {
        if self.marker.generation == registry.generation { self.marker.length } else { 0 }
    }

    pub(crate) fn is_pending(&self, registry: &Registry) -> bool {
        registry.has_views() && self.marker_under(registry) < self.extent.fence.length
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.number(self.extent.origin);
        out.fence(self.extent.floor);
        out.fence(self.extent.fence);
        out.word(self.time.0);
        out.number(self.version.into());
        out.number(self.marker.generation);
        out.number(self.marker.length);
        out.number(self.time.0.wrapping_sub(self.oldest.0));
        out.number(self.bytes);
    }

    #[inline]
    pub(crate) fn read(input: &mut Input<'_>) -> Parsed<Self> {
        let extent =
            Extent { origin: input.number()?, floor: input.fence()?, fence: input.fence()? };
        let time = Micros(input.word()?);
        Ok(Self {
            extent,
            time,
            version: input.number()?.try_into().map_err(|_| Malformed)?,
            marker: Marker { generation: input.number()?, length: input.number()? },
            oldest: Micros(time.0.wrapping_sub(input.number()?)),
            bytes: input.number()?,
        })
    }
}

/// Names a **shelf**: one key's rows in one table. Clearing a table starts its next epoch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShelfName {
    pub(crate) table: Table,
    pub(crate) epoch: u64,
    pub(crate) key: Key,
}

/// Enough of a shelf to decide the usual puts, which add a last row or replace it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shelf {
    pub(crate) floor: u64,
    /// One past the highest index ever put.
    pub(crate) end: u64,
    /// The fence of the row at that index.
    pub(crate) last: Fence,
    /// About how much of the index the rows take.
    pub(crate) bytes: u64,
}

impl Shelf {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.number(self.floor);
        out.number(self.end);
        out.fence(self.last);
        out.number(self.bytes);
    }

    #[inline]
    pub(crate) fn read(input: &mut Input<'_>) -> Parsed<Self> {
        let (floor, end) = (input.number()?, input.number()?);
        Ok(Self { floor, end, last: input.fence()?, bytes: input.number()? })
    }
}

/// A row without its index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) fence: Fence,
    pub(crate) value: Value,
}

impl Cell {
    pub(crate) fn row(&self, index: u64) -> Row {
        Row { index, fence: self.fence, value: Bytes::copy_from_slice(&self.value) }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.fence(self.fence);
        out.extend_from_slice(&self.value);
    }

    pub(crate) fn parse_row(index: u64, bytes: &[u8]) -> Parsed<Row> {
        let mut input = Input(bytes);
        Ok(Row { index, fence: input.fence()?, value: Bytes::copy_from_slice(input.0) })
    }
}
