//! The bounded cache of records. Whatever it holds is only a guess, which a commit checks.

use bytes::Bytes;
use quick_cache::{OptionsBuilder, Weighter, sync};

use crate::decide::Contention;
use crate::store::{Micros, Record};
use crate::{Extent, Key};

/// What an item costs beyond its key and state: its slot, index and allocation headers.
const ITEM_BYTES: u64 = 200;

const INLINE_BYTES: usize = 38;

/// Few, because an item must fit its shard.
const SHARDS: usize = 8;

pub(super) struct Cache(sync::Cache<Key, Item, ByBytes, foldhash::fast::RandomState>);

pub(super) struct Cached {
    pub(super) record: Record,
    pub(super) contention: Contention,
}

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        // The estimate sizes only the memory of evicted keys.
        let items = (bytes / ITEM_BYTES).min(1 << 18) as usize;
        let mut options = OptionsBuilder::new();
        options.weight_capacity(bytes).estimated_items_capacity(items).shards(SHARDS);
        let options = options.build().expect("both capacities are set");
        Self(sync::Cache::with_options(options, ByBytes, Default::default(), Default::default()))
    }

    pub(super) fn get(&self, key: &Key) -> Option<Cached> {
        let Item { extent, time, version, state, contention } = self.0.get(key)?;
        let state = match state {
            State::Inline { len, bytes } => Bytes::copy_from_slice(&bytes[..len.into()]),
            State::Shared(bytes) => bytes,
        };
        Some(Cached { record: Record { extent, time, version, state }, contention })
    }

    /// A large state is shared, not copied, so it must own no more memory than its length.
    pub(super) fn insert(&self, key: &Key, record: &Record, contention: Contention) {
        let Record { extent, time, version, ref state } = *record;
        let mut bytes = [0; INLINE_BYTES];
        let state = match bytes.get_mut(..state.len()) {
            Some(start) => {
                start.copy_from_slice(state);
                State::Inline { len: state.len() as u8, bytes }
            }
            None => State::Shared(state.clone()),
        };
        self.0.insert(key.clone(), Item { extent, time, version, state, contention });
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.remove(key);
    }
}

#[derive(Clone)]
struct Item {
    extent: Extent,
    time: Micros,
    version: u32,
    state: State,
    contention: Contention,
}

/// With many keys each pointer is a cache miss, which costs more than folding a small state.
#[derive(Clone)]
enum State {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Shared(Bytes),
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Item> for ByBytes {
    fn weight(&self, key: &Key, item: &Item) -> u64 {
        let state = match &item.state {
            State::Inline { .. } => 0,
            State::Shared(bytes) => bytes.len(),
        };
        ITEM_BYTES + (key.len() + state) as u64
    }
}
