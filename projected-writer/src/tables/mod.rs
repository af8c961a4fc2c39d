//! Both kinds of view, over any store's [`Tables`].

mod format;
mod record;
mod rows;

use fenced_writer::limits::MAX_KEY_BYTES;
use fenced_writer::store::{Put, Row, Sentinel, StoreError, Table, Tables};
use fenced_writer::{Fence, Key};
use futures::FutureExt;

pub use self::record::RecordTable;
pub use self::rows::RowTable;

/// A value read from a view.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Viewed<V> {
    /// The value.
    pub value: V,
    /// The prefix of the key's log that ends with the last entry that went into the value.
    pub fence: Fence,
}

impl<V> Viewed<V> {
    /// The position of the last entry that went into the value.
    pub fn position(&self) -> u64 {
        self.fence.length - 1
    }
}

/// One view's table.
struct Shelf<T> {
    tables: T,
    name: Table,
}

impl<T: Tables> Shelf<T> {
    async fn get(&self, key: &Key, index: u64) -> Result<Option<Row>, StoreError> {
        // Readers may ask for any text, and a store need take none that cannot have been written.
        if key.len() > MAX_KEY_BYTES {
            return Ok(None);
        }
        self.tables.get(&self.name, key, index).await
    }

    /// Rows of entries only, without those that the view keeps for itself.
    async fn range(&self, key: &Key, from: u64, limit: usize) -> Result<Vec<Row>, StoreError> {
        if key.len() > MAX_KEY_BYTES || from >= format::FENCE_INDEX {
            return Ok(Vec::new());
        }
        let mut rows = self.tables.range(&self.name, key, from, limit).await?;
        rows.retain(|row| row.index < format::FENCE_INDEX);
        Ok(rows)
    }

    fn put(&self, key: &Key, put: Put) -> impl Future<Output = Result<(), StoreError>> {
        self.tables
            .put(&self.name, key, vec![put])
            .map(|verdicts| next_verdict(&mut verdicts.into_iter()))
    }

    /// The stamp is in the table itself, so that whatever empties the table takes it too.
    async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        let key = Key::from(format::STAMP_KEY);
        if let Some(row) = self.get(&key, format::STAMP_INDEX).await? {
            return Ok(format::stamp_of(&row));
        }
        match self.put(&key, Put { expected: None, row: format::stamp_row(fresh) }).await {
            Err(StoreError::Refused) => {
                let winner = self.get(&key, format::STAMP_INDEX).await?;
                winner.as_ref().map(format::stamp_of).ok_or(StoreError::Refused)
            }
            verdict => verdict.map(|()| fresh),
        }
    }

    async fn clear_if(&self, stamp: u64) -> Result<(), StoreError> {
        let Row { index, fence, .. } = format::stamp_row(stamp);
        let sentinel = Sentinel { key: format::STAMP_KEY.into(), index, fence };
        self.tables.clear(&self.name, Some(&sentinel)).await
    }
}

fn next_verdict(
    verdicts: &mut impl Iterator<Item = Result<(), StoreError>>,
) -> Result<(), StoreError> {
    verdicts.next().unwrap_or_else(|| Err(StoreError::unknown("the tables gave no verdict")))
}
