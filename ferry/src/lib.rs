#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod engine;
mod error;
mod halve;
mod layer;
mod lookup;
mod service;
mod stats;

pub use engine::reply::Reply;
pub use error::{BuildError, Error};
pub use halve::Halve;
pub use layer::{Builder, FerryLayer};
pub use lookup::Lookup;
pub use service::Ferry;
pub use stats::Stats;

#[cfg(doctest)]
#[doc = include_str!("../../docs/batching.md")]
struct BatchingPage;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct RootReadme;
