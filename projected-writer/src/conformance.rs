//! Checks a view of your own against what the view traits promise.
//!
//! Each suite takes the view, which it clears, and two closures: one makes an input and an outcome
//! for a position, and one reports what a reader of the view sees. It panics at the first fault.

use fenced_writer::store::{Micros, StoreError, StoredEntry};
use fenced_writer::{CommitId, Entry, Fence, Key, Value, codec};
use futures::future::join_all;

use crate::{RecordView, RowView, View};

const RACERS: usize = 8;

/// Checks a whole-record view. `applications` says how many entries a key's data was made from,
/// counting a repeated one again.
pub async fn record_view<I: Value, O: Value>(
    view: impl RecordView<I, O>,
    make: impl Fn(u64) -> (I, O),
    applications: impl AsyncFn(Key) -> u64,
) {
    view.clear().await.expect("clear");
    let (log, other) = (log(&make, 1), log(&make, 2));
    let log: Vec<_> = log.iter().collect();
    for key in keys() {
        let holds = async |fence: Fence, count: u64, story: &str| {
            assert_eq!(view.fence(&key).await.expect("fence"), fence, "{story}, for {key:?}");
            assert_eq!(applications(key.clone()).await, count, "{story}, for {key:?}");
        };
        holds(Fence::START, 0, "a new key must be empty").await;
        refused(view.apply(&key, log[0].fence(), &log[1..2]).await, "an apply past a gap");

        for (expected, entries) in [(Fence::START, &log[..2]), (log[1].fence(), &log[2..4])] {
            let verdicts = join_all((0..RACERS).map(|_| view.apply(&key, expected, entries))).await;
            let winners = verdicts.iter().filter(|verdict| verdict.is_ok()).count();
            assert_eq!(winners, 1, "exactly one of several racing applies must land");
        }
        refused(view.apply(&key, Fence::START, &log[..2]).await, "a late apply");
        refused(view.apply(&key, other[3].fence(), &log[4..5]).await, "another commit's fence");
        refused(view.reset(&key, log[1].fence(), log[4].fence()).await, "a late reset");
        holds(log[3].fence(), 4, "each entry must count once").await;

        view.reset(&key, log[3].fence(), log[4].fence()).await.expect("reset");
        refused(view.apply(&key, Fence::START, &log[..2]).await, "an apply from before a reset");
        refused(view.apply(&key, log[3].fence(), &log[4..5]).await, "an apply across a reset");
        holds(log[4].fence(), 0, "a reset must remove the data and keep the fence").await;
        view.apply(&key, log[4].fence(), &log[5..]).await.expect("an apply after a reset");
        holds(log[5].fence(), 1, "a key must start afresh after a reset").await;
    }
    let unseen = Key::from("deleted before it was seen");
    view.reset(&unseen, Fence::START, log[4].fence()).await.expect("a reset of a new key");
    refused(view.apply(&unseen, Fence::START, &log[..2]).await, "an apply from before a reset");

    clear_takes_the_stamp(&view).await;
    for key in keys() {
        assert_eq!(view.fence(&key).await.expect("fence"), Fence::START, "clear must take fences");
        assert_eq!(applications(key).await, 0, "clear must take the data");
    }
}

/// Checks a row view. `rows` lists the positions of a key's rows in ascending order, and lists one
/// twice if it was written twice.
pub async fn row_view<I: Value, O: Value>(
    view: impl RowView<I, O>,
    make: impl Fn(u64) -> (I, O),
    rows: impl AsyncFn(Key) -> Vec<u64>,
) {
    view.clear().await.expect("clear");
    let (log, other) = (log(&make, 1), log(&make, 2));
    let log: Vec<_> = log.iter().collect();
    for key in keys() {
        let landed = async |entries: &[&Entry<I, O>]| -> Vec<bool> {
            view.insert(&key, entries).await.iter().map(Result::is_ok).collect()
        };
        let fence = async |epoch| view.fence(&key, epoch).await.expect("fence");
        assert_eq!(fence(1).await, Fence::START, "a new key must be empty");

        let with_gap = [log[0], log[2]];
        for verdicts in join_all((0..RACERS).map(|_| landed(&with_gap))).await {
            assert_eq!(verdicts, [true; 2], "a row that is there must be confirmed");
        }
        assert_eq!(rows(key.clone()).await, [0, 2], "each row must be written once");
        assert!(fence(1).await.length <= 1, "the fence must stop at a missing row");

        let mixed = landed(&[log[1], &other[2], log[3]]).await;
        assert_eq!(mixed, [true, false, true], "only another commit's row must be turned away");
        view.advance(&key, 1, log[3].fence()).await.expect("advance");
        view.advance(&key, 1, log[1].fence()).await.expect("a late advance");
        assert_eq!(fence(1).await, log[3].fence(), "the greater fence must stay");

        view.reset(&key, 1, log[4].fence()).await.expect("reset");
        assert_eq!(landed(&[log[3], log[5]]).await, [false, true], "a reset must bar old rows");
        view.reset(&key, 1, log[4].fence()).await.expect("a repeated reset");
        assert_eq!(rows(key.clone()).await, [5], "a reset must remove the rows below it only");
        assert!(fence(1).await >= log[4].fence(), "a reset must save its fence");
        assert_eq!(fence(2).await, Fence::START, "a fence must count only in its own epoch");
    }
    clear_takes_the_stamp(&view).await;
    for key in keys() {
        assert_eq!(
            view.fence(&key, 1).await.expect("fence"),
            Fence::START,
            "clear must take fences"
        );
        assert!(rows(key.clone()).await.is_empty(), "clear must take the rows");
        assert!(view.insert(&key, &log[..1]).await[0].is_ok(), "clear must lift resets");
    }
}

async fn clear_takes_the_stamp(view: &impl View) {
    let stamp = async |fresh| view.stamp(fresh).await.expect("stamp");
    let first = stamp(7).await;
    assert_eq!(stamp(8).await, first, "a stamp must stay");
    view.clear_if(first).await.expect("clear");
    let large = i64::MAX as u64;
    assert_eq!(stamp(large).await, large, "clear must take the stamp");
    view.clear_if(first).await.expect("a late clear");
    assert_eq!(stamp(9).await, large, "a clear for an earlier stamp must do nothing");
    view.clear().await.expect("clear");
}

fn refused(verdict: Result<(), StoreError>, what: &str) {
    assert!(matches!(verdict, Err(StoreError::Refused)), "{what} must be refused: {verdict:?}");
}

/// Keys that a careless view would confuse.
fn keys() -> impl Iterator<Item = Key> {
    let long = "k".repeat(fenced_writer::limits::MAX_KEY_BYTES - 1);
    let short = ["a", "A", "a ", "'; --", "ключ"].map(Key::from);
    short.into_iter().chain(["1", "2"].map(|end| Key::from(format!("{long}{end}"))))
}

/// Six entries. Logs of different `history` differ in their commits, which use the top bit.
fn log<I: Value, O: Value>(make: &impl Fn(u64) -> (I, O), history: u64) -> Vec<Entry<I, O>> {
    let entry = |position: u64| {
        let stored = StoredEntry {
            position,
            commit: CommitId(u64::MAX - 100 * history - position),
            time: Micros(position),
            id: position.into(),
            payload: codec::encode(&make(position)).expect("the entry encodes"),
        };
        Entry::try_from(&stored).expect("the entry decodes")
    };
    (0..6).map(entry).collect()
}
