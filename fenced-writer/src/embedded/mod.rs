//! A store in a local directory, for one process at a time.
//!
//! Writes are acknowledged from a write-ahead log. A materialiser moves them in sorted bulk into
//! an index and lets the log be trimmed, so memory and restart time do not grow with history.

mod backup;
mod directory;
mod error;
mod format;
mod index;
mod memory;
mod moves;
mod offload;
mod open;
mod resident;
mod settings;
mod shard;
mod stats;
mod traits;

/// What a store is opened on in a simulation, with [`Builder::open_simulated`].
#[cfg(feature = "test-util")]
pub mod sim {
    pub use wal::sim::{Crash, SimDisk};

    pub use super::index::fake::FakeIndex;
}

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::try_join_all;

pub use self::error::Error;
use self::format::hash::Place;
use self::open::Open;
pub use self::settings::Builder;
use self::shard::{Shard, Turn};
pub use self::stats::Stats;

/// A durable [`Store`](crate::store::Store), [`Catalog`](crate::store::Catalog) and
/// [`Tables`](crate::store::Tables) in a local directory. A handle: clones share one store.
///
/// ```
/// use fenced_writer::EmbeddedStore;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// let store = EmbeddedStore::open(&directory).await?;
/// // Hand clones to writers and views. Then:
/// store.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct EmbeddedStore {
    open: Arc<Open>,
    turn: Option<Arc<Turn>>,
}

impl EmbeddedStore {
    /// Opens the store in `directory` with the default settings, creating it if need be.
    ///
    /// Every write that was ever acknowledged is there. The store's tasks run on the current
    /// runtime, which needs timers. It closes when that shuts down or the last handle is dropped.
    ///
    /// # Errors
    ///
    /// [`Error::Locked`] if the directory is open elsewhere, [`Error::NewerFormat`] if a later
    /// release wrote it, and [`Error::Damaged`] if its log and index do not belong together.
    pub async fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(directory).await
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Refuses further calls on every handle, answers the writes under way, moves memory into the
    /// index and frees the directory. Once polled, closing goes on even if the future is dropped.
    ///
    /// # Errors
    ///
    /// The failure that stopped the store, now or earlier. Nothing acknowledged is lost by it.
    pub async fn close(&self) -> Result<(), Error> {
        self.open.close().await
    }

    /// Why the store refuses writes, if it does. After a failure it goes on serving reads, and
    /// reopening it recovers. A full disk does not stop it: writes resume once there is room.
    pub fn stopped(&self) -> Option<Error> {
        self.open.shards.iter().find_map(|shard| shard.stopped())
    }

    /// The store's figures. This never waits for the disk.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.open.shards.iter().for_each(|shard| shard.add_to(&mut stats));
        stats
    }

    /// Moves all that has been acknowledged into the index now, and waits for the merges that
    /// follow. The store does this by itself, and no promise depends on it.
    ///
    /// # Errors
    ///
    /// The cause, if the store stops first.
    pub async fn materialise(&self) -> Result<(), Error> {
        try_join_all(self.open.shards.iter().map(|shard| shard.flush_to_index())).await.map(drop)
    }

    /// Writes a copy of the store into the new or empty `directory`, while writes go on.
    ///
    /// The copy opens as a store. It is durable, and holds the state of one moment between the
    /// call and its return. A copy that was cut short refuses to open: delete it and start again.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `directory` is not empty, or the failure to read or write.
    pub async fn backup(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        backup::backup(&self.open, directory.as_ref()).await
    }

    #[inline]
    fn shard_of(&self, key: &str) -> &Arc<Shard> {
        &self.open.shards[self.number_of(key)]
    }

    #[inline]
    fn number_of(&self, key: &str) -> usize {
        match self.open.shards.len() {
            1 => 0,
            shards => Place::of(key).shard(shards),
        }
    }
}

impl fmt::Debug for EmbeddedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddedStore").field("shards", &self.shards()).finish_non_exhaustive()
    }
}

#[cfg(all(doctest, feature = "test-util"))]
#[doc = include_str!("../../../docs/embedded.md")]
struct EmbeddedPage;
