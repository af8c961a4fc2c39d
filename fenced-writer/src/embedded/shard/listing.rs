//! Pages of keys, merged from memory and the index.

use std::sync::Arc;

use super::Shard;
use super::access::Access;
use super::attempts::Attempt;
use crate::Key;
use crate::embedded::format::head::Summary;
use crate::embedded::format::keys::{HEADS, ItemKey, PENDING, Parts, Tree};
use crate::embedded::format::wire::Input;
use crate::limits::MAX_KEY_BYTES;
use crate::store::{Registry, StoreError};

/// How many keys of each layer are looked at while the lock is held: those wanted, within bounds.
const SHORTEST_STRIDE: usize = 128;
const LONGEST_STRIDE: usize = 512;

/// Some keys, and the last key of the stretch that they are from unless it reaches the end.
type Stretch = (Vec<(Key, Summary)>, Option<Key>);

/// Which keys to list.
#[derive(Clone, Debug)]
pub(crate) enum Listing {
    Existing,
    Pending(Registry),
}

impl Shard {
    /// The first `limit` of the shard's keys past `after` that belong in the listing.
    pub(crate) async fn list(
        self: &Arc<Self>,
        listing: &Listing,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, Summary)>, StoreError> {
        let (mut page, mut after) = (Vec::new(), after.cloned());
        while page.len() < limit {
            let (listing, from) = (listing.clone(), after.take());
            let stride = (limit - page.len()).clamp(SHORTEST_STRIDE, LONGEST_STRIDE);
            let next = move |at: &mut Access<'_>| at.stretch(&listing, from.as_ref(), stride);
            let (found, reached) = self.run(next).await?;
            page.extend(found);
            let Some(reached) = reached else { break };
            after = Some(reached);
        }
        page.truncate(limit);
        Ok(page)
    }
}

impl Access<'_> {
    /// The listed keys in the next stretch.
    fn stretch(
        &mut self,
        listing: &Listing,
        after: Option<&Key>,
        stride: usize,
    ) -> Attempt<Stretch> {
        let pending_under = match listing {
            Listing::Pending(registry) => Some(registry.generation),
            Listing::Existing => None,
        };
        let changed: Vec<Vec<Key>> = loop {
            self.give_way()?;
            let generations = self.state.memory.generations();
            let keys = generations.map(|layer| layer.keys_after(after, stride, pending_under));
            if let Some(keys) = keys.collect() {
                break keys;
            }
        };
        // Until the materialiser has caught up with a new registry, any key may be pending.
        let kind = if pending_under == Some(self.state.index.listed) { PENDING } else { HEADS };
        let (candidates, reached) = self.with_index(|index| {
            let mut from = after.map_or(vec![kind], |key| ItemKey::new(kind, key).to_vec());
            // No stored key is this long, so the rest of a longer `after` changes nothing.
            from.truncate(MAX_KEY_BYTES + 2);
            from.extend(after.map(|_| 0));
            let mut stored = Vec::new();
            index.scan(Tree::HEADS, &from, &[kind + 1], &mut |key, value| {
                stored.push((Parts::of(key).text()?, Summary::read(&mut Input(value))?));
                Ok(stored.len() < stride)
            })?;
            Ok(merge(stored, changed, stride))
        })?;

        self.state.memory.warm_heads(candidates.iter().map(|(key, _)| key.as_str()));
        let newest = candidates.into_iter().map(|(key, stored)| {
            let summary = self.state.memory.changed_head(&key).map_or(stored, |head| head.summary);
            (key, summary)
        });
        let listed = newest.filter(|(_, summary)| match listing {
            Listing::Existing => summary.extent.exists(),
            Listing::Pending(registry) => summary.is_pending(registry),
        });
        Ok((listed.collect(), reached))
    }
}

/// Joins the layers' keys as far as all of them reach. A key from memory gets a blank summary.
fn merge(mut keys: Vec<(Key, Summary)>, changed: Vec<Vec<Key>>, stride: usize) -> Stretch {
    let cut_short = changed.iter().filter_map(|layer| layer.get(stride - 1));
    let reached = cut_short.chain(keys.get(stride - 1).map(|(key, _)| key)).min().cloned();
    keys.extend(changed.into_iter().flatten().map(|key| (key, Summary::default())));
    keys.retain(|(key, _)| reached.as_ref().is_none_or(|reached| key <= reached));
    keys.sort_by(|a, b| a.0.cmp(&b.0));
    keys.dedup_by(|a, b| a.0 == b.0);
    (keys, reached)
}
