//! Items: the changes that the log holds, many to a record.
//!
//! An item carries the whole summary that results from it. So replaying the log reads nothing from
//! the index, and is right even if parts of the index are ahead of the checkpoint.

use super::head::{Head, Shelf, ShelfName, Summary};
use super::wire::{Input, Malformed, Output, Parsed};
use crate::store::{Registry, Row, StoredEntry, Table};
use crate::{Fence, Key};

const LOG: u8 = 1;
const ROWS: u8 = 2;
const CLEAR: u8 = 3;
const REGISTRY: u8 = 4;

/// One change, borrowed from a record of the log.
#[derive(Debug)]
pub(crate) enum Item<'a> {
    /// A commit, a deletion or a pruning. The entries end at the summary's fence.
    Log { key: &'a str, summary: Summary, state: &'a [u8], freed: Freed, entries: List<'a> },
    /// Puts or a truncation.
    Rows { name: ShelfName, shelf: Shelf, freed: Freed, rows: List<'a> },
    /// A table starts its next epoch.
    Clear { table: Table, epoch: u64 },
    /// The registry is replaced.
    Registry(Registry),
}

/// What a change turned into garbage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Freed {
    /// How far the floor rose.
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
}

/// An item's entries or rows, still encoded.
#[derive(Debug)]
pub(crate) struct List<'a> {
    pub(crate) count: u64,
    input: Input<'a>,
}

impl<'a> List<'a> {
    /// The next entry's id and payload.
    #[inline]
    pub(crate) fn entry(&mut self) -> Parsed<(&'a [u8], &'a [u8])> {
        Ok((self.input.bytes()?, self.input.bytes()?))
    }

    /// The next row's index, fence and value.
    #[inline]
    pub(crate) fn row(&mut self) -> Parsed<(u64, Fence, &'a [u8])> {
        Ok((self.input.number()?, self.input.fence()?, self.input.bytes()?))
    }

    #[inline]
    fn read<T>(input: &mut Input<'a>, skip: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Self> {
        let count = input.number()?;
        let (start, mut list) = (*input, Self { count, input: *input });
        for _ in 0..count {
            skip(&mut list)?;
        }
        *input = list.input;
        Ok(Self { count, input: start })
    }
}

impl Freed {
    fn write(&self, out: &mut Vec<u8>) {
        out.number(self.entries);
        if self.entries > 0 {
            out.number(self.bytes);
        }
    }

    #[inline]
    fn read(input: &mut Input<'_>) -> Parsed<Self> {
        let entries = input.number()?;
        Ok(Self { entries, bytes: if entries > 0 { input.number()? } else { 0 } })
    }
}

impl<'a> Item<'a> {
    #[inline]
    pub(crate) fn read(input: &mut Input<'a>) -> Parsed<Self> {
        Ok(match input.byte()? {
            LOG => Self::Log {
                key: input.text()?,
                summary: Summary::read(input)?,
                state: input.bytes()?,
                freed: Freed::read(input)?,
                entries: List::read(input, List::entry)?,
            },
            ROWS => Self::Rows {
                name: ShelfName {
                    table: input.text()?.into(),
                    epoch: input.number()?,
                    key: input.text()?.into(),
                },
                shelf: Shelf::read(input)?,
                freed: Freed::read(input)?,
                rows: List::read(input, List::row)?,
            },
            CLEAR => Self::Clear { table: input.text()?.into(), epoch: input.number()? },
            REGISTRY => Self::Registry(read_registry(input)?),
            _ => return Err(Malformed),
        })
    }
}

pub(crate) fn write_log(
    out: &mut Vec<u8>,
    key: &Key,
    head: &Head,
    freed: Freed,
    entries: &[StoredEntry],
) {
    out.push(LOG);
    out.bytes(key.as_bytes());
    head.summary.write(out);
    out.bytes(&head.state);
    freed.write(out);
    out.number(entries.len() as u64);
    for entry in entries {
        out.bytes(entry.id.as_bytes());
        out.bytes(&entry.payload);
    }
}

pub(crate) fn write_rows<'a>(
    out: &mut Vec<u8>,
    name: &ShelfName,
    shelf: &Shelf,
    freed: Freed,
    rows: impl Iterator<Item = &'a Row> + Clone,
) {
    out.push(ROWS);
    out.bytes(name.table.as_bytes());
    out.number(name.epoch);
    out.bytes(name.key.as_bytes());
    shelf.write(out);
    freed.write(out);
    out.number(rows.clone().count() as u64);
    for row in rows {
        out.number(row.index);
        out.fence(row.fence);
        out.bytes(&row.value);
    }
}

pub(crate) fn write_clear(out: &mut Vec<u8>, table: &Table, epoch: u64) {
    out.push(CLEAR);
    out.bytes(table.as_bytes());
    out.number(epoch);
}

pub(crate) fn write_registry_change(out: &mut Vec<u8>, registry: &Registry) {
    out.push(REGISTRY);
    write_registry(out, registry);
}

pub(super) fn write_registry(out: &mut Vec<u8>, registry: &Registry) {
    out.number(registry.generation);
    out.bytes(&registry.views);
}

pub(super) fn read_registry(input: &mut Input<'_>) -> Parsed<Registry> {
    Ok(Registry { generation: input.number()?, views: input.bytes()?.to_vec().into() })
}
