//! A generation: what a stretch of the log changed, held until the index has it.

use std::collections::BTreeMap;
use std::mem;

use super::key_lists::KeyLists;
use crate::Key;
use crate::embedded::format::block::{self, Entries, Entry};
use crate::embedded::format::hash::{Fingerprint, Secret};
use crate::embedded::format::head::{Cell, Head, Marker, Shelf, ShelfName, Summary, Value};
use crate::embedded::format::item::{List, RowItem};
use crate::embedded::format::keys::PerTree;
use crate::embedded::format::wire::Parsed;
use crate::store::Table;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// What one slot of a hash table or B-tree, or one allocation, costs beside its contents.
const OVERHEAD_BYTES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Generation {
    pub(crate) logs: IndexMap<Key, LogChanges, RandomState>,
    pub(crate) shelves: IndexMap<ShelfName, ShelfChanges, RandomState>,
    /// The new epoch of each table that was cleared.
    pub(crate) cleared: BTreeMap<Table, u64>,
    /// About how many bytes of each tree became garbage.
    pub(crate) garbage: PerTree<u64>,
    /// The bytes of the log that this generation covers.
    pub(crate) logged_bytes: usize,
    /// About how much memory it holds.
    pub(crate) held_bytes: usize,
    /// The encoded size of its entries.
    entry_bytes: usize,
    /// The positions of the ids in full blocks. A key's open block is searched instead, so that
    /// writes spread over many keys never touch this table.
    ids: HashMap<Fingerprint, u64>,
    /// What a key's first block is given, since growing it costs several cache misses.
    block_bytes: usize,
    pub(super) keys: KeyLists,
}

/// A key's newest head and the entries that it gained.
#[derive(Debug, Default)]
pub(crate) struct LogChanges {
    pub(crate) head: Head,
    pub(crate) floor_rose: bool,
    /// Each with one past its last position.
    full: Vec<(u64, Box<[u8]>)>,
    open: Vec<u8>,
}

/// A shelf's newest summary and the rows that were put.
#[derive(Debug, Default)]
pub(crate) struct ShelfChanges {
    pub(crate) shelf: Shelf,
    /// The row with the highest index. Apart, since it is often the only one.
    last: Option<(u64, Cell)>,
    earlier: BTreeMap<u64, Cell>,
}

impl Generation {
    pub(super) fn new(registry_generation: u64) -> Self {
        Self { keys: KeyLists::new(registry_generation), ..Self::default() }
    }

    /// An empty generation with tables that fit as much as `self` holds, since growing them
    /// would pause every writer.
    pub(super) fn successor(&self, registry_generation: u64) -> Self {
        let mut next = Self::new(registry_generation);
        next.logs.reserve(self.logs.len() + self.logs.len() / 16);
        next.shelves.reserve(self.shelves.len() + self.shelves.len() / 16);
        next.ids.reserve(self.ids.len());
        next.block_bytes =
            (self.entry_bytes / self.logs.len().max(1) * 5 / 4).min(block::FULL_BYTES / 4);
        next
    }

    /// What counts against the budget: memory, or the work of a replay if that is more.
    pub(crate) fn size(&self) -> usize {
        self.held_bytes.max(self.logged_bytes)
    }

    /// The place of `key` in `logs`, and whether it is new there.
    #[inline]
    pub(super) fn place_of(&mut self, key: &str) -> (usize, bool) {
        if let Some(place) = self.logs.get_index_of(key) {
            return (place, false);
        }
        self.held_bytes += size_of::<(Key, LogChanges)>() + key.len() + 2 * OVERHEAD_BYTES;
        (self.logs.insert_full(key.into(), LogChanges::default()).0, true)
    }

    #[inline]
    pub(super) fn set_head(&mut self, place: usize, summary: Summary, state: &[u8]) {
        let head = &mut self.logs[place].head;
        self.held_bytes = self.held_bytes + state.len() - head.state.len();
        *head = Head { summary, state: Value::from(state) };
        self.keys.note(place, &summary);
    }

    /// Adds the next entry of the key at `place`.
    #[inline]
    pub(super) fn push(&mut self, place: usize, entry: Entry<'_>, begins: bool, secret: Secret) {
        let (key, log) = self.logs.get_index_mut(place).expect("a place in this generation");
        let (length, capacity) = (log.open.len(), log.open.capacity());
        let needed = entry.id.len() + entry.payload.len() + block::MAX_FRAMING_BYTES;
        log.open.reserve(if capacity == 0 { needed.max(self.block_bytes) } else { needed });
        entry.push(&mut log.open, begins);
        self.entry_bytes += log.open.len() - length;
        self.held_bytes += log.open.capacity() - capacity;
        if log.open.len() < block::FULL_BYTES {
            return;
        }
        let mut entries = Entries::of(&log.open).expect("written just now");
        while let Some(entry) = entries.next().expect("written just now") {
            self.ids.insert(secret.fingerprint(key, entry.id), entry.position);
            self.held_bytes += size_of::<(Fingerprint, u64)>() * 2;
        }
        let block = if log.open.len() > 2 * block::FULL_BYTES {
            self.held_bytes -= log.open.capacity();
            mem::take(&mut log.open).into_boxed_slice()
        } else {
            log.open.as_slice().into()
        };
        self.held_bytes += block.len() + 2 * OVERHEAD_BYTES;
        log.full.push((entry.position + 1, block));
        log.open.clear();
    }

