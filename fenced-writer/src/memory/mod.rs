//! A store that lives in memory.

mod log;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::log::Log;
use crate::limits::PAGE_BYTES;
use crate::store::{Catalog, Commit, Expiry, Loaded, Pending, Pruned, Registry, Store, StoreError};
use crate::{Fence, InputId, Key};

/// A store for tests and prototypes. It keeps every promise except that of outliving the process.
#[derive(Clone, Default)]
pub struct MemoryStore {
    logs: Arc<Mutex<Logs>>,
    tables: Arc<Mutex<tables::AllTables>>,
}

#[derive(Default)]
struct Logs {
    by_key: BTreeMap<Key, Log>,
    /// The keys whose marker is short of their fence. Empty while there are no views.
    pending: BTreeSet<Key>,
    registry: Registry,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Store for MemoryStore {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        Ok(self.logs.lock().by_key.get(key).map(|log| log.load(ids)).unwrap_or_default())
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let logs = &mut *self.logs.lock();
        match logs.by_key.get(&commit.key) {
            Some(log) => log.check(&commit)?,
            None => Log::default().check(&commit)?,
        }
        if logs.registry.has_views() {
            logs.pending.insert(commit.key.clone());
        }
        logs.by_key.entry(commit.key.clone()).or_default().apply(commit);
        Ok(())
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        Ok(self.logs.lock().by_key.get(key).map(|log| log.read(from, limit)).unwrap_or_default())
    }
}

impl Catalog for MemoryStore {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>, StoreError> {
        let logs = self.logs.lock();
        let existing = logs.by_key.range::<Key, _>(past(after)).filter(|(_, log)| log.exists());
        Ok(existing.take(limit).map(|(key, _)| key.clone()).collect())
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Pending>, StoreError> {
        let logs = self.logs.lock();
        let keys = logs.pending.range::<Key, _>(past(after)).take(limit);
        Ok(keys.map(|key| Pending { key: key.clone(), marker: logs.by_key[key].marker }).collect())
    }

    async fn advance(&self, generation: u64, marks: Vec<(Key, Fence)>) -> Result<(), StoreError> {
        let logs = &mut *self.logs.lock();
        if generation != logs.registry.generation {
            return Err(StoreError::Refused);
        }
        for (key, fence) in marks {
            let Some(log) = logs.by_key.get_mut(&key) else { continue };
            log.advance(fence);
            if log.is_settled() {
                logs.pending.remove(&key);
            }
        }
        Ok(())
    }

    async fn registry(&self) -> Result<Registry, StoreError> {
        Ok(self.logs.lock().registry.clone())
    }

    async fn set_registry(&self, registry: Registry) -> Result<(), StoreError> {
        let logs = &mut *self.logs.lock();
        if registry.generation != logs.registry.generation + 1 {
            return Err(StoreError::Refused);
        }
        logs.by_key.values_mut().for_each(|log| log.marker = 0);
        logs.pending = logs.by_key.keys().filter(|_| registry.has_views()).cloned().collect();
        logs.registry = registry;
        Ok(())
    }

    async fn prune(&self, keys: Vec<Key>, expiry: Expiry) -> Result<Pruned, StoreError> {
        let logs = &mut *self.logs.lock();
        let mut entries = 0;
        for key in keys {
            let Some(log) = logs.by_key.get_mut(&key) else { continue };
            let held_from = if logs.registry.has_views() { log.marker } else { u64::MAX };
            entries += log.prune(expiry, held_from);
        }
        Ok(Pruned { entries, more: false })
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

fn past(after: Option<&Key>) -> (Bound<&Key>, Bound<&Key>) {
    (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}

/// Copies the first items, up to `limit` of them or a page's worth of bytes.
fn page<'a, T: Clone + 'a>(
    items: impl Iterator<Item = &'a T>,
    limit: usize,
    size: impl Fn(&T) -> usize,
) -> Vec<T> {
    let mut bytes = 0;
    let fits = |item: &&T| {
        let before = bytes;
        bytes += size(item);
        before < PAGE_BYTES
    };
    items.take(limit).take_while(fits).cloned().collect()
}
