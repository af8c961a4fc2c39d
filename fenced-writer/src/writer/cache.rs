//! The cache of records. Whatever it holds is only a guess, which a commit checks.

use crate::cache::{self, Packed, Weigh};
use crate::decide::Contention;
use crate::store::{Micros, Record};
use crate::{Extent, Key};

pub(super) struct Cache(cache::Cache<Item>);

pub(super) struct Cached {
    pub(super) record: Record,
    pub(super) contention: Contention,
}

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        Self(cache::Cache::new(bytes))
    }

    pub(super) fn get(&self, key: &Key) -> Option<Cached> {
        let Item { extent, time, version, state, contention } = self.0.get(key)?;
        Some(Cached { record: Record { extent, time, version, state: state.into() }, contention })
    }

    /// A large state is shared, not copied, so it must own no more memory than its length.
    pub(super) fn insert(&self, key: &Key, record: &Record, contention: Contention) {
        let Record { extent, time, version, ref state } = *record;
        self.0.set(key, Some(Item { extent, time, version, state: state.into(), contention }));
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.set(key, None);
    }
}

#[derive(Clone)]
struct Item {
    extent: Extent,
    time: Micros,
    version: u32,
    state: Packed,
    contention: Contention,
}

impl Weigh for Item {
    fn heap_bytes(&self) -> usize {
        self.state.heap_bytes()
    }
}
