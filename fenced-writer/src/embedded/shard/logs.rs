//! Loading, committing to and reading a key's log.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::access::{Access, Attempt, Halt};
use super::queue::{self, Write};
use super::space::Need;
use super::{Shard, Ticket, Turn};
use crate::embedded::error::Error;
use crate::embedded::format::block::{self, Address, Entries, Entry};
use crate::embedded::format::hash::{Fingerprint, Place};
use crate::embedded::format::head::{Head, Summary, Value};
use crate::embedded::format::item::{self, Freed};
use crate::embedded::format::keys::{BLOCKS, IDS, ItemKey};
use crate::embedded::format::wire::Parsed;
use crate::embedded::index::Index;
use crate::limits::PAGE_BYTES;
use crate::store::{Commit, Loaded, StoreError, StoredEntry};
use crate::{InputId, Key};

/// The most entries or rows in a page, which bounds how long a reader holds the lock.
pub(super) const PAGE_ITEMS: usize = 16_384;

pub(super) type Fingerprints = SmallVec<[Fingerprint; 2]>;

impl Shard {
    pub(crate) async fn load(
        self: &Arc<Self>,
        key: &Key,
        ids: &[InputId],
    ) -> Result<Loaded, StoreError> {
        let key = key.clone();
        let mut ids: SmallVec<[_; 1]> = ids
            .iter()
            .map(|id| (self.secret.fingerprint(&key, id.as_bytes()), id.clone()))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        self.run(move |at| {
            let record = at.head(&key, Head::record)?;
            let (floor, mut entries) = (record.extent.floor.length, Vec::new());
            let ids = ids.iter().map(|(fingerprint, id)| (*fingerprint, id));
            let elsewhere = at.find_in_memory(&key, floor, ids, |e| entries.push(e.to_stored()))?;
            if !elsewhere.is_empty() && record.extent.exists() {
                entries.extend(at.with_index(|index| fetch(index, &key, floor, &elsewhere))?);
            }
            Ok(Loaded { record, entries })
        })
        .await
    }

    #[inline]
    pub(crate) async fn commit(
        self: &Arc<Self>,
        commit: Commit,
        turn: Option<Arc<Turn>>,
    ) -> Result<(), StoreError> {
        check_shape(&commit)?;
        let ids = commit.entries.iter().map(|entry| entry.id.as_bytes());
        let ids = ids.map(|id| self.secret.fingerprint(&commit.key, id)).collect();
        let is_small = weight(&commit) + commit.record.state.len() <= queue::MAX_WRITE_BYTES;
        if !is_small || turn.is_some() {
            return Box::pin(self.commit_alone(commit, ids, turn)).await;
        }
        let alone = match self.enqueue(Write::Commit(commit, ids)).await {
            Ok(outcome) => return outcome,
            Err(Write::Commit(commit, ids)) => Box::pin(self.commit_alone(commit, ids, None)),
            Err(Write::Put(..)) => unreachable!("the queue returns what it was given"),
        };
        alone.await
    }

    async fn commit_alone(
        self: &Arc<Self>,
        commit: Commit,
        ids: Fingerprints,
        turn: Option<Arc<Turn>>,
    ) -> Result<(), StoreError> {
        let held = turn.clone();
        let staged = self.run(move |at| at.commit(&commit, &ids, held.as_deref()).cloned()).await;
        if let Some(turn) = turn {
            turn.end();
        }
        staged?.outcome().await
    }

