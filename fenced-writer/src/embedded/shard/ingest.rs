//! Writes a frozen generation into the index, in the order of its keys.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;

use super::materialiser::Frozen;
use crate::Key;
use crate::embedded::error::Result;
use crate::embedded::format::block::{Address, Entries};
use crate::embedded::format::hash::{Place, Secret};
use crate::embedded::format::head::{ShelfName, Summary};
use crate::embedded::format::keys::{
    BLOCKS, CHECKPOINT, HEADS, IDS, ItemKey, PENDING, Parts, PerTree, ROWS, STAMP, Tree,
};
use crate::embedded::format::wire::{Input, Output};
use crate::embedded::index::{Index, Sink};
use crate::embedded::memory::{Generation, LogChanges, ShelfChanges};
use crate::store::Registry;

type Log<'a> = (&'a Key, &'a LogChanges);
type Shelf<'a> = (&'a ShelfName, &'a ShelfChanges);

/// Each tree's ingestion is atomic, and the one with the checkpoint comes last.
pub(super) fn ingest(index: &dyn Index, frozen: &mut Frozen) -> Result<()> {
    let (generation, checkpoint) = (&*frozen.generation, &mut frozen.checkpoint);
    let logs = sorted(generation.logs.iter(), |key| key);
    let mut histories = PerTree::<(Vec<Log<'_>>, Vec<Shelf<'_>>)>::default();
    for (key, log) in warmed(&logs, LogChanges::warm) {
        if log.floor_rose || log.blocks_from(0).next().is_some() {
            histories[Place::of(key).tree().0].0.push((key, log));
        }
    }
    let mut tables = BTreeMap::<_, Vec<Shelf<'_>>>::new();
    for (name, changes) in &generation.shelves {
        tables.entry((&name.table, name.epoch)).or_default().push((name, changes));
    }
    let by_key = |shelves: Vec<_>| sorted(shelves.into_iter(), |name: &ShelfName| &name.key);
    let shelves: Vec<_> = tables.into_values().flat_map(by_key).collect();
    for (name, changes) in warmed(&shelves, ShelfChanges::warm) {
        histories[Place::of(&name.key).tree().0].1.push((name, changes));
    }

    for tree in Tree::histories() {
        let (logs, shelves) = &histories[tree.0];
        if logs.is_empty() && shelves.is_empty() && generation.cleared.is_empty() {
            continue;
        }
        checkpoint.stamps[tree.0] += 1;
        index.ingest(tree, &mut |sink| {
            let mut out = Items::new(sink);
            out.blocks(logs)?;
            out.ids(logs, checkpoint.secret)?;
            out.rows(shelves, generation)?;
            out.sink.put(&[STAMP], &checkpoint.stamps[tree.0].to_le_bytes())
        })?;
    }

    let mut stored = checkpoint.clone();
    for (garbage, fresh) in stored.garbage.iter_mut().zip(frozen.garbage) {
        *garbage = garbage.saturating_add(fresh);
    }
    index.ingest(Tree::HEADS, &mut |sink| {
        let mut out = Items::new(sink);
        out.sink.put(&[CHECKPOINT], &stored.to_bytes())?;
        for (key, log) in warmed(&logs, LogChanges::warm) {
            out.key.set(HEADS, key);
            out.put(|value| log.head.write(value))?;
        }
        match frozen.relists {
            true => out.all_pending(index, &logs, &stored.registry),
            false => out.changed_pending(index, &logs, &stored.registry),
        }
    })
}

/// Sorts by key, mostly by comparing integers that are at hand, not text that is far apart.
fn sorted<'a, K, V>(
    items: impl Iterator<Item = (&'a K, &'a V)>,
    key: impl Fn(&K) -> &Key,
) -> Vec<(&'a K, &'a V)> {
    let mut items: Vec<_> = items.map(|item| (0, item)).collect();
    sort_from(&mut items, 0, &|item| key(item.0).as_bytes());
    items.into_iter().map(|(_, item)| item).collect()
}

/// Sorts items whose texts agree before `start` by their next eight bytes, and then each tie.
fn sort_from<'a, T>(items: &mut [(u64, T)], start: usize, text: &impl Fn(&T) -> &'a [u8]) {
    let mut any_goes_on = false;
    for (digit, item) in &mut *items {
        let rest = text(item).get(start..).unwrap_or_default();
        let (mut bytes, length) = ([0; 8], rest.len().min(8));
        bytes[..length].copy_from_slice(&rest[..length]);
        (*digit, any_goes_on) = (u64::from_be_bytes(bytes), any_goes_on || length > 0);
    }
    if !any_goes_on {
        // They differ only in how many zeros they end with.
        return items.sort_unstable_by_key(|(_, item)| text(item).len());
    }
    items.sort_unstable_by_key(|(digit, _)| *digit);
    for tie in items.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1) {
        sort_from(tie, start + 8, text);
    }
}

/// Key order is no order in memory, so this loads a few items ahead, overlapping their cache misses.
fn warmed<'a, K: Copy, V>(
    items: &[(K, &'a V)],
    warm: impl Fn(&V) -> u64,
) -> impl Iterator<Item = (K, &'a V)> {
    items.chunks(32).flat_map(move |some| {
        black_box(some.iter().fold(0, |sum, (_, value)| sum ^ warm(value)));
        some.iter().copied()
    })
}

/// A sink with buffers for the next item.
struct Items<'a> {
    sink: &'a mut dyn Sink,
    key: ItemKey,
    value: Vec<u8>,
}