    /// The latest entry of `key` with this id, retained or not.
    pub(super) fn find(&self, key: &str, id: &[u8], of: Fingerprint) -> Parsed<Option<Entry<'_>>> {
        let Some(log) = self.logs.get(key) else { return Ok(None) };
        let (mut open, mut found) = (Entries::of(&log.open)?, None);
        while let Some(entry) = open.next()? {
            found = if entry.id == id { Some(entry) } else { found };
        }
        let Some(&position) = self.ids.get(&of).filter(|_| found.is_none()) else {
            return Ok(found);
        };
        let (_, block) = log.blocks_from(position).next().unwrap_or_default();
        Entries::of(block)?.at(position).map(Some)
    }

    /// Sets a shelf's summary and adds its rows. Says whether the shelf is new here.
    pub(super) fn put(&mut self, name: ShelfName, shelf: Shelf, rows: List<'_>) -> bool {
        let (known, names) = (self.shelves.len(), name.table.len() + name.key.len());
        let changes = self.shelves.entry(name).or_default();
        changes.shelf = shelf;
        for RowItem { index, fence, value } in rows.rows() {
            let cell = Cell { fence, value: Value::from(value) };
            self.held_bytes += cell.value.len();
            match changes.insert(index, cell) {
                Some(replaced) => self.held_bytes -= replaced.value.len(),
                // A B-tree's first node has room for eleven, and the later ones are half full.
                None if changes.earlier.len() == 1 => self.held_bytes += 12 * size_of::<Cell>(),
                None if changes.earlier.len() > 11 => self.held_bytes += 2 * size_of::<Cell>(),
                None => {}
            }
        }
        let is_new = self.shelves.len() > known;
        if is_new {
            self.held_bytes += size_of::<(ShelfName, ShelfChanges)>() + names + OVERHEAD_BYTES;
        }
        is_new
    }

    /// Raises the marker of the key at `place`.
    #[inline]
    pub(super) fn raise_marker(&mut self, place: usize, marker: Marker) {
        let summary = &mut self.logs[place].head.summary;
        summary.marker = summary.marker.max(marker);
        self.keys.note(place, summary);
    }
}

impl LogChanges {
    /// Reads a little of each cache line that the next entry will touch.
    #[inline]
    pub(crate) fn warm(&self) -> u64 {
        let tail = self.open.first().zip(self.open.last()).map_or(0, |(first, last)| first ^ last);
        self.head.warm() ^ u64::from(tail)
    }

    /// The blocks that hold `position` or a later one, each with one past its last position.
    pub(crate) fn blocks_from(&self, position: u64) -> impl Iterator<Item = (u64, &[u8])> {
        let full = &self.full[self.full.partition_point(|(end, _)| *end <= position)..];
        let open = (self.head.summary.extent.fence.length, self.open.as_slice());
        let open = Some(open).filter(|(end, block)| *end > position && !block.is_empty());
        full.iter().map(|(end, block)| (*end, &**block)).chain(open)
    }

    /// Ends the open block before a deletion, since positions are consecutive within a block. Its
    /// ids are forgotten, but a reader that came earlier may still want its entries.
    pub(super) fn end_open_block(&mut self) {
        if !self.open.is_empty() {
            self.full
                .push((self.head.summary.extent.fence.length, mem::take(&mut self.open).into()));
        }
    }
}

impl ShelfChanges {
    /// Reads a little of each cache line that the next put will touch.
    #[inline]
    pub(crate) fn warm(&self) -> u64 {
        let last = self.last.as_ref().map_or(0, |(index, cell)| index ^ cell.value.len() as u64);
        self.shelf.floor ^ self.shelf.bytes ^ last
    }

    pub(crate) fn rows_from(&self, index: u64) -> impl Iterator<Item = (u64, &Cell)> {
        let last = self.last.iter().filter(move |(last, _)| *last >= index);
        let earlier = self.earlier.range(index..).map(|(index, cell)| (*index, cell));
        earlier.chain(last.map(|(index, cell)| (*index, cell)))
    }

    fn insert(&mut self, index: u64, cell: Cell) -> Option<Cell> {
        match &mut self.last {
            Some((last, old)) if *last == index => Some(mem::replace(old, cell)),
            Some((last, _)) if *last > index => self.earlier.insert(index, cell),
            last => {
                self.earlier.extend(last.replace((index, cell)));
                None
            }
        }
    }
}
