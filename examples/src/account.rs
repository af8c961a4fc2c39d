//! The ledger's rules, and what its two views keep. All of these types are stored.

use fenced_writer::{Context, Entry, Snapshot};
use serde::{Deserialize, Serialize};

/// What became of an amount: the new balance, or why there is none.
pub type Outcome = Result<i64, Refusal>;

/// Why an amount was not booked. A refusal is an entry too, so a resend gets the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It would take this balance below zero.
    #[error("overdraft: the amount would take the balance of {0} below zero")]
    Overdraft(i64),
    /// It would take this balance past `i64::MAX`.
    #[error("overflow: the amount would take the balance of {0} past {max}", max = i64::MAX)]
    Overflow(i64),
}

pub(crate) fn step(balance: &mut i64, amount: &i64, _: Context) -> Outcome {
    match balance.checked_add(*amount) {
        None => Err(Refusal::Overflow(*balance)),
        Some(..0) => Err(Refusal::Overdraft(*balance)),
        Some(sum) => {
            *balance = sum;
            Ok(sum)
        }
    }
}

/// The balance that an entry left, refused or not.
pub(crate) fn balance_after(outcome: Outcome) -> i64 {
    let (Ok(balance) | Err(Refusal::Overdraft(balance) | Refusal::Overflow(balance))) = outcome;
    balance
}

/// The balance that an entry found.
pub(crate) fn balance_before(entry: &Entry<i64, Outcome>) -> i64 {
    let booked = if entry.outcome.is_ok() { entry.input } else { 0 };
    balance_after(entry.outcome).wrapping_sub(booked)
}

/// An account at a glance: the whole-record view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The sum of the accepted amounts.
    pub balance: i64,
    /// How many entries there are, refused ones included.
    pub entries: u64,
}

impl Summary {
    /// What the view holds once it has caught up with `account`.
    pub(crate) fn of(account: &Snapshot<i64>) -> Option<Self> {
        account.state.map(|balance| Self { balance, entries: account.extent.fence.length })
    }

    pub(crate) fn add(&mut self, entry: &Entry<i64, Outcome>) {
        // Any entry can be the first, so that the view can be rebuilt after retention.
        if self.entries == 0 {
            *self = Self { balance: balance_before(entry), entries: entry.position };
        }
        if entry.outcome.is_ok() {
            self.balance += entry.input;
        }
        self.entries += 1;
    }
}

/// One line of an account's statement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Line {
    /// Its place in the account, from 0.
    pub position: u64,
    /// Its idempotency key.
    pub id: String,
    /// The credit, or the debit if negative.
    pub amount: i64,
    /// The balance after it.
    pub balance: i64,
    /// Whether the amount was booked.
    pub accepted: bool,
}

/// A line as the row view keeps it: without field names, which would double its size.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Row(String, i64, i64, bool);

impl Row {
    pub(crate) fn of(entry: &Entry<i64, Outcome>) -> Self {
        let Entry { ref id, input, outcome, .. } = *entry;
        Self(
            id.as_str().map_or_else(|| id.to_string(), str::to_owned),
            input,
            balance_after(outcome),
            outcome.is_ok(),
        )
    }

    pub(crate) fn at(self, position: u64) -> Line {
        let Self(id, amount, balance, accepted) = self;
        Line { position, id, amount, balance, accepted }
    }
}

#[cfg(test)]
mod tests {
    use fenced_writer::codec::decode;

    use super::*;

    #[test]
    fn what_the_first_release_stored_still_decodes() {
        assert_eq!(decode::<Outcome>(b"\x81\xa2Ok\x07").unwrap(), Ok(7));
        let overdraft = decode::<Outcome>(b"\x81\xa3Err\x81\xa9Overdraft\x07").unwrap();
        assert_eq!(overdraft, Err(Refusal::Overdraft(7)));
        let overflow = decode::<Outcome>(b"\x81\xa3Err\x81\xa8Overflow\x07").unwrap();
        assert_eq!(overflow, Err(Refusal::Overflow(7)));
        let summary = decode::<Summary>(b"\x82\xa7balance\x07\xa7entries\x02").unwrap();
        assert_eq!(summary, Summary { balance: 7, entries: 2 });
        assert_eq!(decode::<Row>(b"\x94\xa1a\xff\x07\xc3").unwrap(), Row("a".into(), -1, 7, true));
    }
}
