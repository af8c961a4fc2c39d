//! What a shard holds in memory. No clock, lock or I/O is involved, and all of it is durable
//! apart from markers: a record is applied only once the log has synced it.

mod filter;
mod generation;
mod key_lists;
mod warm;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::{iter, mem};

use foldhash::fast::RandomState;
use quick_cache::Weighter;
use quick_cache::unsync::{Cache, DefaultLifecycle};

pub(super) use self::filter::Filter;
pub(super) use self::generation::{Generation, LogChanges, ShelfChanges};
pub(super) use self::warm::WARMED_AT_ONCE;
use super::format::block::Entry;
use super::format::checkpoint::Checkpoint;
use super::format::hash::{Fingerprint, Place, Secret};
use super::format::head::{Head, Marker, Shelf, ShelfName, Summary};
use super::format::item::{Freed, Item, List};
use super::format::keys::Tree;
use super::format::wire::{Input, Malformed, Parsed};
use super::settings::Budget;
use crate::Key;
use crate::store::{Registry, Table};

/// More than a tree ever holds, and little enough to add up.
const ANY_TREE_BYTES: u64 = 1 << 48;

/// Three layers over the index, newest first: the active generation, the frozen one that the
/// materialiser is working on, and caches of what the index holds.
pub(super) struct Memory {
    pub(super) active: Generation,
    pub(super) frozen: Option<Arc<Generation>>,
    heads: Cache<Key, Head, Weights, RandomState>,
    shelves: Cache<ShelfName, Shelf, Weights, RandomState>,
    /// For some shelves, indexes below the last row where no layer has a row. A row view keeps its
    /// fence in a last row, and adds all the others beneath it.
    gaps: Cache<ShelfName, Range<u64>, Weights, RandomState>,
    pub(super) filter: Filter,
    /// What a record that is being applied has yet to add to the filter.
    unfiltered: Vec<Fingerprint>,
    pub(super) epochs: BTreeMap<Table, u64>,
    pub(super) registry: Registry,
    /// The offset of the next record to apply.
    pub(super) offset: u64,
    secret: Secret,
}

impl Memory {
    pub(super) fn new(checkpoint: &Checkpoint, budget: &Budget) -> Self {
        fn cache<K: Eq + std::hash::Hash, V>(bytes: usize) -> Cache<K, V, Weights, RandomState>
        where
            Weights: Weighter<K, V>,
        {
            Cache::with(bytes as u64, Weights, RandomState::default(), DefaultLifecycle::default())
        }
        Self {
            active: Generation::new(checkpoint.registry.generation),
            frozen: None,
            heads: cache(budget.summary_cache),
            shelves: cache(budget.summary_cache),
            gaps: cache(budget.summary_cache / 2),
            filter: Filter::new(budget.filter),
            unfiltered: Vec::new(),
            epochs: checkpoint.epochs.clone(),
            registry: checkpoint.registry.clone(),
            offset: checkpoint.offset,
            secret: checkpoint.secret,
        }
    }

    /// Applies the log's next record.
    pub(super) fn apply(&mut self, record: &[u8]) -> Parsed<()> {
        let (mut input, mut items) = (Input(record), Vec::with_capacity(WARMED_AT_ONCE));
        while !input.is_empty() {
            while !input.is_empty() && items.len() < WARMED_AT_ONCE {
                items.push(Item::read(&mut input)?);
            }
            self.warm_items(&items);
            let applied = items.drain(..).try_for_each(|item| self.apply_item(item));
            // Together, so that their cache misses overlap.
            self.unfiltered.drain(..).for_each(|fingerprint| self.filter.insert(fingerprint));
            applied?;
        }
        self.active.logged_bytes += record.len();
        self.offset += 1;
        Ok(())
    }

