//! A store's settings, and how its budgets are shared out.

use std::path::Path;

use super::EmbeddedStore;
use super::error::{Error, Result};
use super::open::{self, Home};

const MIN_MEMORY_BYTES: usize = 8 << 10;
const MIN_DISK_BYTES: u64 = 4 << 20;
const MAX_SHARDS: usize = 64;

/// Opens an [`EmbeddedStore`] with other settings than the defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) shards: Option<usize>,
    memory_bytes: usize,
    disk_bytes: u64,
}

impl Default for Builder {
    fn default() -> Self {
        Self { shards: None, memory_bytes: 384 << 20, disk_bytes: u64::MAX }
    }
}

impl Builder {
    /// How many shards a new store has, from 1 to 64. Each has its own log, lock and index.
    ///
    /// The default is one, which shares each sync among the most writers. The count is recorded:
    /// leave it out when reopening, or give the same one.
    pub fn shards(self, shards: usize) -> Self {
        Self { shards: Some(shards), ..self }
    }

    /// About how much memory the store may hold, however long its history. The default is
    /// 384 MiB, and the least 8 KiB. With less, the index is written and read more often.
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, ..self }
    }

    /// How much disk the store may use, at least 4 MiB for each shard. By default only the disk
    /// limits it. Part of this is kept free, so that pruning can always give space back.
    pub fn disk_bytes(self, disk_bytes: u64) -> Self {
        Self { disk_bytes, ..self }
    }

    /// Opens the store in `directory`, creating it if need be. See [`EmbeddedStore::open`].
    ///
    /// # Errors
    ///
    /// As there, and [`Error::Invalid`] for a setting out of range.
    pub async fn open(self, directory: impl AsRef<Path>) -> Result<EmbeddedStore> {
        open::open(self, Home::Directory(directory.as_ref().to_owned())).await
    }

    /// Opens the store on a simulated disk and index. It starts no threads, and on a
    /// current-thread runtime with paused time, the same seeds give the same run.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    #[cfg(feature = "test-util")]
    pub async fn open_simulated(
        self,
        disk: &super::sim::SimDisk,
        index: &super::sim::FakeIndex,
    ) -> Result<EmbeddedStore> {
        open::open(self, Home::Simulated(disk.clone(), index.clone())).await
    }

    /// Each shard's share.
    pub(super) fn budget(&self, shards: usize) -> Result<Budget> {
        let refuse = |what: &str| Err(Error::Invalid(what.to_owned()));
        if !(1..=MAX_SHARDS).contains(&shards) {
            return refuse("`shards` must be from 1 to 64");
        }
        if self.memory_bytes < MIN_MEMORY_BYTES {
            return refuse("`memory_bytes` must be at least 8 KiB");
        }
        let (memory, disk) = (self.memory_bytes / shards, self.disk_bytes / shards as u64);
        if disk < MIN_DISK_BYTES {
            return refuse("`disk_bytes` must be at least 4 MiB for each shard");
        }
        Ok(Budget {
            shards: shards as u64,
            generation: (memory / 5).min(usize::try_from(disk / 32).unwrap_or(usize::MAX)),
            filter: memory / 6,
            summary_cache: memory / 14,
            index_cache: memory as u64 / 8,
            disk,
        })
    }
}

/// What one shard may use, in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub(super) shards: u64,
    /// The size at which a generation goes to the index. Two and a quarter may be held at once.
    pub(super) generation: usize,
    pub(super) filter: usize,
    /// For heads; as much again for shelves, and half as much for their gaps.
    pub(super) summary_cache: usize,
    pub(super) index_cache: u64,
    pub(super) disk: u64,
}

impl Budget {
    /// Segments are trimmed whole, so they are a fraction of a generation.
    pub(super) fn segment_bytes(&self) -> u64 {
        (self.generation as u64 / 2).clamp(64 << 10, 32 << 20)
    }

    /// What is kept of a disk of `total` bytes for views, and as much again for pruning.
    pub(super) fn margin(total: u64) -> u64 {
        (total / 32).min(128 << 20)
    }
}
