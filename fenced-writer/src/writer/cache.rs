//! The bounded cache of records. Whatever it holds is only a guess, which a commit checks.

use quick_cache::{OptionsBuilder, Weighter, sync};

use crate::Key;
use crate::store::Record;

/// What an item costs beyond its key and state: its slot, index and allocation headers.
const ITEM_BYTES: u64 = 200;

/// Few, because an item must fit its shard.
const SHARDS: usize = 8;

pub(super) struct Cache(sync::Cache<Key, Cached, Bytes, foldhash::fast::RandomState>);

#[derive(Clone)]
pub(super) struct Cached {
    pub(super) record: Record,
    /// Whether the last batch had to wait for its turn, and found that others had written.
    pub(super) contended: bool,
}

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        // The estimate sizes only the memory of evicted keys.
        let items = (bytes / ITEM_BYTES).min(1 << 18) as usize;
        let mut options = OptionsBuilder::new();
        options.weight_capacity(bytes).estimated_items_capacity(items).shards(SHARDS);
        let options = options.build().expect("both capacities are set");
        Self(sync::Cache::with_options(options, Bytes, Default::default(), Default::default()))
    }

    pub(super) fn get(&self, key: &Key) -> Option<Cached> {
        self.0.get(key)
    }

    pub(super) fn insert(&self, key: &Key, record: Record, contended: bool) {
        self.0.insert(key.clone(), Cached { record, contended });
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.remove(key);
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Cached> for Bytes {
    fn weight(&self, key: &Key, cached: &Cached) -> u64 {
        ITEM_BYTES + (key.len() + cached.record.state.len()) as u64
    }
}
