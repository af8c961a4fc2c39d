//! Moves generations from memory into the index, and then lets the log be trimmed.

use std::sync::Arc;

use super::compactor::is_worth_freeing;
use super::{Shard, State, ingest};
use crate::embedded::error::{Error, Result};
use crate::embedded::format::checkpoint::Checkpoint;
use crate::embedded::format::keys::{PerTree, Tree};
use crate::embedded::index::Index;
use crate::embedded::memory::{Filter, Generation};

/// How many summaries are cached while the lock is held.
const CACHED_AT_ONCE: usize = 256;

/// A frozen generation, with the checkpoint that the index will have once it holds it.
pub(super) struct Frozen {
    pub(super) generation: Arc<Generation>,
    pub(super) checkpoint: Checkpoint,
    /// Whether the registry changed, so that the list of pending keys must be made anew.
    pub(super) relists: bool,
    /// What the ingestion made garbage of in each tree.
    pub(super) garbage: PerTree<u64>,
    /// Whether the filter was emptied, and is to be filled once the index has the generation.
    refills: bool,
}

impl Shard {
    /// Runs until the shard stops, and returns the last checkpoint.
    pub(super) async fn materialise(
        self: &Arc<Self>,
        cursor: &wal::Cursor,
        mut checkpoint: Checkpoint,
    ) -> Result<Checkpoint> {
        loop {
            let (is_due, crowded) = {
                let state = self.state.lock();
                if state.stopped.is_some() {
                    return Ok(checkpoint);
                }
                let crowded = state.index.usage.iter().any(|usage| usage.crowded);
                (self.is_due(&state), crowded.then(|| state.progress.clone()))
            };
            match crowded {
                Some(progress) => drop(progress.outcome().await),
                None if is_due => checkpoint = self.materialise_once(cursor, checkpoint).await?,
                None => self.wake_materialiser.notified().await,
            }
        }
    }

    /// Whether the active generation should go to the index now.
    pub(super) fn is_due(&self, state: &State) -> bool {
        let (active, budget) = (&state.memory.active, &self.common.budget);
        // A floor frees nothing until it is in the index.
        let frees_much = |tree: Tree| {
            let (fresh, size) = (active.garbage[tree.0], state.index.usage[tree.0].bytes);
            let garbage = fresh.saturating_add(state.index.garbage[tree.0]);
            let least = if state.space.is_short() { 1 } else { budget.generation as u64 / 2 };
            fresh > 0 && garbage >= least && is_worth_freeing(garbage, size, state.space.is_short())
        };
        active.size() >= budget.generation
            || (state.space.is_short() && active.size() >= budget.generation / 16)
            || state.index.flush_wanted
            || Tree::histories().any(frees_much)
            || self.common.generation() != state.index.listed
    }

    /// Waits until the index holds everything that has been acknowledged.
    pub(crate) async fn flush_to_index(&self) -> Result<()> {
        let wanted = {
            let mut state = self.state.lock();
            state.index.flush_wanted = true;
            state.index.frozen + 1
        };
        self.wake_materialiser.notify_one();
        self.until(|state| state.index.retired >= wanted && !state.index.is_merging).await
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        loop {
            let progress = {
                let state = self.state.lock();
                match &state.stopped {
                    Some(cause) => return Err(cause.clone()),
                    None if holds(&state) => return Ok(()),
                    None => state.progress.clone(),
                }
            };
            let _ = progress.outcome().await;
        }
    }

    /// The order is what makes a crash harmless: history, then the heads with the checkpoint,
    /// then the cursor. See the table of crash cases in `docs/embedded.md`.
    pub(super) async fn materialise_once(
        self: &Arc<Self>,
        cursor: &wal::Cursor,
        previous: Checkpoint,
    ) -> Result<Checkpoint> {
        let frozen = self.freeze(previous);
        // A write staged before the freeze takes its key's marker from the frozen generation.
        self.settle().await;
        let (shard, index) = (self.clone(), self.index()?);
        let (checkpoint, refills) = (self.common.offload)
            .long_on(&self.ingesting, move || {
                let mut frozen = frozen;
                drop(shard.gate.write());
                ingest::ingest(&*index, &mut frozen)?;
                shard.retire(&*index, &frozen);
                Ok::<_, Error>((frozen.checkpoint, frozen.refills))
            })
            .await??;
        let acked = cursor.ack(checkpoint.offset).await;
        let mut state = self.state.lock();
        state.index.retired += 1;
        state.index.filter_empty |= refills;
        state.index.is_merging = true;
        state.space.distrust();
        state.report_progress();
        self.wake_compactor.notify_one();
        acked.map(|()| checkpoint).map_err(Error::log)
    }

    fn freeze(&self, mut checkpoint: Checkpoint) -> Frozen {
        let state = &mut *self.state.lock();
        let registry = self.common.registry();
        let generation = state.memory.freeze(registry.generation);
        // With the active generation empty, the index is about to hold all that there is.
        let refills = state.memory.filter.is_stale() && !state.index.filter_empty;
        if refills {
            state.memory.filter = Filter::new(self.common.budget.filter);
        }
        let relists = registry.generation != checkpoint.registry.generation;
        (checkpoint.offset, checkpoint.registry) = (state.memory.offset, registry);
        checkpoint.epochs.clone_from(&state.memory.epochs);
        checkpoint.garbage = state.index.garbage;
        state.index.frozen += 1;
        state.index.flush_wanted = false;
        state.report_progress();
        Frozen { garbage: generation.garbage, generation, checkpoint, relists, refills }
    }

    /// Lets go of a generation that the index now holds.
    fn retire(&self, index: &dyn Index, frozen: &Frozen) {
        // The caches may hold older summaries, which the generation has been hiding.
        let generation = &frozen.generation;
        for start in (0..generation.logs.len()).step_by(CACHED_AT_ONCE) {
            let memory = &mut self.state.lock().memory;
            let logs = generation.logs[start..].iter().take(CACHED_AT_ONCE);
            logs.for_each(|(key, log)| memory.cache_head(key.clone(), log.head.clone()));
        }
        for start in (0..generation.shelves.len()).step_by(CACHED_AT_ONCE) {
            let memory = &mut self.state.lock().memory;
            let shelves = generation.shelves[start..].iter().take(CACHED_AT_ONCE);
            shelves.for_each(|(name, changes)| memory.cache_shelf(name, changes.shelf));
        }
        self.survey(index);
        let _no_readers = self.gate.write();
        let state = &mut *self.state.lock();
        state.memory.frozen = None;
        state.index.listed = frozen.checkpoint.registry.generation;
        for (garbage, fresh) in state.index.garbage.iter_mut().zip(frozen.garbage) {
            *garbage = garbage.saturating_add(fresh);
        }
    }
}
