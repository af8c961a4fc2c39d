//! Checks a backend against what [`Store`], [`Catalog`] and [`Tables`] promise.
//!
//! Each suite panics at the first broken promise, naming the check. Give each suite a store that
//! it has not run on before, and that nothing else is using. Several suites may share one store.
//! Use a multi-thread runtime with timers, so that racing calls really race.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! let store = fenced_writer::MemoryStore::new();
//! fenced_writer::conformance::store(&store).await;
//! fenced_writer::conformance::catalog(&store).await;
//! fenced_writer::conformance::tables(&store).await;
//! # }
//! ```
//!
//! [`Store`]: crate::store::Store
//! [`Catalog`]: crate::store::Catalog
//! [`Tables`]: crate::store::Tables

/// Runs each check on the store, under its name.
macro_rules! run {
    ($store:expr; $($check:ident),+ $(,)?) => {
        $(super::named(stringify!($check), Box::pin($check($store))).await;)+
    };
}

mod catalog;
mod concurrency;
mod log;
mod store;
mod tables;

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::BoxFuture;

pub use self::catalog::catalog;
pub use self::store::store;
pub use self::tables::tables;
use crate::Key;
use crate::limits::MAX_KEY_BYTES;
use crate::store::StoreError;

async fn named(name: &str, check: BoxFuture<'_, ()>) {
    if let Err(panic) = AssertUnwindSafe(check).catch_unwind().await {
        panic!("conformance check `{name}` failed: {}", ferry::engine::panic_message(&*panic));
    }
}

#[track_caller]
fn assert_refused(verdict: Result<(), StoreError>, what: &str) {
    assert!(matches!(verdict, Err(StoreError::Refused)), "{what} gave {verdict:?}, not a refusal");
}

/// Asserts that one of several racing writes won and the others were refused, and says which.
#[track_caller]
fn sole_winner(verdicts: Vec<Result<(), StoreError>>) -> usize {
    let winners: Vec<usize> = (0..verdicts.len()).filter(|n| verdicts[*n].is_ok()).collect();
    assert_eq!(winners.len(), 1, "racing writes gave {verdicts:?}");
    for verdict in verdicts.into_iter().filter(Result::is_err) {
        assert_refused(verdict, "a write that lost a race");
    }
    winners[0]
}

/// Keys that a careless store would confuse, cut short, reject or execute.
fn odd_keys(prefix: &str) -> Vec<Key> {
    let tails = [
        "",
        "a",
        "A",
        "a ",
        "a\0",
        "a\0\0",
        "a\0b",
        "a\u{1}",
        "a/",
        "a/../b",
        "ab",
        "\u{e9}",
        "e\u{301}",
        "账户",
        "🦀",
        "'; drop table x; --",
        "\"",
        "\\",
        "%",
        "_",
        "\n",
        "\u{10ffff}",
    ];
    // Incompressible, since an index row's limit applies after compression.
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (prefix.len() + 1..MAX_KEY_BYTES).map(|_| random.alphanumeric()).collect();
    let tails =
        tails.into_iter().map(String::from).chain(["0", "1"].map(|last| long.clone() + last));
    tails.map(|tail| format!("{prefix}{tail}").into()).collect()
}
