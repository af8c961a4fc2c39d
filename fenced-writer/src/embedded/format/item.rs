//! Items: the changes that the log holds, many to a record.
//!
//! An item carries the whole summary that results from it. So replaying the log reads nothing from
//! the index, and is right even if parts of the index are ahead of the checkpoint.

use std::{iter, mem};

use super::head::{Head, Shelf, ShelfName, Summary};
use super::wire::{Input, Malformed, Output, Parsed};
use crate::Fence;
use crate::store::{Registry, StoredEntry, Table};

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
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct List<'a> {
    pub(crate) count: u64,
    bytes: &'a [u8],
}

/// A [`Row`](crate::store::Row), borrowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowItem<'a> {
    pub(crate) index: u64,
    pub(crate) fence: Fence,
    pub(crate) value: &'a [u8],
}

impl<'a> List<'a> {
    /// Each entry's id and payload.
    #[inline]
    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut input = Input(self.bytes);
        iter::from_fn(move || read_entry(&mut input).ok())
    }

    #[inline]
    pub(crate) fn rows(self) -> impl Iterator<Item = RowItem<'a>> {
        let mut input = Input(self.bytes);
        iter::from_fn(move || read_row(&mut input).ok())
    }

    /// Takes all that is left for a list, unchecked: for what this process has just written.
    #[inline]
    pub(crate) fn rest(input: &mut Input<'a>) -> Parsed<Self> {
        Ok(Self { count: input.number()?, bytes: mem::take(&mut input.0) })
    }

    /// Checks every element, so that going through them later ends only at the last.
    #[inline]
    fn read<T>(input: &mut Input<'a>, one: impl Fn(&mut Input<'a>) -> Parsed<T>) -> Parsed<Self> {
        let (count, start) = (input.number()?, input.0);
        (0..count).try_for_each(|_| one(input).map(drop))?;
        Ok(Self { count, bytes: &start[..start.len() - input.0.len()] })
    }
}

#[inline]
fn read_entry<'a>(input: &mut Input<'a>) -> Parsed<(&'a [u8], &'a [u8])> {
    Ok((input.bytes()?, input.bytes()?))
}

#[inline]
fn read_row<'a>(input: &mut Input<'a>) -> Parsed<RowItem<'a>> {
    Ok(RowItem { index: input.number()?, fence: input.fence()?, value: input.bytes()? })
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
                entries: List::read(input, read_entry)?,
            },
            ROWS => Self::Rows {
                name: ShelfName {
                    table: input.text()?.into(),
                    epoch: input.number()?,
                    key: input.text()?.into(),
                },
                shelf: Shelf::read(input)?,
                freed: Freed::read(input)?,
                rows: List::read(input, read_row)?,
            },
            CLEAR => Self::Clear { table: input.text()?.into(), epoch: input.number()? },
            REGISTRY => Self::Registry(read_registry(input)?),
            _ => return Err(Malformed),
        })
    }
}

pub(crate) fn write_log(
    out: &mut Vec<u8>,
    key: &str,
    head: &Head,
    freed: Freed,
    entries: List<'_>,
) {
    out.push(LOG);
    out.bytes(key.as_bytes());
    head.summary.write(out);
    out.bytes(&head.state);
    freed.write(out);
    out.number(entries.count);
    out.extend_from_slice(entries.bytes);
}

/// Writes a [`List`] of entries.
pub(crate) fn write_entries(out: &mut Vec<u8>, entries: &[StoredEntry]) {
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
    rows: impl Iterator<Item = RowItem<'a>> + Clone,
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
        out.bytes(row.value);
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
