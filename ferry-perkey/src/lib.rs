#![doc = include_str!("../README.md")]

mod layer;
mod routing;
mod service;

pub use ferry::{BuildError, Error, Reply, Stats};
pub use layer::{Builder, PerKeyLayer};
pub use service::PerKey;

/// What the inner service is given: some inputs of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<K, I> {
    /// The key that every input has.
    pub key: K,
    /// The inputs in order; at least one. The inner service returns one output for each.
    pub inputs: Vec<I>,
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/lanes.md")]
struct LanesPage;
