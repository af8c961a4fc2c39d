//! Deleting a key, across failed commits.

use bytes::Bytes;

use super::Stamp;
use crate::store::{Commit, Record, StoreError};
use crate::{Error, Key};

/// Decides each step of one deletion.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deletion {
    /// The origin of the life that this deletion set out to end.
    target: Option<u64>,
    /// The failure of a commit that may have deleted the key after all, or may yet.
    doubt: Option<StoreError>,
}

impl Deletion {
    /// The commit that deletes the key, or `None` if there is nothing left to do. A key that was
    /// deleted and written again since the first read is left alone.
    pub(crate) fn plan(&mut self, key: &Key, base: &Record, stamp: Stamp) -> Option<Commit> {
        let extent = base.extent;
        if !extent.exists() || *self.target.get_or_insert(extent.origin) != extent.origin {
            return None;
        }
        // The key lives, so a refusal was no echo.
        self.doubt.take_if(|doubt| matches!(doubt, StoreError::Refused));
        let mut record = stamp.record(base, extent.fence.length + 1, base.version, Bytes::new());
        record.extent.origin = record.extent.fence.length;
        record.extent.floor = record.extent.fence;
        Some(Commit { key: key.clone(), expected: extent.fence, record, entries: Vec::new() })
    }

    pub(crate) fn commit_failed(&mut self, error: &StoreError) {
        if let StoreError::Refused | StoreError::Unknown(_) = error {
            self.doubt.get_or_insert_with(|| error.clone());
        }
    }

    /// Whether the key existed when the deletion began.
    pub(crate) fn found_key(&self) -> bool {
        self.target.is_some()
    }

    /// The answer for a deletion that ends with `error`.
    pub(crate) fn give_up(&self, error: Error) -> Error {
        self.doubt.clone().map_or(error, |doubt| Error::Unknown(doubt.into_cause()))
    }
}
