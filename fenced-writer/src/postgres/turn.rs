//! An open transaction that holds several keys' locks, until their commits can go in one statement.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::operation::{Operation, STATEMENT_WEIGHT, apply_in_turn, verdicts};
use super::transaction::Transaction;
use crate::store::{Commit, StoreError};

/// How long the other keys wait for one whose writer is slow. It is less than a shared statement
/// waits for their locks.
const PATIENCE: Duration = Duration::from_millis(50);

/// One key's place in the transaction. Dropping it gives the place up.
pub(super) struct Seat(mpsc::UnboundedSender<(Commit, Reply)>);

type Reply = oneshot::Sender<Ending>;

pub(super) enum Ending {
    /// Whether the commit was applied.
    Done(Result<bool, StoreError>),
    /// The turn ended without this commit, which may still be sent like any other.
    Missed(Commit),
}

impl Seat {
    /// Hands the transaction to a task, which ends it once it has heard from every seat.
    pub(super) fn share(transaction: Transaction, seats: usize) -> Vec<Self> {
        let (seat, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(async move { finish(transaction, gather(arrivals, seats).await).await });
        (0..seats).map(|_| Self(seat.clone())).collect()
    }

    pub(super) async fn commit(self, commit: Commit) -> Ending {
        let (reply, ending) = oneshot::channel();
        let sent = self.0.send((commit, reply));
        // The gathering ends when no seat is left.
        drop(self);
        match sent {
            Ok(()) => {
                ending.await.unwrap_or_else(|lost| Ending::Done(Err(StoreError::unknown(lost))))
            }
            Err(late) => Ending::Missed(late.0.0),
        }
    }
}

/// The commits that come in time and fit in one statement, in key order.
async fn gather(
    mut arrivals: mpsc::UnboundedReceiver<(Commit, Reply)>,
    seats: usize,
) -> Vec<(Commit, Reply)> {
    let mut gathered = Vec::with_capacity(seats);
    // A lone seat keeps no neighbour waiting. The server's timeout bounds it for other processes.
    let patience = if seats > 1 { PATIENCE } else { Duration::MAX };
    let all = async { while arrivals.recv_many(&mut gathered, seats).await > 0 {} };
    if timeout(patience, all).await.is_err() {
        arrivals.close();
        arrivals.recv_many(&mut gathered, seats).await;
    }

    let mut weight = 0;
    let too_heavy = gathered.iter().position(|(commit, _)| {
        weight += commit.weight();
        weight > STATEMENT_WEIGHT
    });
    if let Some(first) = too_heavy {
        hand_back(gathered.drain(first.max(1)..));
    }
    gathered.sort_unstable_by(|(a, _), (b, _)| a.key.cmp(&b.key));
    gathered
}

async fn finish(transaction: Transaction, gathered: Vec<(Commit, Reply)>) {
    if gathered.is_empty() {
        return;
    }
    let (commits, replies): (Vec<_>, Vec<_>) = gathered.into_iter().unzip();
    let applied = match transaction.commit_after(apply_in_turn(&commits)).await {
        Ok(rows) => verdicts(&rows).into_iter().map(Ok).collect(),
        // The shared statements find out whose fault it was.
        Err(failure) if failure.may_concern_one_key() => {
            return hand_back(commits.into_iter().zip(replies));
        }
        Err(failure) => vec![Err(StoreError::from(failure)); commits.len()],
    };
    for (reply, applied) in replies.into_iter().zip(applied) {
        // The caller may have left.
        let _ = reply.send(Ending::Done(applied));
    }
}

fn hand_back(commits: impl Iterator<Item = (Commit, Reply)>) {
    for (commit, reply) in commits {
        let _ = reply.send(Ending::Missed(commit));
    }
}
