//! Deleting a key, across failed commits.

use bytes::Bytes;

use super::Stamp;
use super::doubt::{Role, Trail};
use crate::store::{Commit, Record, StoreError};
use crate::{Error, Fence, Key};

/// Decides each step of one deletion.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deletion {
    /// The origin of the life that this deletion set out to end.
    target: Option<u64>,
    trail: Trail,
    /// The fence that the latest commit would have left.
    fence: Fence,
}

impl Deletion {
    /// The commit that deletes the key, or `None` if there is nothing left to do. A key that was
    /// deleted and written again since the first read is left alone.
    pub(crate) fn plan(&mut self, key: &Key, base: &Record, stamp: Stamp) -> Option<Commit> {
        let extent = base.extent;
        if !extent.exists() || *self.target.get_or_insert(extent.origin) != extent.origin {
            return None;
        }
        self.trail.missed(extent);
        let mut record = stamp.record(base, extent.fence.length + 1, base.version, Bytes::new());
        self.fence = record.extent.fence;
        record.extent.origin = self.fence.length;
        record.extent.floor = self.fence;
        Some(Commit { key: key.clone(), expected: extent.fence, record, entries: Vec::new() })
    }

    pub(crate) fn commit_failed(&mut self, error: &StoreError) {
        self.trail.failed(self.fence.commit, Role::Author, self.fence.length - 1, error);
    }

    /// Whether the key existed when the deletion began.
    pub(crate) fn found_key(&self) -> bool {
        self.target.is_some()
    }

    /// The answer for a deletion that ends with `error`.
    pub(crate) fn give_up(&self, error: Error) -> Error {
        self.trail.qualify(error)
    }
}
