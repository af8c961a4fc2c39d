//! The key-value engine, as the store needs it.

#[cfg(feature = "test-util")]
pub(super) mod fake;
pub(super) mod lsm;

use super::error::Result;
use super::format::keys::Tree;

/// A shard's sorted maps of bytes. Every method may block.
pub(super) trait Index: Send + Sync + 'static {
    fn get(&self, tree: Tree, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Shows `visit` the items from `from` up to but not including `to`, in order and as of one
    /// moment, until it returns false.
    fn scan(&self, tree: Tree, from: &[u8], to: &[u8], visit: &mut Visit<'_>) -> Result<()>;

    /// Makes what `fill` writes part of the tree, atomically, and succeeds once that is durable.
    fn ingest(&self, tree: Tree, fill: &mut dyn FnMut(&mut dyn Sink) -> Result<()>) -> Result<()>;

    /// Does one step of routine merging, and says whether there was one to do. Any merge may drop
    /// the items that a [`Reaper`](super::format::reaper::Reaper) does not keep.
    fn tidy(&self, tree: Tree) -> Result<bool>;

    /// Merges the whole tree, and so drops all of those items.
    fn reclaim(&self, tree: Tree) -> Result<()>;

    /// Makes merges fail soon, now and from here on.
    fn interrupt(&self);

    fn usage(&self, tree: Tree) -> Usage;

    /// The bytes left on the index's disk.
    fn free_space(&self) -> Result<u64>;

    /// The bytes of memory that the engine holds.
    fn cached_bytes(&self) -> u64;
}

/// Is shown an item's key and value, and says whether to go on.
pub(super) type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<bool> + 'a;

/// Takes an ingestion's items, by strictly ascending key.
pub(super) trait Sink {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
    fn remove(&mut self, key: &[u8]) -> Result<()>;
}

/// A tree's size and shape.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub(super) bytes: u64,
    /// Whether merging is so far behind that ingestion should wait for it.
    pub(super) crowded: bool,
}
