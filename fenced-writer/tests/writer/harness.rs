//! An account, and short ways to write to it.

use std::time::{Duration, SystemTime};

use fenced_writer::faulty::FaultyStore;
use fenced_writer::store::Store;
use fenced_writer::{Builder, Context, Error, FencedWriter, MemoryStore, Receipt, Value, Write};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub(crate) type TestStore = FaultyStore<MemoryStore>;
pub(crate) type Outcome = Result<i64, Overdraft>;
pub(crate) type Accounts<St = TestStore> = FencedWriter<St, i64, i64, Outcome>;

pub(crate) const KEY: &str = "alice";
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// An amount that spoils the state and then panics, if the balance is odd.
pub(crate) const CURSED: i64 = 666;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overdraft;

pub(crate) fn step(balance: &mut i64, amount: &i64, _: Context) -> Outcome {
    if *amount == CURSED && *balance % 2 == 1 {
        *balance = i64::MIN;
        // Unwinds as a panic does, without the noise.
        std::panic::resume_unwind(Box::new("cursed"));
    }
    if *balance + amount < 0 {
        return Err(Overdraft);
    }
    *balance += amount;
    Ok(*balance)
}

pub(crate) fn store() -> TestStore {
    FaultyStore::new(MemoryStore::new(), 0)
}

/// A clock that follows tokio's, which the tests pause.
pub(crate) fn clock() -> impl Fn() -> SystemTime + Clone + Send + Sync {
    let start = Instant::now();
    move || SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000) + start.elapsed()
}

pub(crate) fn builder<St: Store>(store: &St) -> Builder<St, i64, i64, Outcome> {
    FencedWriter::builder(store.clone(), step)
}

pub(crate) fn accounts<St: Store>(store: &St) -> Accounts<St> {
    builder(store).clock(clock()).build().unwrap()
}

/// Sends one batch to [`KEY`].
pub(crate) async fn batch<St: Store, S: Value + Default, I: Value, O: Value, const N: usize>(
    writer: &FencedWriter<St, S, I, O>,
    writes: [(&str, I); N],
) -> [Result<Receipt<I, O>, Error>; N] {
    let writes = writes.into_iter().map(|(id, input)| Write::new(KEY, id, input)).collect();
    let answers = writer.write(KEY.into(), writes).await.answers;
    answers.try_into().unwrap_or_else(|_| panic!("one answer for each write"))
}

pub(crate) async fn send<St: Store, S: Value + Default, I: Value, O: Value>(
    writer: &FencedWriter<St, S, I, O>,
    id: &str,
    input: I,
) -> Result<Receipt<I, O>, Error> {
    let [answer] = batch(writer, [(id, input)]).await;
    answer
}

/// Sends a batch that only sets the scene.
pub(crate) async fn fill<const N: usize>(writer: &Accounts, writes: [(&str, i64); N]) {
    for answer in batch(writer, writes).await {
        answer.unwrap();
    }
}

/// What matters of a receipt.
#[derive(Debug, PartialEq)]
pub(crate) enum Got<O = Outcome> {
    New(u64, O),
    Replay(u64, O),
}

#[track_caller]
pub(crate) fn got<I, O>(answer: Result<Receipt<I, O>, Error>) -> Got<O> {
    match answer.unwrap() {
        Receipt { entry, replayed: false, .. } => Got::New(entry.position, entry.outcome),
        Receipt { entry, .. } => Got::Replay(entry.position, entry.outcome),
    }
}

macro_rules! assert_fails {
    ($answer:expr, $error:pat) => {
        let error = $answer.map(drop).unwrap_err();
        assert!(matches!(error, $error), "failed with {error:?}");
    };
}
pub(crate) use assert_fails;
