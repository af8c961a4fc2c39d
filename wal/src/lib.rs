//! A sharded, async write-ahead log with group commit.
//!
//! A [`Log`] is a directory of [`Shard`]s. Each shard numbers its records densely from 0 and
//! acknowledges an append only once it is on disk. Appends made at the same time share a sync.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let log = wal::Log::open(&dir).await?;
//! let shard = log.shard(0);
//! assert_eq!(shard.append(b"order 17 paid").await?, 0);
//!
//! let mailer = shard.consumer("mailer").await?;
//! let mut reader = mailer.reader();
//! while let Some(batch) = reader.next_batch().await? {
//!     for (offset, record) in batch.iter() {
//!         println!("{offset}: {}", String::from_utf8_lossy(record));
//!     }
//!     mailer.ack(batch.offsets().end).await?; // lets the log trim what was read
//! }
//! log.close().await?;
//! # Ok(())
//! # }
//! ```

mod builder;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cores;
mod disk;
mod error;
mod executor;
mod format;
mod log;
mod moves;
mod read;
mod recovery;
mod shard;
#[cfg(feature = "test-util")]
pub mod sim;
mod ticket;
mod yielding;

pub use builder::Builder;
pub use cores::cursors::Role;
pub use cores::trim::Holder;
pub use disk::{Access, Directory, Disk, File, OsDisk};
pub use error::{Damage, Error, Result};
pub use log::Log;
pub use moves::Target;
pub use read::{Batch, Reader, Record, Tail};
pub use shard::{Append, Cursor, CursorStatus, MoveStatus, Pin, Shard, Status};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../../docs/log.md")]
#[doc = include_str!("../../docs/shard-moves.md")]
struct Pages;