    #[inline]
    fn apply_item(&mut self, item: Item<'_>) -> Parsed<()> {
        match item {
            Item::Log { key, summary, state, freed, entries } => {
                self.apply_log(key, summary, state, freed, entries)?;
            }
            Item::Rows { name, shelf, freed, rows } => self.apply_rows(name, shelf, freed, rows),
            Item::Clear { table, epoch } => {
                self.epochs.insert(table.clone(), epoch);
                self.active.cleared.insert(table, epoch);
                // Nothing counts a whole table's size, so any tree may be all garbage.
                Tree::histories().for_each(|tree| self.active.garbage[tree.0] = ANY_TREE_BYTES);
            }
            Item::Registry(registry) => self.registry = registry,
        }
        Ok(())
    }

    #[inline]
    fn apply_log(
        &mut self,
        key: &str,
        mut summary: Summary,
        state: &[u8],
        freed: Freed,
        entries: List<'_>,
    ) -> Parsed<()> {
        let (place, is_new) = self.touch(key);
        self.unfiltered.extend(is_new.then(|| self.secret.of_key(key)));
        let log = &mut self.active.logs[place];
        // The marker may have advanced while this item was on its way through the log.
        summary.marker = summary.marker.max(log.head.summary.marker);
        log.floor_rose |= freed.entries > 0;
        let (extent, time) = (summary.extent, summary.time);
        let first = extent.fence.length.checked_sub(entries.count).ok_or(Malformed)?;
        if first != log.head.summary.extent.fence.length {
            log.end_open_block();
        }
        self.active.set_head(place, summary, state);
        for (position, (id, payload)) in (first..).zip(entries.entries()) {
            self.unfiltered.push(self.secret.fingerprint(key, id));
            let entry = Entry { position, commit: extent.fence.commit, time, id, payload };
            self.active.push(place, entry, position == first, self.secret);
        }
        self.filter.note_removed(freed.entries);
        self.note_garbage(key, freed);
        Ok(())
    }

    fn apply_rows(&mut self, name: ShelfName, shelf: Shelf, freed: Freed, rows: List<'_>) {
        self.note_garbage(&name.key, freed);
        for row in rows.rows().filter(|row| row.index + 1 < shelf.end) {
            if let Some(mut gap) = self.gaps.get_mut(&name).filter(|gap| gap.contains(&row.index)) {
                gap.start = row.index + 1;
            }
        }
        if self.active.put(name, shelf, rows) {
            let (name, _) = self.active.shelves.last().expect("added just now");
            let fingerprint = self.secret.of_shelf(name);
            // It most likely takes the place of one that went when its table was cleared.
            if name.epoch > 0 && !self.filter.may_contain(fingerprint) {
                self.filter.note_removed(1);
            }
            self.unfiltered.push(fingerprint);
        }
    }

    #[inline]
    fn note_garbage(&mut self, key: &str, freed: Freed) {
        if freed.bytes > 0 {
            let garbage = &mut self.active.garbage[Place::of(key).tree().0];
            *garbage = garbage.saturating_add(freed.bytes);
        }
    }

    /// The place of `key` in the active generation, and whether it has just joined, with its marker.
    #[inline]
    fn touch(&mut self, key: &str) -> (usize, bool) {
        let (place, is_new) = self.active.place_of(key);
        if is_new {
            let frozen = self.frozen.as_ref().and_then(|frozen| frozen.logs.get(key));
            let marker = frozen.map(|log| log.head.summary.marker).unwrap_or_default();
            self.active.logs[place].head.summary.marker = marker;
        }
        (place, is_new)
    }

    /// Raises the marker of a key in the active generation, or says that the key is not there.
    #[inline]
    pub(super) fn raise_marker(&mut self, key: &str, marker: Marker) -> bool {
        let place = self.active.logs.get_index_of(key);
        place.map(|place| self.active.raise_marker(place, marker)).is_some()
    }

    /// Brings a key's current head into the active generation.
    pub(super) fn adopt(&mut self, key: &str, head: &Head) {
        let (place, _) = self.touch(key);
        self.active.set_head(place, head.summary, &head.state);
    }