impl<'a> Items<'a> {
    fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, key: ItemKey::default(), value: Vec::new() }
    }

    #[inline]
    fn put(&mut self, value: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.value.clear();
        value(&mut self.value);
        self.sink.put(&self.key, &self.value)
    }

    /// Starts on a key's blocks or ids, and returns its floor and the length of their prefix.
    fn begin(&mut self, kind: u8, (key, log): Log<'_>) -> Result<(u64, usize)> {
        let (floor, prefix) = (log.head.summary.extent.floor.length, self.key.set(kind, key).len());
        if log.floor_rose {
            self.put(|value| value.number(floor))?;
        }
        Ok((floor, prefix))
    }

    fn blocks(&mut self, logs: &[Log<'_>]) -> Result<()> {
        for (key, log) in warmed(logs, LogChanges::warm) {
            let (floor, prefix) = self.begin(BLOCKS, (key, log))?;
            for (end, block) in log.blocks_from(floor) {
                self.sink.put(self.key.truncate(prefix).number(end), block)?;
            }
        }
        Ok(())
    }

    fn ids(&mut self, logs: &[Log<'_>], secret: Secret) -> Result<()> {
        let mut ids = Vec::new();
        for (key, log) in warmed(logs, LogChanges::warm) {
            let (floor, prefix) = self.begin(IDS, (key, log))?;
            for (block_end, block) in log.blocks_from(floor) {
                let mut entries = Entries::of(block)?;
                while let Some(entry) = entries.next()? {
                    if entry.position >= floor {
                        let address = Address { position: entry.position, block_end };
                        ids.push((secret.fingerprint(key, entry.id), address));
                    }
                }
            }
            ids.sort_unstable_by_key(|(fingerprint, _)| *fingerprint);
            // Only a caller that breaks the contract repeats an id, and that must not wedge the store.
            ids.dedup_by_key(|(fingerprint, _)| *fingerprint);
            for (fingerprint, address) in ids.drain(..) {
                self.key.truncate(prefix).fingerprint(fingerprint);
                self.put(|value| address.write(value))?;
            }
        }
        Ok(())
    }

    fn rows(&mut self, shelves: &[Shelf<'_>], generation: &Generation) -> Result<()> {
        let mut cleared = generation.cleared.iter().peekable();
        for shelf in warmed(shelves, ShelfChanges::warm).map(Some).chain([None]) {
            let comes_first = |table| shelf.is_none_or(|(name, _)| table <= &name.table);
            while let Some((table, epoch)) = cleared.next_if(|(table, _)| comes_first(*table)) {
                self.key.set(ROWS, table);
                self.put(|value| value.number(*epoch))?;
            }
            let Some((name, changes)) = shelf else { break };
            let prefix = self.key.set_shelf(name).len();
            self.put(|value| changes.shelf.write(value))?;
            for (index, cell) in changes.rows_from(changes.shelf.floor) {
                self.key.truncate(prefix).number(index);
                self.put(|value| cell.write(value))?;
            }
        }
        Ok(())
    }

    /// Lists a key as pending or, if it may be listed, takes it off the list.
    fn pending(
        &mut self,
        key: &Key,
        summary: &Summary,
        under: &Registry,
        listed: bool,
    ) -> Result<()> {
        if summary.is_pending(under) {
            self.key.set(PENDING, key);
            self.put(|value| summary.write(value))
        } else if listed {
            self.sink.remove(self.key.set(PENDING, key))
        } else {
            Ok(())
        }
    }

    /// Most keys are settled and were not listed, and a tombstone for each would slow the sweeper.
    fn changed_pending(
        &mut self,
        index: &dyn Index,
        logs: &[Log<'_>],
        under: &Registry,
    ) -> Result<()> {
        if !under.has_views() {
            return Ok(());
        }
        let mut listed = BTreeSet::new();
        index.scan(Tree::HEADS, &[PENDING], &[PENDING + 1], &mut |key, _| {
            listed.insert(Parts::of(key).text()?);
            Ok(listed.len() <= logs.len())
        })?;
        let unread_from = listed.last().filter(|_| listed.len() > logs.len());
        logs.iter().try_for_each(|(key, log)| {
            let may_be_listed =
                unread_from.is_some_and(|from| *key > from) || listed.contains(*key);
            self.pending(key, &log.head.summary, under, may_be_listed)
        })
    }

    fn all_pending(&mut self, index: &dyn Index, logs: &[Log<'_>], under: &Registry) -> Result<()> {
        let mut changed = logs.iter().peekable();
        index.scan(Tree::HEADS, &[HEADS], &[HEADS + 1], &mut |key, value| {
            let (stored, mut is_replaced) = (Parts::of(key).text()?, false);
            while let Some((key, log)) = changed.next_if(|(key, _)| **key <= stored) {
                is_replaced = **key == stored;
                self.pending(key, &log.head.summary, under, is_replaced)?;
            }
            if !is_replaced {
                self.pending(&stored, &Summary::read(&mut Input(value))?, under, true)?;
            }
            Ok(true)
        })?;
        changed.try_for_each(|(key, log)| self.pending(key, &log.head.summary, under, false))
    }
}

#[test]
fn keys_are_sorted_by_their_bytes_whatever_they_share() {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |_| {
        let stem = "tenant/0001/account/".repeat(random.usize(..3));
        let tail = (0..random.usize(..20)).map(|_| ['\0', '\0', 'a', 'é'][random.usize(..4)]);
        Key::from(stem.chars().chain(tail).collect::<String>())
    };
    let keys: foldhash::HashSet<Key> = (0..3000).map(key).collect();
    let sorted = sorted(keys.iter().map(|key| (key, &())), |key| key);
    assert!(sorted.len() == keys.len() && sorted.is_sorted());
}
