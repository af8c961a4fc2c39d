//! The store's [`Store`] side.

use std::sync::Arc;

use parking_lot::Mutex;

use super::operation::{ReadLog, TakeTurn};
use super::turn::{Ending, Seat};
use super::{PostgresStore, refused_unless};
use crate::store::{Commit, Loaded, Store, StoreError};
use crate::{InputId, Key};

/// What makes a handle exclusive. Its turn begins with its load.
pub(super) struct Turn {
    key: Key,
    seat: Mutex<Option<Seat>>,
}

impl Store for PostgresStore {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        let read = ReadLog::by_id(key, ids);
        let Some(turn) = self.turn_at(key) else {
            return self.shared.log_reads.submit(read).await;
        };
        // It must not wait for its own lock.
        *turn.seat.lock() = None;
        let mut passes = 0;
        loop {
            let attempt = TakeTurn { read: read.clone(), passes };
            if let Some((loaded, seat)) = self.shared.turns.submit(attempt).await? {
                *turn.seat.lock() = Some(seat);
                return Ok(loaded);
            }
            passes += 1;
        }
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let deletes = commit.entries.is_empty();
        let seat = self.turn_at(&commit.key).and_then(|turn| turn.seat.lock().take());
        let in_turn = match seat {
            Some(seat) => Box::pin(seat.commit(commit)).await,
            None => Ending::Missed(commit),
        };
        let applied = match in_turn {
            Ending::Done(applied) => applied,
            Ending::Missed(commit) => self.shared.commits.submit(commit).await,
        };
        if deletes {
            self.shared.purger.wake();
        }
        refused_unless(applied?)
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        self.shared.log_reads.submit(ReadLog::page(key, from, limit)).await
    }

    async fn exclusive(&self, key: &Key) -> Result<Self, StoreError> {
        let turn = Turn { key: key.clone(), seat: Mutex::default() };
        Ok(Self { shared: Arc::clone(&self.shared), turn: Some(Arc::new(turn)) })
    }
}

impl PostgresStore {
    fn turn_at(&self, key: &Key) -> Option<&Turn> {
        self.turn.as_deref().filter(|turn| turn.key == *key)
    }
}
