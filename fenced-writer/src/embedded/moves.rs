//! Moving a shard's log to another disk while the store is open.

use std::path::Path;

use super::EmbeddedStore;
use super::error::{Error, Result};

impl EmbeddedStore {
    /// How many shards the store has.
    pub fn shards(&self) -> usize {
        self.open.shards.len()
    }

    /// Moves a shard's log to a subdirectory of `directory`, while reads and writes go on. Later
    /// openings find it there. The shard's index stays where it is.
    ///
    /// Once polled, the move goes on even if the future is dropped. After an error or a crash it
    /// keeps the log from being trimmed: call this again to resume it, or
    /// [`abandon_log_move`](Self::abandon_log_move).
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if there is no such shard, or what [`wal::Shard::move_to`] returns.
    pub async fn move_log(&self, shard: usize, directory: impl AsRef<Path>) -> Result<()> {
        self.log(shard)?.move_to(directory).await.map_err(Error::log)
    }

    /// Gives up the shard's unfinished move, if any.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if there is no such shard, or if the move can now only be finished.
    pub async fn abandon_log_move(&self, shard: usize) -> Result<()> {
        self.log(shard)?.abandon_move().await.map_err(Error::log)
    }

    /// The progress of the shard's unfinished move, if it has one.
    pub fn log_move(&self, shard: usize) -> Option<wal::MoveStatus> {
        self.log(shard).ok()?.status().moving
    }

    fn log(&self, shard: usize) -> Result<&wal::Shard> {
        let missing = || Error::Invalid(format!("no shard {shard}: there are {}", self.shards()));
        self.open.shards.get(shard).map(|shard| &shard.log).ok_or_else(missing)
    }
}
