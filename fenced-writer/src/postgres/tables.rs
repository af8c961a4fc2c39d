//! The store's [`Tables`] side.

use std::iter;

use super::call::{Call, bigint};
use super::operation::{PutRows, ReadRows, Truncate};
use super::{PostgresStore, refused_unless};
use crate::Key;
use crate::store::{Put, Row, Sentinel, StoreError, Table, Tables};

impl Tables for PostgresStore {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Result<Option<Row>, StoreError> {
        let (table, key) = (table.clone(), key.clone());
        let read = ReadRows { table, key, indexes: index..=index, limit: 1 };
        Ok(self.shared.row_reads.submit(read).await?.pop())
    }

    async fn range(
        &self,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let (table, key) = (table.clone(), key.clone());
        self.shared.row_reads.submit(ReadRows { table, key, indexes: from..=u64::MAX, limit }).await
    }

    async fn put(&self, table: &Table, key: &Key, puts: Vec<Put>) -> Vec<Result<(), StoreError>> {
        let count = puts.len();
        if count == 0 {
            return Vec::new();
        }
        let (table, key) = (table.clone(), key.clone());
        match self.shared.puts.submit(PutRows { table, key, puts }).await {
            Ok(written) => written.into_iter().map(refused_unless).collect(),
            Err(error) => vec![Err(error); count],
        }
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Result<(), StoreError> {
        let step = || Truncate { table: table.clone(), key: key.clone(), floor };
        // The first step takes the whole effect. Later ones only give back space.
        let mut finished = self.shared.truncations.submit(step()).await?;
        while !finished {
            finished = self.shared.truncations.submit(step()).await.map_err(StoreError::unknown)?;
        }
        Ok(())
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Result<(), StoreError> {
        self.clear_rows(table.as_bytes(), sentinel).await
    }
}

impl PostgresStore {
    pub(super) async fn clear_rows(
        &self,
        table: &[u8],
        sentinel: Option<&Sentinel>,
    ) -> Result<(), StoreError> {
        let mut next = Some(Vec::new());
        while let Some(start) = next {
            let call = match sentinel {
                None => Call::to("clear_rows").value(table).value(&*start),
                Some(at) => Call::to("clear_rows_if")
                    .value(table)
                    .value(&*start)
                    .value(at.key.as_bytes())
                    .value(bigint(at.index))
                    .fences(iter::once(at.fence)),
            };
            next = self.change(call).await?[0].get(0);
        }
        Ok(())
    }
}