    pub(crate) async fn read(
        self: &Arc<Self>,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Loaded, StoreError> {
        let key = key.clone();
        self.run(move |at| {
            let record = at.head(&key, Head::record)?;
            let start = from.max(record.extent.floor.length);
            let end = start.saturating_add(limit.min(PAGE_ITEMS) as u64);
            let (mut entries, mut bytes) = (Vec::new(), 0);
            at.walk(&key, start..end.min(record.extent.fence.length), |entry| {
                entries.push(entry.to_stored());
                bytes += entry.payload.len();
                bytes < PAGE_BYTES
            })?;
            Ok(Loaded { record, entries })
        })
        .await
    }
}

impl Access<'_> {
    #[inline]
    pub(super) fn commit(
        &mut self,
        commit: &Commit,
        fingerprints: &[Fingerprint],
        turn: Option<&Turn>,
    ) -> Attempt<&Ticket> {
        let key = &commit.key;
        let mut stored = self.summary(key)?;
        let mut id_exists = false;
        if stored.extent.fence == commit.expected {
            let floor = stored.extent.floor.length;
            let ids = fingerprints.iter().copied().zip(commit.entries.iter().map(|e| &e.id));
            let elsewhere = self.find_in_memory(key, floor, ids, |_| id_exists = true)?;
            if !id_exists && !elsewhere.is_empty() && stored.extent.exists() {
                id_exists = !self.with_index(|i| locate(i, key, floor, &elsewhere))?.is_empty();
                // The lock was released. If the fence has not moved, no id has been added.
                stored = self.summary(key)?;
            }
        }
        commit.check(stored.extent.fence, |_| id_exists)?;
        self.respect_turn(key, turn)?;
        match self.staged_head(key) {
            // Only a pruning is under way, whose floor this commit must keep.
            Some((staged, _)) if staged.summary.extent.fence == commit.expected => {
                stored = staged.summary;
            }
            // Whether that commit wins is not known until the log has answered.
            Some((_, ticket)) => return Err(Halt::Wait(ticket.clone())),
            None => {}
        }

        let weight = weight(commit);
        let need = if commit.entries.is_empty() { Need::Freeing } else { Need::Entries };
        self.admit(need, key.len() + commit.record.state.len() + weight)?;
        let (summary, freed) = summary_after(commit, stored, weight as u64);
        let head = Head { summary, state: Value::from_slice(&commit.record.state) };
        Ok(self.stage_head(key, head, freed, &commit.entries))
    }

    #[inline]
    pub(super) fn stage_head(
        &mut self,
        key: &Key,
        head: Head,
        freed: Freed,
        entries: &[StoredEntry],
    ) -> &Ticket {
        item::write_log(&mut self.state.open.record, key, &head, freed, entries);
        self.state.open.heads.insert(key.clone(), head);
        self.ticket()
    }

    /// Shows `found` the entries from `floor` on that memory has for these ids, and returns the
    /// ids that the index might have.
    #[inline]
    fn find_in_memory<'i>(
        &self,
        key: &Key,
        floor: u64,
        ids: impl Iterator<Item = (Fingerprint, &'i InputId)>,
        mut found: impl FnMut(Entry<'_>),
    ) -> Parsed<Vec<Fingerprint>> {
        let (memory, mut elsewhere) = (&self.state.memory, Vec::new());
        for (fingerprint, id) in ids.filter(|(of, _)| memory.filter.may_contain(*of)) {
            match memory.find(key, id.as_bytes(), fingerprint)? {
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
        key: &Key,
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
    fn through_memory(&mut self, at: &Access<'_>, key: &Key) -> Parsed<()> {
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
fn locate(
    index: &dyn Index,
    key: &Key,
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
fn fetch(
    index: &dyn Index,
    key: &Key,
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

#[inline]
fn weight(commit: &Commit) -> usize {
    let weigh = |entry: &StoredEntry| block::weight(entry.id.as_bytes(), &entry.payload) as usize;
    commit.entries.iter().map(weigh).sum()
}

/// The summary that `commit`, whose entries weigh `weight`, leaves after `stored`.
#[inline]
fn summary_after(commit: &Commit, stored: Summary, weight: u64) -> (Summary, Freed) {
    let (record, before) = (&commit.record, stored.extent);
    let mut extent = record.extent;
    extent.floor = extent.floor.max(before.floor);
    let keeps_none = extent.floor.length >= before.fence.length;
    let removed = extent.floor.length - before.floor.length;
    let bytes = if keeps_none { stored.bytes } else { 0 };
    let summary = Summary {
        extent,
        time: record.time,
        version: record.version,
        marker: stored.marker,
        oldest: if keeps_none { record.time } else { stored.oldest },
        bytes: stored.bytes - bytes + weight,
    };
    (summary, Freed { entries: removed, bytes })
}

/// Positions, commit ids and times are stored once for a commit, so they must agree.
#[inline]
fn check_shape(commit: &Commit) -> Result<(), StoreError> {
    let (record, from) = (&commit.record, commit.expected.length);
    let (floor, fence) = (record.extent.floor.length, record.extent.fence);
    let agrees = |(entry, position): (&StoredEntry, u64)| {
        (entry.position, entry.commit, entry.time) == (position, fence.commit, record.time)
    };
    let added = fence.length.checked_sub(from).filter(|_| fence.length <= i64::MAX as u64);
    let is_sound = match commit.entries.len() as u64 {
        0 => added == Some(1) && floor == fence.length,
        n => added == Some(n) && floor <= from && commit.entries.iter().zip(from..).all(agrees),
    };
    let flaw = || Error::Invalid("a commit's entries do not lead up to its record".into());
    if is_sound { Ok(()) } else { Err(flaw().permanent()) }
}
