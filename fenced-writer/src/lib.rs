//! Durable, ordered, exactly-once writes to hot keys.

#[cfg(feature = "embedded")]
pub mod embedded;
mod fence;
mod key;
pub mod limits;
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod store;

pub use fence::{CommitId, Extent, Fence};
pub use key::{InputId, Key};
pub use memory::MemoryStore;
