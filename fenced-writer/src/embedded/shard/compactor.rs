//! The index's upkeep: merging, freeing garbage, and filling the filter.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;

use super::Shard;
use super::space::MEASUREMENT_LIFE;
use crate::embedded::error::{Error, Result};
use crate::embedded::format::hash::{Fingerprint, Secret};
use crate::embedded::format::head::ShelfName;
use crate::embedded::format::keys::{HEADS, IDS, Parts, ROWS, Tree};
use crate::embedded::format::wire::Parsed;
use crate::embedded::index::Index;

/// How many fingerprints enter the filter while the lock is held.
const FILLED_AT_ONCE: usize = 2048;

/// Whether to rewrite a tree of `size` bytes for its garbage. At half, each byte is rewritten
/// about once in its life. When writes are being refused, much less will do.
pub(super) fn is_worth_freeing(garbage: u64, size: u64, is_short: bool) -> bool {
    garbage > 0 && size > 0 && garbage >= size / if is_short { 32 } else { 2 }
}

impl Shard {
    /// Runs until the shard stops.
    pub(super) async fn compact(self: &Arc<Self>) -> Result<()> {
        loop {
            let (retired, fills) = {
                let state = &mut *self.state.lock();
                if state.stopped.is_some() {
                    return Ok(());
                }
                state.index.is_merging = true;
                (state.index.retired, state.index.filter_empty)
            };
            let (shard, index) = (self.clone(), self.index()?);
            let round = self.common.offload.long_on(&self.merging, move || {
                if fills {
                    shard.fill_filter(&*index)?;
                    shard.state.lock().index.filter_empty = false;
                }
                Tree::all().try_fold(false, |any, tree| Ok(shard.merge(&*index, tree)? || any))
            });
            let merged: Result<bool> = round.await?;
            let is_idle = {
                let state = &mut *self.state.lock();
                state.index.is_merging = merged? || state.index.retired != retired;
                state.report_progress();
                !state.index.is_merging
            };
            if is_idle {
                self.rest().await;
            }
        }
    }

    /// Waits for work. While the disk is short it watches for room, since writers may have given up.
    async fn rest(&self) {
        let mut woken = pin!(self.wake_compactor.notified());
        while self.state.lock().space.is_short() {
            if timeout(MEASUREMENT_LIFE, &mut woken).await.is_ok() {
                return;
            }
            // A failure leaves the store short, and the next write reports it.
            let _ = self.measure().await;
        }
        woken.await;
    }

    /// Does one merge of the tree if it needs any, and says whether it did.
    fn merge(&self, index: &dyn Index, tree: Tree) -> Result<bool> {
        let (garbage, is_due) = {
            let state = self.state.lock();
            let (garbage, size) = (state.index.garbage[tree.0], state.index.usage[tree.0].bytes);
            (garbage, is_worth_freeing(garbage, size, state.space.is_short()))
        };
        if is_due {
            index.reclaim(tree)?;
            // Only now, so that a checkpoint written meanwhile has an unfinished merge repeated.
            self.state.lock().index.garbage[tree.0] -= garbage;
        } else if !index.tidy(tree)? {
            return Ok(false);
        }
        self.survey(index);
        Ok(true)
    }

    /// Notes the index's size and shape.
    pub(super) fn survey(&self, index: &dyn Index) {
        // Or an older survey could be noted after a newer one.
        let _only_one = self.surveying.lock();
        let usage = std::array::from_fn(|tree| index.usage(Tree(tree)));
        let cached_bytes = index.cached_bytes();
        let state = &mut *self.state.lock();
        (state.index.usage, state.index.cached_bytes) = (usage, cached_bytes);
        state.space.distrust();
        state.report_progress();
    }

    /// Enters all that the index holds. What memory holds or gains is entered as it is applied.
    fn fill_filter(&self, index: &dyn Index) -> Result<()> {
        let (mut batch, mut scanned, mut goes_on) = (Vec::new(), 0, true);
        let mut enter = |batch: &mut Vec<Fingerprint>| {
            let state = &mut *self.state.lock();
            scanned += batch.len() as u64;
            batch.drain(..).for_each(|fingerprint| state.memory.filter.insert(fingerprint));
            state.stopped.is_none() && !state.memory.filter.is_saturated(scanned)
        };
        let histories = Tree::histories().flat_map(|tree| [(tree, IDS), (tree, ROWS)]);
        for (tree, kind) in histories.chain([(Tree::HEADS, HEADS)]) {
            index.scan(tree, &[kind], &[kind + 1], &mut |key, _| {
                batch.extend(fingerprint_of(self.secret, kind, key).map_err(Error::from)?);
                goes_on = batch.len() < FILLED_AT_ONCE || enter(&mut batch);
                Ok(goes_on)
            })?;
            if !goes_on {
                return Ok(());
            }
        }
        enter(&mut batch);
        self.state.lock().memory.filter.complete();
        Ok(())
    }
}

/// What stands for an id, a shelf or a head in the filter. Other items are not entered.
#[inline]
fn fingerprint_of(secret: Secret, kind: u8, key: &[u8]) -> Parsed<Option<Fingerprint>> {
    let mut parts = Parts::of(key);
    if kind == HEADS {
        return Ok(Some(secret.of_key(&parts.text()?)));
    }
    parts.skip_text()?;
    if kind == IDS || parts.0.is_empty() {
        return Ok(parts.0.try_into().ok().map(Fingerprint::from_bytes));
    }
    let (epoch, key_of_shelf) = (parts.number()?, parts.text()?);
    if !parts.0.is_empty() {
        return Ok(None);
    }
    let name = ShelfName { table: Parts::of(key).text()?, epoch, key: key_of_shelf };
    Ok(Some(secret.of_shelf(&name)))
}
