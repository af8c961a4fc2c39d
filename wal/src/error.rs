//! What can go wrong, sorted by what the caller does next.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// The result of a call on the log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. An append that fails was surely not made, unless the error is
/// [`Unknown`](Self::Unknown).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The disk has no room. Reading and trimming still work; try again once there is room.
    #[error("the disk is full")]
    Full,
    /// The record or group is above [`max_record_bytes`](crate::Builder::max_record_bytes).
    #[error("an append of {size} bytes is above the limit of {limit}")]
    TooLarge {
        /// The size of what was refused.
        size: usize,
        /// The largest size allowed.
        limit: usize,
    },
    /// The log is draining or closed.
    #[error("the log is draining or closed")]
    Closed,
    /// The shard has stopped for the given cause, and this call changed nothing. Reopen the log.
    #[error("the shard has stopped: {0}")]
    Stopped(Arc<Error>),
    /// The shard stopped while this call was being written. Reopen the log to see if it landed.
    #[error("the write may or may not be on disk: {0}")]
    Unknown(Arc<Error>),
    /// The offset is no longer retained.
    #[error("the offset has been trimmed; the first retained one is {first}")]
    Trimmed {
        /// The first retained offset.
        first: u64,
    },
    /// The offset is past the end of what is durable.
    #[error("the offset is beyond the watermark, {watermark}")]
    BeyondWatermark {
        /// The offset after the last durable record.
        watermark: u64,
    },
    /// Data known to be durable is wrong or missing. No file was changed.
    #[error("{0}")]
    Damaged(Arc<Damage>),
    /// The directory is in use by another process, or another log in this one.
    #[error("{} is already open, in this process or another", .0.display())]
    Locked(PathBuf),
    /// A later release wrote this file.
    #[error("{} has format version {version}, which is newer than this release", file.display())]
    NewerFormat {
        /// The file that was refused.
        file: PathBuf,
        /// Its format version.
        version: u32,
    },
    /// A setting or an argument was refused.
    #[error("{0}")]
    Invalid(String),
    /// A move was refused or abandoned.
    #[error("the shard was not moved: {0}")]
    NotMoved(String),
    /// A call to the disk failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The disk's error.
        cause: Arc<io::Error>,
    },
}

impl Error {
    /// Whether what the failed call wrote may be there when the log is reopened.
    pub fn may_be_durable(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { action, path: path.into(), cause: Arc::new(cause) }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    /// Damage to a file as a whole.
    pub(crate) fn damaged(file: PathBuf, reason: &'static str) -> Self {
        Damage { file, position: 0, offset: None, reason }.into()
    }
}

/// Where durable data is damaged, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The damaged or missing file.
    pub file: PathBuf,
    /// The byte in that file at which the damaged frame starts.
    pub position: u64,
    /// The first record that cannot be read, where that is known.
    pub offset: Option<u64>,
    /// What is wrong.
    pub reason: &'static str,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged at byte {}", self.file.display(), self.position)?;
        if let Some(offset) = self.offset {
            write!(f, ", offset {offset}")?;
        }
        write!(f, ": {}", self.reason)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Arc::new(damage))
    }
}
