//! Reading the fences of a view over the user's tables, and moving them along with the user's SQL.
//! All the operations of a batch belong to one view.

use std::sync::Arc;

use super::{Operation, ROW_WEIGHT, keys, owner_of, verdicts};
use crate::postgres::call::{Call, fence_at};
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;
use crate::postgres::statements::Sql;
use crate::store::Table;
use crate::{Fence, Key};

pub(in crate::postgres) struct ReadFence {
    pub(in crate::postgres) view: Table,
    pub(in crate::postgres) key: Key,
}

impl Operation for ReadFence {
    type Output = Fence;

    const NAME: &str = "postgres_fence";
    const LOCKS: bool = false;

    fn subject(&self) -> (&str, &str) {
        (&self.key, &self.view)
    }

    async fn run(
        reads: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<Fence>, Failure> {
        let call = Call::to("read_fences").value(reads[0].view.as_bytes()).array(keys(reads));
        let rows = database.run(purpose, Durability::Unsynced, call).await?;
        let mut fences = vec![Fence::START; reads.len()];
        for row in &rows {
            fences[owner_of(row)] = fence_at(row, 1, 2);
        }
        Ok(fences)
    }
}

pub(in crate::postgres) struct MoveFence {
    pub(in crate::postgres) view: Table,
    pub(in crate::postgres) key: Key,
    pub(in crate::postgres) expected: Fence,
    pub(in crate::postgres) to: Fence,
    pub(in crate::postgres) sql: Sql,
}

impl Operation for MoveFence {
    /// Whether the fence moved and the SQL ran.
    type Output = bool;

    const NAME: &str = "postgres_sql";
    const LOCKS: bool = true;
    // The server runs a view's batches one at a time.
    const IN_FLIGHT: usize = 2;

    fn subject(&self) -> (&str, &str) {
        (&self.key, &self.view)
    }

    fn weight(&self) -> usize {
        (1 + self.sql.len()) * 8 * ROW_WEIGHT
    }

    async fn run(
        moves: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<bool>, Failure> {
        let (purpose, limit) = match purpose {
            Purpose::Shared => (Purpose::SharedSql, database.timeout / 4),
            _ => (Purpose::AloneSql, database.timeout),
        };
        let transaction = database.transaction(purpose, Durability::Synced).await?;
        let call = Call::to("move_fences")
            .value(moves[0].view.as_bytes())
            .array(keys(moves))
            .fences(moves.iter().map(|step| step.expected))
            .fences(moves.iter().map(|step| step.to));
        let (transaction, rows) = transaction.call(call).await?;
        let moved = verdicts(&rows);
        let scripts = moves.iter().map(|step| &step.sql).enumerate();
        let scripts = Vec::from_iter(scripts.filter(|(place, _)| moved[*place]));
        transaction.commit_after_sql(&scripts, limit).await?;
        Ok(moved)
    }
}
