//! Durable, ordered, exactly-once writes to hot keys.
//!
//! You write a state type and one pure function. Batching, deduplication, retries and encoding
//! are the library's.
//!
//! ```
//! # #[cfg(feature = "embedded")] mod example {
//! use fenced_writer::{Context, EmbeddedStore, FencedWriter, Write};
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Overdraft;
//!
//! fn step(balance: &mut i64, amount: &i64, _at: Context) -> Result<i64, Overdraft> {
//!     *balance = balance.checked_add(*amount).filter(|new| *new >= 0).ok_or(Overdraft)?;
//!     Ok(*balance)
//! }
//!
//! #[tokio::main]
//! # pub
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! #   let scratch = tempfile::tempdir()?;
//! #   std::env::set_current_dir(&scratch)?;
//!     let store = EmbeddedStore::open("data").await?;
//!     let accounts = FencedWriter::new(store, step).into_lanes();
//!
//!     accounts.submit(Write::new("alice", "deposit-1", 1000)).await?;
//!     let receipt = accounts.submit(Write::new("alice", "order-17", -250)).await?;
//!     assert_eq!(receipt.outcome, Ok(750));
//!
//!     // Sent again, now or after a restart, it gets the same answer and is not applied again.
//!     let again = accounts.submit(Write::new("alice", "order-17", -250)).await?;
//!     assert_eq!((again.replayed, &again.outcome), (true, &Ok(750)));
//!     Ok(())
//! }
//! # }
//! # fn main() { #[cfg(feature = "embedded")] example::main().unwrap(); }
//! ```
//!
//! Through crashes, lost or late responses, throttling and several processes writing one key, no
//! input is applied twice and every answer matches what the store holds. [`Error`] tells "not
//! applied" from "unknown: send it again with the same id".
//!
//! | Feature | Adds |
//! |---|---|
//! | `embedded` (default) | `EmbeddedStore`, in a local directory |
//! | `postgres` | `PostgresStore`, for any number of processes |
//! | `test-util` | Conformance suites for your own [`store::Store`], and fault injection |

mod cache;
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
mod timeout;
mod writer;

/// What `projected-writer` shares with this crate. No part of the stable API.
#[doc(hidden)]
pub mod plumbing {
    pub use ferry::engine::panic_message;

    pub use crate::cache::{Cache, Packed, Weigh};
    pub use crate::codec::buffer::{buffer, exact};
    pub use crate::timeout::{Timeout, timeout_at};
}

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
