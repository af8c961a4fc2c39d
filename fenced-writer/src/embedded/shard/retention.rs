//! Markers, the registry and pruning.

use std::sync::Arc;

use super::access::Access;
use super::attempts::Attempt;
use super::space::Need;
use super::{Shard, Ticket};
use crate::embedded::format::block;
use crate::embedded::format::head::{Head, Marker};
use crate::embedded::format::item::{self, Freed, List};
use crate::store::{Expiry, Pruned, Registry, StoreError};
use crate::{Fence, Key};

/// How many keys are dealt with at a time, so that writers and the materialiser get between.
const MARKED_AT_ONCE: usize = 256;
const PRUNED_AT_ONCE: usize = 64;

/// How many entries of one key a call to prune removes at most.
const PRUNED_ENTRIES: u64 = 65_536;

impl Shard {
    /// Markers are not logged: they reach the disk with the next ingestion or write of their key.
    pub(crate) async fn advance(
        self: &Arc<Self>,
        generation: u64,
        mut marks: Vec<(Key, Fence)>,
    ) -> Result<(), StoreError> {
        while !marks.is_empty() {
            let mut some = marks.split_off(marks.len().saturating_sub(MARKED_AT_ONCE));
            self.run(move |at| {
                at.state.memory.warm_heads(some.iter().map(|(key, _)| key.as_str()));
                while let Some((key, fence)) = some.last() {
                    at.mark(key, *fence, generation)?;
                    some.pop();
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Only for the first shard, whose log holds the registry.
    pub(crate) async fn set_registry(self: &Arc<Self>, new: Registry) -> Result<(), StoreError> {
        let staged = self.run(move |at| {
            at.await_groups(|group| group.is_sweeping)?;
            if new.generation.checked_sub(1) != Some(at.state.memory.registry.generation) {
                return Err(StoreError::Refused.into());
            }
            at.admit(Need::Freeing, new.views.len())?;
            Ok(at.stage_sweeping(|out| item::write_registry_change(out, &new)))
        });
        staged.await?.outcome().await
    }

    /// Has the list of pending keys made anew.
    pub(crate) fn notice_registry(&self) {
        self.wake_materialiser.notify_one();
    }

    pub(crate) async fn prune(
        self: &Arc<Self>,
        keys: &[Key],
        expiry: Expiry,
        registry: &Registry,
    ) -> Result<Pruned, StoreError> {
        let mut work = Pruning::default();
        let mut staged = Ok(());
        for some in keys.chunks(PRUNED_AT_ONCE) {
            let (mut some, registry) = (some.to_vec(), registry.clone());
            let mut part = Pruning::default();
            let part = self.run(move |at| {
                at.state.memory.warm_heads(some.iter().map(Key::as_str));
                while let Some(key) = some.last() {
                    at.prune(key, expiry, &registry, &mut part)?;
                    some.pop();
                }
                Ok(std::mem::take(&mut part))
            });
            match part.await {
                Ok(part) => work.add(part),
                Err(error) => {
                    staged = Err(error);
                    break;
                }
            }
        }
        for ticket in &work.tickets {
            ticket.outcome().await?;
        }
        staged.map(|()| work.pruned)
    }
}

#[derive(Default)]
struct Pruning {
    pruned: Pruned,
    tickets: Vec<Ticket>,
}

impl Pruning {
    fn add(&mut self, part: Self) {
        self.pruned.entries += part.pruned.entries;
        self.pruned.more |= part.pruned.more;
        self.tickets.extend(part.tickets);
    }
}

impl Access<'_> {
    fn mark(&mut self, key: &Key, fence: Fence, generation: u64) -> Attempt<()> {
        self.keep_pace()?;
        let (summary, marker) = (self.summary(key)?, Marker { generation, length: fence.length });
        let extent = summary.extent;
        if marker <= summary.marker || fence.length == 0 {
            return Ok(());
        }
        let mut is_known = fence == extent.fence;
        if (extent.floor.length + 1..extent.fence.length).contains(&fence.length) {
            self.walk(key, fence.length - 1..fence.length, |entry| {
                is_known = entry.fence() == fence;
                false
            })?;
        }
        if is_known && !self.state.memory.raise_marker(key, marker) {
            let mut head = self.head(key, Head::clone)?;
            head.summary.marker = head.summary.marker.max(marker);
            self.state.memory.adopt(key, &head);
        }
        Ok(())
    }

    fn prune(
        &mut self,
        key: &Key,
        expiry: Expiry,
        registry: &Registry,
        work: &mut Pruning,
    ) -> Attempt<()> {
        let seen = self.summary(key)?;
        let (start, length) = (seen.extent.floor.length, seen.extent.fence.length);
        let held_from = if registry.has_views() { seen.marker_under(registry) } else { length };
        if start >= held_from || !expiry.covers(start, seen.oldest, length) {
            return Ok(());
        }
        let end = held_from.min(start + PRUNED_ENTRIES);
        let (mut floor, mut oldest, mut bytes) = (seen.extent.floor, seen.oldest, 0);
        if held_from == length && expiry.covers(length - 1, seen.time, length) {
            // A key that has gone quiet loses everything, which takes no look at its log.
            (floor, oldest, bytes) = (seen.extent.fence, seen.time, seen.bytes);
        } else {
            self.walk(key, start..end, |entry| {
                oldest = entry.time;
                let goes = expiry.covers(entry.position, entry.time, length);
                if goes {
                    floor = entry.fence();
                    bytes += block::weight(entry.id, entry.payload);
                }
                goes
            })?;
        }

        // Commits may have landed or been staged meanwhile: build on the last of them.
        let durable = self.head(key, Head::clone)?;
        let mut head = self.staged_head(key).map_or(durable, |(staged, _)| staged.clone());
        let summary = &mut head.summary;
        let Some(entries @ 1..) = floor.length.checked_sub(summary.extent.floor.length) else {
            // Another call got there first, and this one must not answer before it is durable.
            work.tickets.extend(self.staged_head(key).map(|(_, ticket)| ticket.clone()));
            return Ok(());
        };
        let freed = Freed { entries, bytes: bytes.min(summary.bytes) };
        (summary.extent.floor, summary.oldest) = (floor, oldest);
        summary.bytes -= freed.bytes;
        self.admit(Need::Freeing, key.len() + head.state.len())?;
        let ticket = self.stage_head(key, head, freed, List::default());
        if !work.tickets.last().is_some_and(|last| last.is(ticket)) {
            work.tickets.push(ticket.clone());
        }
        work.pruned.entries += entries;
        work.pruned.more |= floor.length == end && end < held_from;
        Ok(())
    }
}
