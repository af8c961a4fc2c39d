//! Finding a key's entries, by id or by position, in memory and in the index.

use std::ops::Range;

use super::access::Access;
use super::attempts::Attempt;
use crate::embedded::error::Error;
use crate::embedded::format::block::{Address, Entries, Entry};
use crate::embedded::format::hash::{Fingerprint, Place};
use crate::embedded::format::keys::{BLOCKS, IDS, ItemKey};
use crate::embedded::format::wire::Parsed;
use crate::embedded::index::Index;
use crate::store::StoredEntry;

impl Access<'_> {
    /// Shows `found` the entries from `floor` on that memory has for these ids, and returns the
    /// ids that the index might have.
    #[inline]
    pub(super) fn find_in_memory<'i>(
        &self,
        key: &str,
        floor: u64,
        ids: impl Iterator<Item = (Fingerprint, &'i [u8])>,
        mut found: impl FnMut(Entry<'_>),
    ) -> Parsed<Vec<Fingerprint>> {
        let (memory, mut elsewhere) = (&self.state.memory, Vec::new());
        for (fingerprint, id) in ids.filter(|(of, _)| memory.filter.may_contain(*of)) {
            match memory.find(key, id, fingerprint)? {
                Some(entry) if entry.position >= floor => found(entry),
                Some(_) => {}
                None => elsewhere.push(fingerprint),
            }
        }
        Ok(elsewhere)
    }

    /// Shows `visit` the entries at `positions`, which the key's head has just shown to be
    /// retained, until it returns false.
    pub(super) fn walk(
        &mut self,
        key: &str,
        positions: Range<u64>,
        visit: impl FnMut(Entry<'_>) -> bool,
    ) -> Attempt<()> {
        let mut walk = Walk { left: positions, visit };
        walk.through_memory(self, key)?;
        if walk.left.is_empty() {
            return Ok(());
        }
        let logs = self.state.memory.logs_of(key);
        let oldest = logs.flat_map(|log| log.blocks_from(walk.left.start)).next();
        let oldest = oldest.map(|(_, block)| Entries::of(block)).transpose()?;
        let in_memory = oldest.map_or(u64::MAX, |entries| entries.position());
        self.with_index(|index| {
            let mut from = ItemKey::new(BLOCKS, key);
            let mut to = from.clone();
            let (from, to) = (from.number(walk.left.start + 1), to.number(u64::MAX));
            index.scan(Place::of(key).tree(), from, to, &mut |_, block| {
                Ok(walk.through(block)? && walk.left.start < in_memory)
            })
        })?;
        walk.through_memory(self, key)?;
        let lacks = |position| Error::damaged(format!("{key:?} lacks entry {position}"));
        walk.left.next().map_or(Ok(()), |position| Err(lacks(position).permanent().into()))
    }
}

/// A reader's way through blocks. After a crash the index can hold the same entries in two
/// blocks, so it takes from each only what comes next.
struct Walk<F> {
    left: Range<u64>,
    visit: F,
}

impl<F: FnMut(Entry<'_>) -> bool> Walk<F> {
    /// Says whether anything is left.
    fn through(&mut self, block: &[u8]) -> Parsed<bool> {
        let mut entries = Entries::of(block)?;
        while !self.left.is_empty()
            && entries.position() <= self.left.start
            && let Some(entry) = entries.next()?
        {
            if entry.position == self.left.start {
                self.left.start =
                    if (self.visit)(entry) { entry.position + 1 } else { self.left.end };
            }
        }
        Ok(!self.left.is_empty())
    }

    /// Goes all the way if memory has the first position, and otherwise nowhere.
    fn through_memory(&mut self, at: &Access<'_>, key: &str) -> Parsed<()> {
        let start = self.left.start;
        for (_, block) in at.state.memory.logs_of(key).flat_map(|log| log.blocks_from(start)) {
            if !self.through(block)? || self.left.start == start {
                break;
            }
        }
        Ok(())
    }
}

/// The addresses, from `floor` on, that the index has for these ids.
pub(super) fn locate(
    index: &dyn Index,
    key: &str,
    floor: u64,
    ids: &[Fingerprint],
) -> Result<Vec<Address>, Error> {
    let (tree, mut item) = (Place::of(key).tree(), ItemKey::new(IDS, key));
    let (prefix, mut addresses) = (item.len(), Vec::new());
    for id in ids {
        let stored = index.get(tree, item.truncate(prefix).fingerprint(*id))?;
        let address = stored.as_deref().map(Address::parse).transpose()?;
        addresses.extend(address.filter(|address| address.position >= floor));
    }
    Ok(addresses)
}

/// The entries, from `floor` on, that the index has for these ids.
pub(super) fn fetch(
    index: &dyn Index,
    key: &str,
    floor: u64,
    ids: &[Fingerprint],
) -> Result<Vec<StoredEntry>, Error> {
    let mut addresses = locate(index, key, floor, ids)?;
    addresses.sort_unstable();
    let (tree, mut item) = (Place::of(key).tree(), ItemKey::new(BLOCKS, key));
    let (prefix, mut entries) = (item.len(), Vec::with_capacity(addresses.len()));
    for neighbours in addresses.chunk_by(|a, b| a.block_end == b.block_end) {
        let block = index.get(tree, item.truncate(prefix).number(neighbours[0].block_end))?;
        let block = block.ok_or_else(|| Error::damaged(format!("{key:?} lacks an id's entry")))?;
        let mut block = Entries::of(&block)?;
        for address in neighbours {
            entries.push(block.at(address.position)?.to_stored());
        }
    }
    Ok(entries)
}
