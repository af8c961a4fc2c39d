//! Blocks: consecutive entries of one key, packed alike in memory and in the index.

use bytes::Bytes;

use super::wire::{Input, Malformed, Output, Parsed};
use crate::store::{Micros, StoredEntry};
use crate::{CommitId, Fence};

/// A block takes no further entry once it is this long. Finding one entry decodes half of that.
pub(crate) const FULL_BYTES: usize = 2048;

/// The most that a block spends on one entry beside its id and payload.
pub(crate) const MAX_FRAMING_BYTES: usize = 32;

/// An entry, borrowed from where it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub(crate) position: u64,
    pub(crate) commit: CommitId,
    pub(crate) time: Micros,
    pub(crate) id: &'a [u8],
    pub(crate) payload: &'a [u8],
}

impl Entry<'_> {
    pub(crate) fn fence(&self) -> Fence {
        Fence { length: self.position + 1, commit: self.commit }
    }

    pub(crate) fn to_stored(self) -> StoredEntry {
        let Self { position, commit, time, id, payload } = self;
        let payload = Bytes::copy_from_slice(payload);
        StoredEntry { position, commit, time, id: id.into(), payload }
    }

    /// Adds this entry to a block. Only the first of a commit or a block carries commit and time.
    #[inline]
    pub(crate) fn push(&self, block: &mut Vec<u8>, begins_commit: bool) {
        let stamped = begins_commit || block.is_empty();
        if block.is_empty() {
            block.number(self.position);
        }
        block.number((self.id.len() as u64) << 1 | u64::from(stamped));
        if stamped {
            block.word(self.commit.0);
            block.word(self.time.0);
        }
        block.extend_from_slice(self.id);
        block.bytes(self.payload);
    }
}

/// About how much of the index an entry takes, with the item that finds it by id.
pub(crate) fn weight(id: &[u8], payload: &[u8]) -> u64 {
    (id.len() + payload.len()) as u64 + 40
}

/// Reads a block's entries in order.
#[derive(Debug)]
pub(crate) struct Entries<'a> {
    input: Input<'a>,
    position: u64,
    commit: CommitId,
    time: Micros,
}

impl<'a> Entries<'a> {
    pub(crate) fn of(block: &'a [u8]) -> Parsed<Self> {
        let mut input = Input(block);
        let position = if block.is_empty() { 0 } else { input.number()? };
        if position > i64::MAX as u64 {
            return Err(Malformed);
        }
        Ok(Self { input, position, commit: CommitId(0), time: Micros(0) })
    }

    /// The position of the next entry.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Parsed<Option<Entry<'a>>> {
        if self.input.is_empty() {
            return Ok(None);
        }
        let tagged = self.input.number()?;
        if tagged & 1 == 1 {
            (self.commit, self.time) = (CommitId(self.input.word()?), Micros(self.input.word()?));
        }
        let (id, payload) = (self.input.take(tagged >> 1)?, self.input.bytes()?);
        let Self { position, commit, time, .. } = *self;
        self.position += 1;
        Ok(Some(Entry { position, commit, time, id, payload }))
    }

    /// Skips to the entry at `position`, which the block must hold.
    pub(crate) fn at(&mut self, position: u64) -> Parsed<Entry<'a>> {
        loop {
            let entry = self.next()?.ok_or(Malformed)?;
            if entry.position == position {
                return Ok(entry);
            }
        }
    }
}

/// Where the index holds the entry that an id names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) position: u64,
    /// One past the last position of its block.
    pub(crate) block_end: u64,
}

impl Address {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.number(self.position);
        out.number(self.block_end - self.position);
    }

    pub(crate) fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut input = Input(bytes);
        let position = input.number()?;
        Ok(Self { position, block_end: position.checked_add(input.number()?).ok_or(Malformed)? })
    }
}
