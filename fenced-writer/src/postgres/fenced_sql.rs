//! Runs the user's SQL exactly once, under a fence for each key.

use std::fmt;

use super::batcher::Batcher;
use super::call::{Call, bigint, number_at};
use super::database::{Durability, Purpose};
use super::operation::{MoveFence, ReadFence};
use super::{PostgresStore, Sql, refused_unless};
use crate::store::{StoreError, Table};
use crate::{Fence, Key};

/// A fence for each key that moves in one transaction with your own SQL. It is what
/// `projected_writer::SqlView` is built on, and most programs want that instead.
pub struct FencedSql {
    store: PostgresStore,
    view: Table,
    reads: Batcher<ReadFence>,
    moves: Batcher<MoveFence>,
}

impl FencedSql {
    /// The fences kept in `store` under the name `view`.
    pub fn new(store: &PostgresStore, view: impl Into<Table>) -> Self {
        let database = &store.shared.database;
        let (reads, moves) = (Batcher::new(database), Batcher::new(database));
        Self { store: store.clone(), view: view.into(), reads, moves }
    }

    /// The key's fence, or [`Fence::START`] if it has none.
    ///
    /// # Errors
    ///
    /// The database's failure.
    pub async fn fence(&self, key: &Key) -> Result<Fence, StoreError> {
        self.reads.submit(ReadFence { view: self.view.clone(), key: key.clone() }).await
    }

    /// Durably runs `sql` and moves the key's fence to `to`, or does neither. Other keys' SQL may
    /// share the transaction, but its failure is never this key's.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] unless the fence is `expected`, and [`StoreError::Permanent`] if the
    /// SQL is at fault.
    pub async fn run(
        &self,
        key: &Key,
        expected: Fence,
        to: Fence,
        sql: Sql,
    ) -> Result<(), StoreError> {
        sql.check()?;
        let step = MoveFence { view: self.view.clone(), key: key.clone(), expected, to, sql };
        refused_unless(self.moves.submit(step).await?)
    }

    /// Runs `sql` and forgets every fence and the stamp, atomically, while no [`run`](Self::run) is
    /// under way. It does nothing unless the [stamp](Self::stamp) is `stamp`.
    ///
    /// # Errors
    ///
    /// The database's failure, or [`StoreError::Permanent`] if the SQL is at fault.
    pub async fn clear_if(&self, stamp: u64, sql: Sql) -> Result<(), StoreError> {
        sql.check()?;
        let database = &self.store.shared.database;
        let transaction = database.transaction(Purpose::AloneSql, Durability::Synced).await?;
        let call = Call::to("begin_epoch_if").value(self.view.as_bytes()).value(bigint(stamp));
        let (transaction, rows) = transaction.call(call).await?;
        let Some(old_fences) = rows[0].get::<_, Option<Vec<u8>>>(0) else {
            return Ok(transaction.commit().await?);
        };
        transaction.commit_after_sql(&[(0, &sql)], database.timeout).await?;

        // The old fences count for nothing now, so nobody need wait for their space.
        let store = self.store.clone();
        tokio::spawn(async move {
            if let Err(error) = store.clear_rows(&old_fences, None).await {
                tracing::warn!(%error, "could not delete a cleared view's old fences");
            }
        });
        Ok(())
    }

    /// The number kept with the fences, which becomes `fresh` (below 2⁶³) if there is none.
    ///
    /// # Errors
    ///
    /// The database's failure.
    pub async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        let call = Call::to("stamp_sql_view").value(self.view.as_bytes()).value(bigint(fresh));
        Ok(number_at(&self.store.change(call).await?[0], 0))
    }
}

impl fmt::Debug for FencedSql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FencedSql").field("view", &self.view).finish_non_exhaustive()
    }
}
