#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod engine;
mod error;
mod layer;
mod service;
mod stats;

pub use engine::reply::Reply;
pub use error::{BuildError, Error};
pub use layer::{Builder, FerryLayer};
pub use service::Ferry;
pub use stats::Stats;
