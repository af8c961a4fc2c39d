//! Why an embedded store could not be opened, or has stopped.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use tower::BoxError;

use crate::store::{Cause, StoreError};

/// A failure of the embedded store as a whole. Calls through the store traits carry it as the
/// cause of their [`StoreError`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The directory is open elsewhere, in this process or another.
    #[error("{} is in use by another open store", .0.display())]
    Locked(PathBuf),
    /// A later release wrote the directory.
    #[error("the store has format {found}, and this release reads formats up to {supported}")]
    NewerFormat {
        /// The directory's format.
        found: u32,
        /// The newest format that this release reads.
        supported: u32,
    },
    /// Part of the store is missing, out of date or unreadable. Restore a backup.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The write would take the room that the store needs to free space again.
    #[error("the store is out of disk space, or at its disk budget: prune, delete or make room")]
    Full,
    /// The store was closed, or the runtime that opened it has shut down.
    #[error("the store is closed")]
    Closed,
    /// The write-ahead log failed.
    #[error("the log failed: {0}")]
    Log(wal::Error),
    /// The index failed.
    #[error("the index failed: {0}")]
    Index(Cause),
    /// The store's directory could not be used.
    #[error("cannot use {}: {cause}", .path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(super) fn damaged(what: impl fmt::Display) -> Self {
        Self::Damaged(what.to_string())
    }

    pub(super) fn index(cause: impl Into<BoxError>) -> Self {
        Self::Index(cause.into().into())
    }

    pub(super) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(super) fn log(error: wal::Error) -> Self {
        match error {
            wal::Error::Locked(path) => Self::Locked(path),
            wal::Error::Full => Self::Full,
            wal::Error::Closed => Self::Closed,
            wal::Error::Invalid(what) => Self::Invalid(what),
            wal::Error::Damaged(damage) => Self::damaged(damage),
            error => Self::Log(error),
        }
    }

    /// For a call that had no effect.
    pub(super) fn permanent(self) -> StoreError {
        StoreError::Permanent(Arc::new(self))
    }

    /// For a call that could not read what it needed.
    pub(super) fn unread(self) -> StoreError {
        match self {
            Self::Index(_) => StoreError::Later(Arc::new(self)),
            _ => self.permanent(),
        }
    }
}
