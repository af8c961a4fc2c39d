//! A cache by key, bounded in bytes.

use std::fmt;
use std::ops::Deref;

use bytes::Bytes;
use quick_cache::{OptionsBuilder, Weighter, sync};

use crate::Key;

/// What an item costs beyond its key and value: its slot, index and allocation headers.
const ITEM_BYTES: u64 = 200;

/// Few, because an item must fit its shard.
const SHARDS: usize = 8;

/// Makes a [`Packed`] 40 bytes long, which is the least that holds a `Bytes` and a tag.
const INLINE_BYTES: usize = 38;

/// Holds the values of recent and frequent keys. One that is over an eighth of it is not kept.
pub struct Cache<V>(sync::Cache<Key, V, Scale, foldhash::fast::RandomState>);

/// A value that can be cached.
pub trait Weigh: Clone {
    /// The memory that it holds beyond its own size.
    fn heap_bytes(&self) -> usize;
}

impl<V: Weigh> Cache<V> {
    /// A cache that takes memory only as it fills, up to about `bytes`.
    pub fn new(bytes: u64) -> Self {
        let mut options = OptionsBuilder::new();
        // A tiny cache gets fewer shards, going by this estimate.
        options.weight_capacity(bytes).estimated_items_capacity((bytes / ITEM_BYTES) as usize);
        let options = options.shards(SHARDS).build().expect("both capacities are set");
        Self(sync::Cache::with_options(options, Scale, Default::default(), Default::default()))
    }

    /// Changes the bound.
    pub fn resize(&self, bytes: u64) {
        self.0.set_capacity(bytes);
    }

    /// A copy of the key's value.
    pub fn get(&self, key: &Key) -> Option<V> {
        self.0.get(key)
    }

    /// Replaces or removes the key's value.
    pub fn set(&self, key: &Key, value: Option<V>) {
        match value {
            Some(value) => self.0.insert(key.clone(), value),
            None => drop(self.0.remove(key)),
        }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Scale;

impl<V: Weigh> Weighter<Key, V> for Scale {
    fn weight(&self, key: &Key, value: &V) -> u64 {
        ITEM_BYTES + (key.len() + value.heap_bytes()) as u64
    }
}

/// Bytes that lie within the cache's slot if they are few. With many keys each pointer is a cache
/// miss, which costs more than folding a small state.
#[derive(Clone, Debug)]
pub struct Packed(Form);

#[derive(Clone, Debug)]
enum Form {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Shared(Bytes),
}

/// Many bytes are shared, not copied, so they must own no more memory than their length.
impl From<&Bytes> for Packed {
    #[inline]
    fn from(shared: &Bytes) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        let Some(start) = bytes.get_mut(..shared.len()) else {
            return Self(Form::Shared(shared.clone()));
        };
        start.copy_from_slice(shared);
        Self(Form::Inline { len: shared.len() as u8, bytes })
    }
}

impl From<Packed> for Bytes {
    #[inline]
    fn from(packed: Packed) -> Self {
        match packed.0 {
            Form::Inline { .. } => Self::copy_from_slice(&packed),
            Form::Shared(bytes) => bytes,
        }
    }
}

impl Deref for Packed {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Form::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Form::Shared(bytes) => bytes,
        }
    }
}

impl Weigh for Packed {
    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Inline { .. } => 0,
            Form::Shared(bytes) => bytes.len(),
        }
    }
}
