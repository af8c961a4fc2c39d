//! The bytes that the store keeps, in its log and its index. `docs/embedded.md` has the layout.

pub(super) mod block;
pub(super) mod checkpoint;
pub(super) mod hash;
pub(super) mod head;
pub(super) mod item;
pub(super) mod keys;
pub(super) mod reaper;
#[cfg(test)]
mod tests;
pub(super) mod wire;

/// Covers everything in this module, and the engine beneath the index.
pub(super) const VERSION: u32 = 1;