    /// Freezes the active generation. The previous one must have been retired.
    pub(super) fn freeze(&mut self, registry_generation: u64) -> Arc<Generation> {
        assert!(self.frozen.is_none(), "two generations frozen at once");
        let next = self.active.successor(registry_generation);
        self.frozen.insert(Arc::new(mem::replace(&mut self.active, next))).clone()
    }

    #[inline]
    pub(super) fn epoch(&self, table: &Table) -> u64 {
        self.epochs.get(table).copied().unwrap_or(0)
    }

    /// Newest first.
    #[inline]
    pub(super) fn generations(&self) -> impl DoubleEndedIterator<Item = &Generation> {
        iter::once(&self.active).chain(self.frozen.as_deref())
    }

    /// What the generations hold of `key`, oldest first.
    pub(super) fn logs_of(&self, key: &str) -> impl Iterator<Item = &LogChanges> {
        self.generations().rev().filter_map(move |generation| generation.logs.get(key))
    }

    /// The key's head, unless only the index can tell.
    #[inline]
    pub(super) fn head(&self, key: &str) -> Option<&Head> {
        self.changed_head(key).or_else(|| self.heads.get(key))
    }

    /// The key's head, if it may be newer than the index's.
    #[inline]
    pub(super) fn changed_head(&self, key: &str) -> Option<&Head> {
        self.generations().find_map(|generation| generation.logs.get(key)).map(|log| &log.head)
    }

    /// The shelf's summary, unless only the index can tell.
    #[inline]
    pub(super) fn shelf(&self, name: &ShelfName) -> Option<Shelf> {
        self.changed_shelf(name).or_else(|| self.shelves.get(name)).copied()
    }

    #[inline]
    fn changed_shelf(&self, name: &ShelfName) -> Option<&Shelf> {
        let changed = self.generations().find_map(|generation| generation.shelves.get(name));
        changed.map(|changes| &changes.shelf)
    }

    /// Whether `index` is known to lie in a gap between the shelf's rows.
    #[inline]
    pub(super) fn is_vacant(&self, name: &ShelfName, index: u64) -> bool {
        self.gaps.get(name).is_some_and(|gap| gap.contains(&index))
    }

    /// Notes that the shelf has no row at these indexes, which are all below its last.
    pub(super) fn note_gap(&mut self, name: &ShelfName, gap: Range<u64>) {
        self.gaps.insert(name.clone(), gap);
    }

    /// The latest entry of `key` with this id that is still in memory, retained or not.
    pub(super) fn find(&self, key: &str, id: &[u8], of: Fingerprint) -> Parsed<Option<Entry<'_>>> {
        let mut found = self.generations().map(|generation| generation.find(key, id, of));
        found.find_map(Result::transpose).transpose()
    }

    pub(super) fn cache_head(&mut self, key: Key, head: Head) {
        self.heads.insert(key, head);
    }

    pub(super) fn cache_shelf(&mut self, name: &ShelfName, shelf: Shelf) {
        self.shelves.insert(name.clone(), shelf);
    }

    /// About how much memory all this holds.
    pub(super) fn bytes(&self) -> u64 {
        let generations: usize = self.generations().map(|generation| generation.held_bytes).sum();
        let caches = self.heads.weight() + self.shelves.weight() + self.gaps.weight();
        (generations + self.filter.bytes()) as u64 + caches
    }
}

#[derive(Clone)]
struct Weights;

/// The cache's own slot and links.
const CACHE_SLOT_BYTES: usize = 48;

impl Weighter<Key, Head> for Weights {
    fn weight(&self, key: &Key, head: &Head) -> u64 {
        (size_of::<(Key, Head)>() + CACHE_SLOT_BYTES + key.len() + head.state.len()) as u64
    }
}

impl<V> Weighter<ShelfName, V> for Weights {
    fn weight(&self, name: &ShelfName, _: &V) -> u64 {
        let names = name.table.len() + name.key.len();
        (size_of::<(ShelfName, V)>() + CACHE_SLOT_BYTES + names) as u64
    }
}
