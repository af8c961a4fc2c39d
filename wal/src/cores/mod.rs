//! The decisions that safety rests on: plain values with no await, clock, lock or I/O.
//!
//! The shard calls each under its one lock, and the models explore the same code.

pub(crate) mod admission;
pub(crate) mod allocator;
pub(crate) mod cursors;
pub(crate) mod fence;
#[cfg(test)]
mod models;
pub(crate) mod pins;
pub(crate) mod resume;
pub(crate) mod trim;
pub(crate) mod watermark;
