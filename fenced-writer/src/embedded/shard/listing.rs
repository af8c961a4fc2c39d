//! Pages of keys, merged from memory and the index.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shard;
use super::access::{Access, Attempt};
use crate::Key;
use crate::embedded::format::head::Summary;
use crate::embedded::format::keys::{HEADS, ItemKey, PENDING, Parts, Tree};
use crate::embedded::format::wire::Input;
use crate::store::{Registry, StoreError};

/// How many keys of each layer are looked at while the lock is held.
const STRIDE: usize = 512;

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
            let (found, reached) = self.run(move |at| at.stride(&listing, from.as_ref())).await?;
            page.extend(found);
            let Some(reached) = reached else { break };
            after = Some(reached);
        }
        page.truncate(limit);
        Ok(page)
    }
}

impl Access<'_> {
    /// The listed keys in the next stretch, and its last key unless it reaches the end.
    fn stride(
        &mut self,
        listing: &Listing,
        after: Option<&Key>,
    ) -> Attempt<(Vec<(Key, Summary)>, Option<Key>)> {
        self.give_way()?;
        let mut layers = loop {
            match self.state.memory.keys_after(after, STRIDE) {
                Some(layers) => break layers,
                None => self.give_way()?,
            }
        };
        // Until the materialiser has caught up with a new registry, any key may be pending.
        let kind = match listing {
            Listing::Pending(registry) if registry.generation == self.state.index.listed => PENDING,
            _ => HEADS,
        };
        self.with_index(|index| {
            let mut from = after.map_or(vec![kind], |key| ItemKey::new(kind, key).to_vec());
            from.extend(after.map(|_| 0));
            let mut stored = Vec::new();
            index.scan(Tree::HEADS, &from, &[kind + 1], &mut |key, value| {
                stored.push((Parts::of(key).text()?, Summary::read(&mut Input(value))?));
                Ok(stored.len() < STRIDE)
            })?;
            layers.push(stored);

            let cut_short = layers.iter().filter_map(|layer| layer.get(STRIDE - 1));
            let reached = cut_short.map(|(key, _)| key).min().cloned();
            // Oldest first, so that the newest summary stays.
            let mut newest = BTreeMap::new();
            newest.extend(
                layers
                    .into_iter()
                    .rev()
                    .flatten()
                    .filter(|(key, _)| reached.as_ref().is_none_or(|reached| key <= reached)),
            );
            let listed = newest.into_iter().filter(|(_, summary)| match listing {
                Listing::Existing => summary.extent.exists(),
                Listing::Pending(registry) => summary.is_pending(registry),
            });
            Ok((listed.collect(), reached))
        })
    }
}
