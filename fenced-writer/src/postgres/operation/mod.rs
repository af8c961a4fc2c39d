//! The operations that share statements: how a batch of each kind becomes a call, and back.

mod commits;
mod fences;
mod logs;
mod rows;
mod turns;

use std::iter;
use std::sync::Arc;

pub(super) use commits::{Wariness, apply_in_turn};
pub(super) use fences::{MoveFence, ReadFence};
pub(super) use logs::{Advance, ReadLog};
pub(super) use rows::{PutRows, ReadRows, Truncate};
use tokio_postgres::Row;
pub(super) use turns::TakeTurn;

use super::database::{Database, Purpose};
use super::failure::Failure;

/// The most that one statement carries, in bytes, unless one operation alone is heavier.
pub(super) const STATEMENT_WEIGHT: usize = 8 << 20;

/// What a row weighs apart from its bytes, so that a statement's work is bounded as well.
const ROW_WEIGHT: usize = 1024;

/// The most rows in a page.
const PAGE_ROWS: usize = 16384;

pub(super) trait Operation: Sized + Send + Sync + 'static {
    type Output: Send + 'static;

    /// The batcher's name in spans and metrics.
    const NAME: &str;
    /// Whether it locks its subject, so that a statement may hold only one for each.
    const LOCKS: bool;
    /// Whether what it locks is its key's record, which can be watched without waiting for it.
    const LOCKS_RECORD: bool = false;
    /// How many shared statements of this kind one process runs at once.
    const IN_FLIGHT: usize = 3;

    /// Its key and its view table, if any. Statements are sorted by this.
    fn subject(&self) -> (&str, &str);

    fn weight(&self) -> usize {
        ROW_WEIGHT
    }

    /// Runs the operations in one transaction, for [`Purpose::Shared`] or [`Purpose::Alone`], and
    /// gives an output for each.
    fn run(
        operations: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> impl Future<Output = Result<Vec<Self::Output>, Failure>> + Send;
}

/// The answer of a function that returns one array, with a boolean for each thing asked of it.
pub(super) fn verdicts(rows: &[Row]) -> Vec<bool> {
    rows[0].get(0)
}

pub(super) fn keys<O: Operation>(operations: &[O]) -> impl Iterator<Item = &[u8]> {
    operations.iter().map(|operation| operation.subject().0.as_bytes())
}

/// For each part of each operation, that operation's number in SQL's arrays.
fn owners<O>(operations: &[O], parts: fn(&O) -> usize) -> impl Iterator<Item = i32> {
    operations.iter().zip(1..).flat_map(move |(operation, n)| iter::repeat_n(n, parts(operation)))
}

/// The place of the operation that a row answers.
fn owner_of(row: &Row) -> usize {
    row.get::<_, i32>(0) as usize - 1
}

/// Most pages come back far shorter than their limit, so a row asked for weighs less than one sent.
fn page_weight(limit: usize) -> usize {
    limit * (ROW_WEIGHT / 8)
}
