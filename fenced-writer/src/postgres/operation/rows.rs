//! Reading, writing and truncating the rows of view tables.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Operation, PAGE_ROWS, ROW_WEIGHT, keys, owner_of, owners, page_weight, verdicts};
use crate::Key;
use crate::limits::PAGE_BYTES;
use crate::postgres::call::{Call, bigint, bytes_at, fence_at, number_at};
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;
use crate::store::{Put, Row, Table};

/// Starts a call with the operations' keys and tables.
fn call_with_subjects<'a, O: Operation>(function: &'static str, operations: &'a [O]) -> Call<'a> {
    let tables = operations.iter().map(|operation| operation.subject().1.as_bytes());
    Call::to(function).array(keys(operations)).array(tables)
}

pub(in crate::postgres) struct ReadRows {
    pub(in crate::postgres) table: Table,
    pub(in crate::postgres) key: Key,
    pub(in crate::postgres) indexes: RangeInclusive<u64>,
    pub(in crate::postgres) limit: usize,
}

impl Operation for ReadRows {
    type Output = Vec<Row>;

    const NAME: &str = "postgres_range";
    const LOCKS: bool = false;

    fn subject(&self) -> (&str, &str) {
        (&self.key, &self.table)
    }

    fn weight(&self) -> usize {
        ROW_WEIGHT + page_weight(self.limit.min(PAGE_ROWS))
    }

    async fn run(
        reads: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<Vec<Row>>, Failure> {
        let call = call_with_subjects("read_rows", reads)
            .array(reads.iter().map(|read| bigint(*read.indexes.start())))
            .array(reads.iter().map(|read| bigint(*read.indexes.end())))
            .array(reads.iter().map(|read| bigint(read.limit.min(PAGE_ROWS))))
            .value(bigint(PAGE_BYTES));
        let rows = database.run(purpose, Durability::Unsynced, call).await?;
        let mut pages = vec![Vec::new(); reads.len()];
        for row in &rows {
            let (owner, index) = (owner_of(row), number_at(row, 1));
            // A start past the greatest `bigint` was sent as that.
            if reads[owner].indexes.contains(&index) {
                pages[owner].push(Row {
                    index,
                    fence: fence_at(row, 2, 3),
                    value: bytes_at(row, 4),
                });
            }
        }
        Ok(pages)
    }
}

pub(in crate::postgres) struct PutRows {
    pub(in crate::postgres) table: Table,
    pub(in crate::postgres) key: Key,
    pub(in crate::postgres) puts: Vec<Put>,
}

impl Operation for PutRows {
    /// Whether each row was written.
    type Output = Vec<bool>;

    const NAME: &str = "postgres_put";
    const LOCKS: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, &self.table)
    }

    fn weight(&self) -> usize {
        ROW_WEIGHT + self.puts.iter().map(|put| ROW_WEIGHT + put.row.value.len()).sum::<usize>()
    }

    async fn run(
        operations: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<Vec<bool>>, Failure> {
        let puts = || operations.iter().flat_map(|operation| &operation.puts);
        let call = call_with_subjects("put_rows", operations)
            .array(owners(operations, |operation| operation.puts.len()))
            .array(puts().map(|put| bigint(put.row.index)))
            .array(puts().map(|put| put.expected.map_or(-1, |fence| bigint(fence.length))))
            .array(puts().map(|put| put.expected.unwrap_or_default().commit.0.cast_signed()))
            .fences(puts().map(|put| put.row.fence))
            .array(puts().map(|put| &*put.row.value));
        let rows = database.run(purpose, Durability::Synced, call).await?;
        let mut written = verdicts(&rows).into_iter();
        let take = |operation: &Self| written.by_ref().take(operation.puts.len()).collect();
        Ok(operations.iter().map(take).collect())
    }
}

pub(in crate::postgres) struct Truncate {
    pub(in crate::postgres) table: Table,
    pub(in crate::postgres) key: Key,
    pub(in crate::postgres) floor: u64,
}

impl Operation for Truncate {
    /// Whether the rows below the floor are deleted as well as hidden.
    type Output = bool;

    const NAME: &str = "postgres_truncate";
    const LOCKS: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, &self.table)
    }

    async fn run(
        operations: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<bool>, Failure> {
        let call = call_with_subjects("truncate_rows", operations)
            .array(operations.iter().map(|operation| bigint(operation.floor)));
        let rows = database.run(purpose, Durability::Synced, call).await?;
        Ok(verdicts(&rows))
    }
}
