//! Postings and reads over HTTP, recorded for the history checker.

use testkit::history::{Answer, Entry, History, Log};

use crate::harness::{Client, Connection, posting};

pub(crate) const ACCOUNTS: [&str; 4] = ["hot", "warm", "cool", "cold"];

/// A balance with a count of entries; an amount; whether it was accepted, and the balance after.
pub(crate) type Books = History<(i64, u64), i64, (bool, i64)>;

pub(crate) fn step((balance, entries): &mut (i64, u64), amount: &i64) -> (bool, i64) {
    let accepted = *balance + amount >= 0;
    *balance += if accepted { *amount } else { 0 };
    *entries += 1;
    (accepted, *balance)
}

pub(crate) struct Posting {
    pub(crate) account: &'static str,
    pub(crate) id: String,
    pub(crate) amount: i64,
}

/// Returns whether the posting got its answer.
pub(crate) fn send(
    connection: &mut Connection,
    books: &Books,
    Posting { account, id, amount }: &Posting,
) -> bool {
    let call = books.begin(account, id, *amount);
    let Ok(response) = connection.exchange(&posting(account, id, *amount)) else { return false };
    if response.status == 503 {
        return false;
    }
    assert!([201, 202, 409].contains(&response.status), "{response:?}");
    let body = response.json();
    call.end(Answer::Receipt {
        position: body["position"].as_u64().unwrap(),
        outcome: (response.status != 409, body["balance"].as_i64().unwrap()),
        replayed: response.replayed(),
        projected: response.status == 201,
    });
    true
}

pub(crate) fn look(client: &Client, books: &Books, is_final: bool) {
    for account in ACCOUNTS {
        let look = if is_final { books.final_look(account) } else { books.look(account) };
        let summary = client.get(&format!("/accounts/{account}")).json();
        let summary = summary["entries"].as_u64().zip(summary["balance"].as_i64());
        look.record("balances", summary.map(|(entries, balance)| (entries, (balance, entries))));
        let lines = client.lines(account).into_iter();
        let lines: Vec<_> = lines
            .map(|line| {
                Entry::new(line.position, line.id, line.amount, (line.accepted, line.balance))
            })
            .collect();
        if is_final {
            books.final_log(
                account,
                Log::whole(lines, summary.map(|(entries, balance)| (balance, entries))),
            );
        } else if lines.len() as u64 >= summary.map_or(0, |(entries, _)| entries) {
            // A statement ends at its first missing row, so a shorter one is not the whole view.
            look.rows("statements", lines);
        }
    }
}
