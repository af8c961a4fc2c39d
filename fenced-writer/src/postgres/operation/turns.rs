//! Taking turns at contended keys, many in one transaction.

use std::sync::Arc;

use super::{Operation, ReadLog, keys, verdicts};
use crate::postgres::call::Call;
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;
use crate::postgres::turn::Seat;
use crate::store::Loaded;

/// Locks a key and reads it. A statement waits for one key, and passes over any other that is held.
pub(in crate::postgres) struct TakeTurn {
    pub(in crate::postgres) read: ReadLog,
    /// How many statements have passed over it.
    pub(in crate::postgres) passes: u32,
}

impl Operation for TakeTurn {
    /// Nothing if it was passed over.
    type Output = Option<(Loaded, Seat)>;

    const NAME: &str = "postgres_turn";
    const LOCKS: bool = true;
    const LOCKS_RECORD: bool = true;
    const IN_FLIGHT: usize = 1;

    fn subject(&self) -> (&str, &str) {
        self.read.subject()
    }

    fn weight(&self) -> usize {
        self.read.weight()
    }

    async fn run(
        turns: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<Self::Output>, Failure> {
        let purpose =
            if purpose == Purpose::Shared { Purpose::SharedTurn } else { Purpose::AloneTurn };
        let transaction = database.transaction(purpose, Durability::Synced).await?;
        // The one that has waited longest, so that none starves.
        let awaited = turns.iter().max_by_key(|turn| turn.passes);
        let awaited = awaited.map(|turn| turn.subject().0.as_bytes());
        let lock = Call::to("take_turns").value(awaited).array(keys(turns));
        let (transaction, rows) = transaction.call(lock).await?;
        let taken = verdicts(&rows);

        let held = turns.iter().zip(&taken).filter(|(_, taken)| **taken);
        let reads = Vec::from_iter(held.map(|(turn, _)| turn.read.clone()));
        let (transaction, rows) = transaction.call(ReadLog::call(&reads)).await?;
        let seats = Seat::share(transaction, reads.len());
        let mut outputs = ReadLog::outputs(&reads, &rows).into_iter().zip(seats);
        Ok(taken.into_iter().map(|taken| taken.then(|| outputs.next()).flatten()).collect())
    }
}
