//! Lists a generation's keys, at next to no cost to writers.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use parking_lot::Mutex;

use super::Generation;
use crate::Key;
use crate::embedded::format::head::{Marker, Summary};

/// How many keys one call sorts, so that it holds the shard's lock briefly.
const SORTED_AT_ONCE: usize = 2048;

/// Unsettled keys are picked out one by one while they are at most this fraction of all.
const SPARSE: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct KeyLists {
    /// Caught up only when somebody lists keys.
    sorted: Mutex<BTreeSet<Key>>,
    /// A bit for each place in the generation, clear if the key's marker is at its fence.
    unsettled: Vec<u64>,
    /// The registry generation under which it is.
    settled_under: u64,
}

impl KeyLists {
    pub(super) fn new(registry_generation: u64) -> Self {
        Self { settled_under: registry_generation, ..Self::default() }
    }

    /// Notes the new summary of the key at `place`.
    #[inline]
    pub(super) fn note(&mut self, place: usize, summary: &Summary) {
        let (word, bit) = (place / 64, 1 << (place % 64));
        if word >= self.unsettled.len() {
            self.unsettled.resize(word + 1, 0);
        }
        let settled =
            Marker { generation: self.settled_under, length: summary.extent.fence.length };
        let word = &mut self.unsettled[word];
        *word = if summary.marker == settled { *word & !bit } else { *word | bit };
    }

    fn unsettled(&self) -> impl Iterator<Item = usize> {
        let words = self.unsettled.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(n, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| n * 64 + bit)
        })
    }
}

impl Generation {
    /// The first `limit` keys past `after`. Keys that are settled under the registry generation
    /// `pending_under` may be left out. `None` after a share of the sorting: call again.
    pub(crate) fn keys_after(
        &self,
        after: Option<&Key>,
        limit: usize,
        pending_under: Option<u64>,
    ) -> Option<Vec<Key>> {
        let key_at = |place| self.logs.get_index(place).expect("a place in this generation").0;
        let unsettled = || self.keys.unsettled.iter().map(|word| word.count_ones() as usize).sum();
        if pending_under == Some(self.keys.settled_under) && self.logs.len() / SPARSE >= unsettled()
        {
            let past = self.keys.unsettled().map(key_at).filter(|key| Some(*key) > after);
            let mut keys: Vec<_> = past.collect();
            if keys.len() > limit {
                keys.select_nth_unstable(limit);
                keys.truncate(limit);
            }
            keys.sort_unstable();
            return Some(keys.into_iter().cloned().collect());
        }
        let mut sorted = self.keys.sorted.lock();
        let unsorted = sorted.len()..self.logs.len();
        sorted.extend(unsorted.take(SORTED_AT_ONCE).map(key_at).cloned());
        let past = sorted.range::<Key, _>((after.map_or(Unbounded, Excluded), Unbounded));
        (sorted.len() == self.logs.len()).then(|| past.take(limit).cloned().collect())
    }
}
