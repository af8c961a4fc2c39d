//! What a store keeps for a key, and the rules of a commit.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::StoreError;
use crate::{CommitId, Extent, Fence, InputId, Key};

/// A key's small, current summary. A key that was never written has the default record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// Where the log begins and ends.
    pub extent: Extent,
    /// The time of the latest commit.
    pub time: Micros,
    /// The user's schema version.
    pub version: u32,
    /// The encoded state. Empty unless the key [exists](Extent::exists).
    pub state: Bytes,
}

/// One position of a key's log.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredEntry {
    /// Its place in the log.
    pub position: u64,
    /// The commit that added it.
    pub commit: CommitId,
    /// The time of that commit.
    pub time: Micros,
    /// The id of its input.
    pub id: InputId,
    /// The encoded input and outcome.
    pub payload: Bytes,
}

impl StoredEntry {
    /// The fence of the prefix that ends with this entry.
    pub fn fence(&self) -> Fence {
        Fence { length: self.position + 1, commit: self.commit }
    }
}

/// A key's record with some of its entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loaded {
    /// The record.
    pub record: Record,
    /// The entries that were asked for.
    pub entries: Vec<StoredEntry>,
}

/// One conditional, atomic change to a key.
///
/// A write has entries with distinct ids, at the positions from `expected.length` up to the new
/// fence, all with the new record's commit id and time. A deletion has none: its record is one
/// position longer, with the floor at the fence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit {
    /// The key to change.
    pub key: Key,
    /// The fence that the key must still have.
    pub expected: Fence,
    /// The new record.
    pub record: Record,
    /// The new entries.
    pub entries: Vec<StoredEntry>,
}

impl Commit {
    /// Decides whether this commit may follow a log that ends at `stored`. `is_retained` tells
    /// whether a retained entry of the key has an id.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] if the fence moved or an id exists.
    pub fn check(
        &self,
        stored: Fence,
        mut is_retained: impl FnMut(&InputId) -> bool,
    ) -> Result<(), StoreError> {
        check_commit(self.expected, stored, || self.entries.iter().any(|e| is_retained(&e.id)))
    }

    /// The record to keep: this commit's, but with `stored_floor` if that is higher, since
    /// retention raises the floor without moving the fence. Entries below the floor are gone, and
    /// their ids free again.
    pub fn record_after(&self, stored_floor: Fence) -> Record {
        let mut record = self.record.clone();
        record.extent.floor = record.extent.floor.max(stored_floor);
        record
    }
}

/// The rule of [`Commit::check`], for a store that holds its commits in another form.
#[inline]
pub(crate) fn check_commit(
    expected: Fence,
    stored: Fence,
    an_id_exists: impl FnOnce() -> bool,
) -> Result<(), StoreError> {
    if stored != expected || an_id_exists() {
        return Err(StoreError::Refused);
    }
    Ok(())
}

/// A time as stores keep it: microseconds since 1970. Below 2⁶³.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Micros(pub u64);

impl From<SystemTime> for Micros {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(since.as_micros().min(i64::MAX as u128) as u64)
    }
}

impl From<Micros> for SystemTime {
    fn from(time: Micros) -> Self {
        SystemTime::UNIX_EPOCH + Duration::from_micros(time.0)
    }
}
