//! Durable, ordered, exactly-once writes to hot keys.

pub mod codec;
#[cfg(feature = "test-util")]
pub mod conformance;
mod decide;
#[cfg(feature = "embedded")]
pub mod embedded;
mod entry;
mod error;
#[cfg(feature = "test-util")]
pub mod faulty;
mod fence;
mod key;
mod lanes;
pub mod limits;
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
mod retention;
mod schema;
pub mod store;
mod writer;

pub use codec::Value;
#[cfg(feature = "embedded")]
pub use embedded::EmbeddedStore;
pub use entry::{Context, Entry, Page, Receipt, Snapshot, Write, Written};
pub use error::{Error, Part};
pub use fence::{CommitId, Extent, Fence};
pub use ferry_perkey::{Batch, PerKeyLayer};
pub use key::{InputId, Key};
pub use lanes::{Lanes, Submitted, WriteLayer};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use retention::Retention;
pub use schema::OlderState;
pub use writer::{Builder, FencedWriter, Stats};

#[cfg(all(doctest, feature = "test-util"))]
#[doc = include_str!("../../docs/writers.md")]
struct WritersPage;
