//! Storage for views.

use bytes::Bytes;

use super::StoreError;
use crate::{Fence, Key};

/// The name of a table: any text within the limit for keys. A table needs no creating.
pub type Table = Key;

/// Named tables of rows, each row found by a key and an index. A handle: clones share the tables.
pub trait Tables: Clone + Send + Sync + 'static {
    /// The row of `key` at `index`.
    fn get(
        &self,
        table: &Table,
        key: &Key,
        index: u64,
    ) -> impl Future<Output = Result<Option<Row>, StoreError>> + Send;

    /// Up to `limit` rows of `key`, by ascending index, starting at `from`.
    ///
    /// A page may end early (see [`PAGE_BYTES`](crate::limits::PAGE_BYTES)), but is empty only if
    /// `limit` is zero or there is no such row.
    fn range(
        &self,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<Row>, StoreError>> + Send;

    /// Writes rows of `key`, and returns a verdict for each, in order. `Ok` means durable, and
    /// [`StoreError::Refused`] that [`Put::check`] failed. Some rows may land and others not.
    ///
    /// Indexes are distinct, and the call is within the [limits](crate::limits) of a commit.
    fn put(
        &self,
        table: &Table,
        key: &Key,
        puts: Vec<Put>,
    ) -> impl Future<Output = Vec<Result<(), StoreError>>> + Send;

    /// Durably removes the rows of `key` below the index `floor`, and refuses every later put
    /// below it, so that a late write cannot bring one back. A floor never falls.
    fn truncate(
        &self,
        table: &Table,
        key: &Key,
        floor: u64,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Durably removes all of a table's rows and floors. A call that fails may have removed some.
    ///
    /// With a `sentinel`, it removes nothing unless that row is there, and removes that row last.
    /// So once one such call has succeeded, no other has any effect, however late it comes.
    fn clear(
        &self,
        table: &Table,
        sentinel: Option<&Sentinel>,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// The row that a [`Tables::clear`] depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sentinel {
    /// Its key.
    pub key: Key,
    /// Its index.
    pub index: u64,
    /// The fence that it must have.
    pub fence: Fence,
}

impl Sentinel {
    /// Whether the row `found` in its place is the sentinel.
    pub fn is(&self, found: Option<&Row>) -> bool {
        found.is_some_and(|row| row.fence == self.fence)
    }
}

/// One row of a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    /// Its place among its key's rows. Below 2⁶³.
    pub index: u64,
    /// The prefix of the key's log that the value was made from.
    pub fence: Fence,
    /// The encoded value.
    pub value: Bytes,
}

/// A conditional write of one row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Put {
    /// The fence that the stored row must have, or `None` if there must be no row.
    pub expected: Option<Fence>,
    /// The row to write.
    pub row: Row,
}

impl Put {
    /// Decides whether this put may land, given the fence of the row now at its index and the
    /// key's floor in the table.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] if the row is not the expected one, or lies below the floor.
    pub fn check(&self, stored: Option<Fence>, floor: u64) -> Result<(), StoreError> {
        check_put(self.expected, self.row.index, stored, floor)
    }
}

/// The rule of [`Put::check`], for a store that holds its puts in another form.
#[inline]
pub(crate) fn check_put(
    expected: Option<Fence>,
    index: u64,
    stored: Option<Fence>,
    floor: u64,
) -> Result<(), StoreError> {
    if stored != expected || index < floor {
        return Err(StoreError::Refused);
    }
    Ok(())
}
