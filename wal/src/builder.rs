//! Settings, and opening a log with them.

use std::path::Path;
use std::sync::Arc;

use crate::executor::Executor;
use crate::{Disk, Error, Log, OsDisk, Result, Target};

/// Settings for opening a [`Log`]. Only the number of shards is stored; the rest may differ from
/// one opening to the next, and apply to each shard.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) shards: Option<usize>,
    pub(crate) targets: Vec<Arc<dyn Target>>,
    pub(crate) settings: Settings,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) segment_bytes: u64,
    pub(crate) max_record_bytes: usize,
    pub(crate) max_waiting_bytes: usize,
    pub(crate) max_flushes: usize,
    pub(crate) retention_bytes: Option<u64>,
    pub(crate) verify_bytes: u64,
}

impl Default for Builder {
    fn default() -> Self {
        let settings = Settings {
            segment_bytes: 32 << 20,
            max_record_bytes: 64 << 20,
            max_waiting_bytes: 16 << 20,
            max_flushes: 2,
            retention_bytes: None,
            verify_bytes: 256 << 20,
        };
        Self { disk: Arc::new(OsDisk), shards: None, targets: Vec::new(), settings }
    }
}

impl Builder {
    /// How many shards the log has, from 1 to 1024. Without this a new log has one, and an
    /// existing log has what it was made with. Another number than that is refused.
    ///
    /// Each takes a thread and up to ten file descriptors, so over 100 need more than the usual
    /// `ulimit -n` of 1024.
    pub fn shards(mut self, shards: usize) -> Self {
        self.shards = Some(shards);
        self
    }

    /// The size that segment files grow to, from 4 KiB to 4 GiB. They start at 64 KiB and double,
    /// so a small log is small. Space comes back a segment at a time, and each new one costs a few
    /// syncs; hence the default of 32 MiB.
    pub fn segment_bytes(mut self, bytes: u64) -> Self {
        self.settings.segment_bytes = bytes;
        self
    }

    /// The largest record, up to 1 GiB; 64 MiB by default. A group has the same limit, counting
    /// four more bytes for each record after the first.
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_record_bytes = bytes;
        self
    }

    /// How many bytes may be on their way to the disk before further appends park. The default,
    /// 16 MiB, keeps a fast disk busy. A larger record goes alone.
    pub fn max_waiting_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_waiting_bytes = bytes;
        self
    }

    /// How many flushes may be in flight, from 1 to 16, each on a descriptor of its own. With the
    /// default of 2, one is copied to the kernel while the other waits for the disk.
    pub fn max_flushes(mut self, flushes: usize) -> Self {
        self.settings.max_flushes = flushes;
        self
    }

    /// The retention ceiling: whole segments older than the newest `bytes` are trimmed even if a
    /// consumer lacks them. Materialisers, the stable frontier and pins still hold theirs. Off by
    /// default, since it loses records.
    pub fn retention_bytes(mut self, bytes: u64) -> Self {
        self.settings.retention_bytes = Some(bytes);
        self
    }

    /// How much of the newest durable data is read and checked on opening. Older damage is found
    /// when it is read. The default, 256 MiB, lets a log of any size open quickly.
    pub fn verify_bytes(mut self, bytes: u64) -> Self {
        self.settings.verify_bytes = bytes;
        self
    }

    /// Keeps the log on another disk than [`OsDisk`].
    pub fn disk(mut self, disk: impl Disk) -> Self {
        self.disk = Arc::new(disk);
        self
    }

    /// Adds a target that a shard has [moved to](crate::Shard::move_to_target). The log cannot be
    /// opened without it.
    pub fn target(mut self, target: impl Target) -> Self {
        self.targets.push(Arc::new(target));
        self
    }

    /// Opens the log in `directory`, making it if there is none and recovering it after a crash.
    /// Every record ever acknowledged and not trimmed is there, and all that is there is durable.
    ///
    /// # Errors
    /// [`Error::Locked`] if it is open already, [`Error::Damaged`] if durable data is lost, and
    /// [`Error::Invalid`] for a bad setting.
    pub async fn open(self, directory: impl AsRef<Path>) -> Result<Log> {
        self.check()?;
        let executor = Executor::for_disk(&*self.disk)?;
        executor.run(Log::start(self, directory.as_ref().into(), executor.clone())).await
    }

    /// [`open`](Self::open) for a thread. It needs no runtime.
    pub fn open_blocking(self, directory: impl AsRef<Path>) -> Result<Log> {
        pollster::block_on(self.open(directory))
    }

    fn check(&self) -> Result<()> {
        let settings = &self.settings;
        let limits = [
            ("shards", self.shards.unwrap_or(1) as u64, 1, 1024),
            ("segment_bytes", settings.segment_bytes, 4 << 10, 4 << 30),
            ("max_record_bytes", settings.max_record_bytes as u64, 1, 1 << 30),
            ("max_waiting_bytes", settings.max_waiting_bytes as u64, 1, u64::MAX),
            ("max_flushes", settings.max_flushes as u64, 1, 16),
        ];
        match limits.into_iter().find(|(_, value, min, max)| value < min || value > max) {
            Some((name, value, min, max)) => {
                Err(Error::Invalid(format!("{name} must be from {min} to {max}, not {value}")))
            }
            None => Ok(()),
        }
    }
}
