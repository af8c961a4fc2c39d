//! The memory store's tables.

use std::collections::BTreeMap;

use super::{MemoryStore, page};
use crate::Key;
use crate::store::{Put, Row, Sentinel, StoreError, Table, Tables};

pub(super) type AllTables = BTreeMap<Table, BTreeMap<Key, Rows>>;

/// One key's part of one table.
#[derive(Default)]
pub(super) struct Rows {
    by_index: BTreeMap<u64, Row>,
    floor: u64,
}

impl MemoryStore {
    fn with_rows<T: Default>(&self, table: &Table, key: &Key, read: impl FnOnce(&Rows) -> T) -> T {
        self.tables.lock().get(table).and_then(|keys| keys.get(key)).map(read).unwrap_or_default()
    }

    fn change_rows<T>(&self, table: &Table, key: &Key, change: impl FnOnce(&mut Rows) -> T) -> T {
        change(self.tables.lock().entry(table.clone()).or_default().entry(key.clone()).or_default())
    }
}

impl Tables for MemoryStore {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Result<Option<Row>, StoreError> {
        Ok(self.with_rows(table, key, |rows| rows.by_index.get(&index).cloned()))
    }

    async fn range(
        &self,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        Ok(self.with_rows(table, key, |rows| {
            page(rows.by_index.range(from..).map(|(_, row)| row), limit, |row| row.value.len())
        }))
    }

    async fn put(&self, table: &Table, key: &Key, puts: Vec<Put>) -> Vec<Result<(), StoreError>> {
        self.change_rows(table, key, |rows| {
            let put_one = |put: Put| {
                put.check(rows.by_index.get(&put.row.index).map(|row| row.fence), rows.floor)?;
                rows.by_index.insert(put.row.index, put.row);
                Ok(())
            };
            puts.into_iter().map(put_one).collect()
        })
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Result<(), StoreError> {
        self.change_rows(table, key, |rows| {
            rows.floor = rows.floor.max(floor);
            rows.by_index = rows.by_index.split_off(&rows.floor);
        });
        Ok(())
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Result<(), StoreError> {
        let mut tables = self.tables.lock();
        let row_at = |at: &Sentinel| tables.get(table)?.get(&at.key)?.by_index.get(&at.index);
        if sentinel.is_none_or(|sentinel| sentinel.is(row_at(sentinel))) {
            tables.remove(table);
        }
        Ok(())
    }
}
