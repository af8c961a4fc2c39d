//! One key of the memory store.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::page;
use crate::store::{Commit, Expiry, Loaded, Record, StoreError, StoredEntry};
use crate::{Fence, InputId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Log {
    record: Record,
    /// The retained entries, from the floor to the fence.
    entries: VecDeque<StoredEntry>,
    positions: BTreeMap<InputId, u64>,
    pub(super) marker: u64,
}

impl Log {
    pub(crate) fn load(&self, ids: &[InputId]) -> Loaded {
        let positions: BTreeSet<_> = ids.iter().filter_map(|id| self.positions.get(id)).collect();
        let entries = positions.into_iter().filter_map(|position| self.entry(*position));
        Loaded { record: self.record.clone(), entries: entries.cloned().collect() }
    }

    pub(crate) fn read(&self, from: u64, limit: usize) -> Loaded {
        let start = self.entries.partition_point(|entry| entry.position < from);
        let entries = page(self.entries.range(start..), limit, |entry| entry.payload.len());
        Loaded { record: self.record.clone(), entries }
    }

    pub(crate) fn check(&self, commit: &Commit) -> Result<(), StoreError> {
        commit.check(self.record.extent.fence, |id| self.positions.contains_key(id))
    }

    pub(crate) fn apply(&mut self, commit: Commit) {
        self.record = commit.record_after(self.record.extent.floor);
        let floor = self.record.extent.floor.length;
        self.remove_while(|entry| entry.position < floor);
        for entry in commit.entries {
            self.positions.insert(entry.id.clone(), entry.position);
            self.entries.push_back(entry);
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.record.extent.exists()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.marker == self.record.extent.fence.length
    }

    pub(super) fn advance(&mut self, fence: Fence) {
        let last = fence.length.checked_sub(1).and_then(|position| self.entry(position));
        if fence == self.record.extent.fence || last.is_some_and(|entry| entry.fence() == fence) {
            self.marker = self.marker.max(fence.length);
        }
    }

    /// Removes the expired entries before the position `held_from`, and counts them.
    pub(super) fn prune(&mut self, expiry: Expiry, held_from: u64) -> u64 {
        let before = self.record.extent;
        self.remove_while(|entry| {
            entry.position < held_from
                && expiry.covers(entry.position, entry.time, before.fence.length)
        });
        self.record.extent.floor.length - before.floor.length
    }

    fn remove_while(&mut self, goes: impl Fn(&StoredEntry) -> bool) {
        while let Some(entry) = self.entries.pop_front_if(|entry| goes(entry)) {
            self.positions.remove(&entry.id);
            self.record.extent.floor = self.record.extent.floor.max(entry.fence());
        }
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to_fit();
        }
    }

    fn entry(&self, position: u64) -> Option<&StoredEntry> {
        let index = position.checked_sub(self.record.extent.floor.length)?;
        self.entries.get(usize::try_from(index).ok()?)
    }
}
