//! A cache by key, bounded in bytes.

use fenced_writer::{Fence, Key};
use quick_cache::{OptionsBuilder, Weighter, sync};

/// What an item costs beyond its key and value: its slot, index and allocation headers.
const ITEM_BYTES: u64 = 200;

/// Few, because an item must fit its shard.
const SHARDS: usize = 4;

pub(crate) trait Weigh: Clone {
    fn heap_bytes(&self) -> usize;
}

/// A row view's fence, with its epoch.
impl Weigh for (u64, Fence) {
    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(crate) struct Cache<V>(sync::Cache<Key, V, Scale, foldhash::fast::RandomState>);

impl<V: Weigh> Cache<V> {
    pub(crate) fn new(bytes: u64) -> Self {
        let mut options = OptionsBuilder::new();
        options.weight_capacity(bytes).estimated_items_capacity((bytes / ITEM_BYTES) as usize);
        let options = options.shards(SHARDS).build().expect("both capacities are set");
        Self(sync::Cache::with_options(options, Scale, Default::default(), Default::default()))
    }

    pub(crate) fn resize(&self, bytes: u64) {
        self.0.set_capacity(bytes);
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }

    pub(crate) fn get(&self, key: &Key) -> Option<V> {
        self.0.get(key)
    }

    pub(crate) fn set(&self, key: &Key, value: Option<V>) {
        match value {
            Some(value) => self.0.insert(key.clone(), value),
            None => drop(self.0.remove(key)),
        }
    }
}

#[derive(Clone)]
struct Scale;

impl<V: Weigh> Weighter<Key, V> for Scale {
    fn weight(&self, key: &Key, value: &V) -> u64 {
        ITEM_BYTES + (key.len() + value.heap_bytes()) as u64
    }
}
