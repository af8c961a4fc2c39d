//! Committing to logs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Operation, ROW_WEIGHT, keys, owners, verdicts};
use crate::postgres::call::{Call, bigint};
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;
use crate::store::Commit;

/// Decides whether a statement looks its ids up. Leaving them to the unique index is cheaper, but
/// then one known id makes the server undo the whole statement and run it again.
#[derive(Debug, Default)]
pub(in crate::postgres) struct Wariness {
    statements_left: AtomicU32,
}

impl Wariness {
    /// So at most one statement in this many is run twice.
    const STATEMENTS: u32 = 32;

    fn is_wary(&self) -> bool {
        self.statements_left.load(Ordering::Relaxed) > 0
    }

    /// Any refusal may have been a resend, and those come in numbers.
    fn note(&self, applied: &[bool]) {
        let refused = applied.contains(&false);
        self.statements_left.update(Ordering::Relaxed, Ordering::Relaxed, |left| {
            if refused { Self::STATEMENTS } else { left.saturating_sub(1) }
        });
    }
}

impl Operation for Commit {
    /// Whether it was applied.
    type Output = bool;

    const NAME: &str = "postgres_commit";
    const LOCKS: bool = true;
    const LOCKS_RECORD: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    fn weight(&self) -> usize {
        let entries = self.entries.iter().map(|entry| ROW_WEIGHT + entry.payload.len());
        ROW_WEIGHT + self.record.state.len() + entries.sum::<usize>()
    }

    async fn run(
        commits: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<bool>, Failure> {
        let look_up_ids = commits.len() > 1 && database.wariness.is_wary();
        let call = call("try_commits", look_up_ids, commits);
        let applied = verdicts(&database.run(purpose, Durability::Synced, call).await?);
        database.wariness.note(&applied);
        Ok(applied)
    }
}

/// A turn has just looked its ids up, under the lock, so a known one fails the statement. Catching
/// that on the server would take a subtransaction, and make every row's lock a multixact.
pub(in crate::postgres) fn apply_in_turn(commits: &[Commit]) -> Call<'_> {
    call("apply_commits", false, commits)
}

fn call<'a>(function: &'static str, look_up_ids: bool, commits: &'a [Commit]) -> Call<'a> {
    let records = || commits.iter().map(|commit| &commit.record);
    let entries = || commits.iter().flat_map(|commit| &commit.entries);
    Call::to(function)
        .value(look_up_ids)
        .array(keys(commits))
        .fences(commits.iter().map(|commit| commit.expected))
        .fences(records().map(|record| record.extent.fence))
        .array(records().map(|record| bigint(record.extent.origin)))
        .fences(records().map(|record| record.extent.floor))
        .array(records().map(|record| bigint(record.time.0)))
        .array(records().map(|record| i64::from(record.version)))
        .array(records().map(|record| &*record.state))
        .array(owners(commits, |commit| commit.entries.len()))
        .array(entries().map(|entry| bigint(entry.position)))
        .array(entries().map(|entry| entry.id.as_bytes()))
        .array(entries().map(|entry| &*entry.payload))
}
