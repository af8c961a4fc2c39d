//! A generation: what a stretch of the log changed, held until the index has it.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::Key;
use crate::embedded::format::block::{self, Entries, Entry};
use crate::embedded::format::hash::{Fingerprint, Secret};
use crate::embedded::format::head::{Cell, Head, Shelf, ShelfName, Summary, Value};
use crate::embedded::format::keys::PerTree;
use crate::embedded::format::wire::Parsed;
use crate::store::Table;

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
    /// The positions of the ids in full blocks. A key's open block is searched instead, so that
    /// writes spread over many keys never touch this table.
    ids: HashMap<Fingerprint, u64>,
    /// The places in `logs` by key, caught up only when somebody lists keys.
    order: Mutex<BTreeMap<Key, usize>>,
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
    /// An empty generation with tables that fit as much as `self` holds, since growing them
    /// would pause every writer.
    pub(super) fn successor(&self) -> Self {
        let mut next = Self::default();
        next.logs.reserve(self.logs.len() + self.logs.len() / 16);
        next.shelves.reserve(self.shelves.len() + self.shelves.len() / 16);
        next.ids.reserve(self.ids.len());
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
        *head = Head { summary, state: Value::from_slice(state) };
    }

    /// Adds the next entry of the key at `place`.
    #[inline]
    pub(super) fn push(&mut self, place: usize, entry: Entry<'_>, begins: bool, secret: Secret) {
        let (key, log) = self.logs.get_index_mut(place).expect("a place in this generation");
        let capacity = log.open.capacity();
        log.open.reserve(entry.id.len() + entry.payload.len() + block::MAX_FRAMING_BYTES);
        entry.push(&mut log.open, begins);
        self.held_bytes += log.open.capacity() - capacity;
        if log.open.len() < block::FULL_BYTES {
            return;
        }
        let mut entries = Entries::of(&log.open).expect("written just now");
        while let Some(entry) = entries.next().expect("written just now") {
            self.ids.insert(secret.fingerprint(key, entry.id), entry.position);
            self.held_bytes += size_of::<(Fingerprint, u64)>() * 2;
        }
        self.held_bytes += log.open.len() + 2 * OVERHEAD_BYTES;
        log.full.push((entry.position + 1, log.open.as_slice().into()));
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
    pub(super) fn put(
        &mut self,
        name: ShelfName,
        shelf: Shelf,
        rows: impl Iterator<Item = Parsed<(u64, Cell)>>,
    ) -> Parsed<bool> {
        let (known, names) = (self.shelves.len(), name.table.len() + name.key.len());
        let changes = self.shelves.entry(name).or_default();
        changes.shelf = shelf;
        for row in rows {
            let (index, cell) = row?;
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
        Ok(is_new)
    }

    /// Sorts up to `limit` more keys for [`keys_after`](Self::keys_after), and says whether all are.
    pub(super) fn sort_some(&self, limit: usize) -> bool {
        let mut order = self.order.lock();
        for place in (order.len()..self.logs.len()).take(limit) {
            order.insert(self.logs.get_index(place).expect("within the length").0.clone(), place);
        }
        order.len() == self.logs.len()
    }

    /// The first `limit` sorted keys past `after`.
    pub(super) fn keys_after(&self, after: Option<&Key>, limit: usize) -> Vec<(Key, Summary)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let order = self.order.lock();
        let keys = order.range::<Key, _>((after.map_or(Unbounded, Excluded), Unbounded));
        keys.take(limit).map(|(key, place)| (key.clone(), self.logs[*place].head.summary)).collect()
    }
}

impl LogChanges {
    /// The blocks that hold `position` or a later one, each with one past its last position.
    pub(crate) fn blocks_from(&self, position: u64) -> impl Iterator<Item = (u64, &[u8])> {
        let full = &self.full[self.full.partition_point(|(end, _)| *end <= position)..];
        let open = (self.head.summary.extent.fence.length, self.open.as_slice());
        let open = Some(open).filter(|(end, block)| *end > position && !block.is_empty());
        full.iter().map(|(end, block)| (*end, &**block)).chain(open)
    }

    /// Empties the open block, whose entries must all be below the floor. Positions are
    /// consecutive within a block, so none may span the position that a deletion takes.
    pub(super) fn discard_open_block(&mut self) {
        self.open.clear();
    }
}

impl ShelfChanges {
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
