//! Brings what a batch will touch into the processor's cache.
//!
//! One lookup among many keys waits for three misses in a row. Here no load waits for another
//! key's, so the processor has many under way at once.
//!
//! What it touches depends on the maps' random seeds. So it only peeks at the caches: a use that they
//! counted would change what they evict, and a simulation would not replay.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use smallvec::SmallVec;

use super::Memory;
use crate::embedded::format::head::{Head, ShelfName};
use crate::embedded::format::item::Item;

/// How many writes to warm at a time, so that they are still in the cache when their turn comes.
pub(crate) const WARMED_AT_ONCE: usize = 64;

impl Memory {
    /// For reading these keys' heads.
    pub(crate) fn warm_heads<'a>(&self, keys: impl Iterator<Item = &'a str>) {
        let older =
            |key| self.changed_head(key).or_else(|| self.heads.peek(key)).map_or(0, Head::warm);
        warm(&self.active.logs, keys, |key, log| warm_text(key) ^ log.head.warm(), older);
    }

    /// For reading or changing these shelves.
    pub(crate) fn warm_shelves<'a>(&self, names: impl Iterator<Item = &'a ShelfName>) {
        let older = |name| {
            self.changed_shelf(name)
                .or_else(|| self.shelves.peek(name))
                .map_or(0, |shelf| shelf.end)
        };
        warm(&self.active.shelves, names, |name, rows| warm_text(&name.key) ^ rows.warm(), older);
    }

    /// For applying these items.
    pub(super) fn warm_items(&self, items: &[Item<'_>]) {
        let keys = items.iter().filter_map(|item| match item {
            Item::Log { key, .. } => Some(*key),
            _ => None,
        });
        warm(&self.active.logs, keys, |key, log| warm_text(key) ^ log.warm(), |_| 0);
        self.warm_shelves(items.iter().filter_map(|item| match item {
            Item::Rows { name, .. } => Some(name),
            _ => None,
        }));
    }
}

/// A long key's text is an allocation of its own.
#[inline]
fn warm_text(key: &str) -> u64 {
    key.bytes().next().map_or(0, u64::from)
}

/// Finds all the places first, by hash alone, and only then reads what is there.
#[inline]
fn warm<'a, K, V, Q: Hash + ?Sized + 'a>(
    map: &IndexMap<K, V, RandomState>,
    keys: impl Iterator<Item = &'a Q>,
    found: impl Fn(&K, &V) -> u64,
    absent: impl Fn(&'a Q) -> u64,
) {
    let place_of = |key| map.raw_entry_v1().index_from_hash(map.hasher().hash_one(key), |_| true);
    let places: SmallVec<_, WARMED_AT_ONCE> = keys.map(|key| (key, place_of(key))).collect();
    let read = |&(key, place): &(_, Option<usize>)| match place.and_then(|at| map.get_index(at)) {
        Some((key, value)) => found(key, value),
        None => absent(key),
    };
    black_box(places.iter().map(read).fold(0, |sum, word| sum ^ word));
}
