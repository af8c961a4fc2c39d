//! The store's [`Store`] side, with its exclusive turns.

use std::sync::Arc;

use parking_lot::Mutex;

use super::call::Call;
use super::database::{Durability, Purpose};
use super::operation::{Operation, ReadLog};
use super::transaction::Transaction;
use super::{PostgresStore, refused_unless};
use crate::store::{Commit, Loaded, Store, StoreError};
use crate::{InputId, Key};

/// An open transaction that holds one key's locks.
pub(super) struct Turn {
    key: Key,
    /// Taken out for each call, so that a call that fails or is dropped ends the turn.
    transaction: Mutex<Option<Transaction>>,
}

impl Store for PostgresStore {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        self.read_log(key, ReadLog::by_id(key, ids)).await
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let deletes = commit.entries.is_empty();
        let applied = match self.turn_at(&commit.key) {
            Some((_, transaction)) => Box::pin(commit_in_turn(transaction, commit)).await,
            None => self.shared.commits.submit(commit).await,
        };
        if deletes {
            self.shared.purger.wake();
        }
        refused_unless(applied?)
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        self.read_log(key, ReadLog::page(key, from, limit)).await
    }

    async fn exclusive(&self, key: &Key) -> Result<Self, StoreError> {
        let transaction =
            self.shared.database.transaction(Purpose::Turn, Durability::Synced).await?;
        let (transaction, _) =
            transaction.call(Call::to("take_turn").value(key.as_bytes())).await?;
        let turn = Turn { key: key.clone(), transaction: Mutex::new(Some(transaction)) };
        Ok(Self { shared: Arc::clone(&self.shared), turn: Some(Arc::new(turn)) })
    }
}

impl PostgresStore {
    async fn read_log(&self, key: &Key, read: ReadLog) -> Result<Loaded, StoreError> {
        let Some((turn, transaction)) = self.turn_at(key) else {
            return self.shared.log_reads.submit(read).await;
        };
        let (transaction, rows) = Box::pin(transaction.call(read.call_alone())).await?;
        *turn.transaction.lock() = Some(transaction);
        Ok(read.output_alone(&rows))
    }

    fn turn_at(&self, key: &Key) -> Option<(&Turn, Transaction)> {
        let turn = self.turn.as_deref().filter(|turn| turn.key == *key)?;
        Some((turn, turn.transaction.lock().take()?))
    }
}

async fn commit_in_turn(transaction: Transaction, commit: Commit) -> Result<bool, StoreError> {
    let rows = transaction.commit_after(commit.call_alone()).await?;
    Ok(commit.output_alone(&rows))
}
