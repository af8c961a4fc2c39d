//! Reading states, logs and keys.

use fenced_writer::faulty::{Call, Fault};
use fenced_writer::{Error, Extent, Key, Write};

use crate::harness::*;

#[tokio::test]
async fn a_key_that_was_never_written_has_nothing() {
    let writer = accounts(&store());
    assert_eq!(writer.state(KEY).await.unwrap(), None);
    assert_eq!(writer.extent(KEY).await.unwrap(), Extent::default());
    assert_eq!(writer.entries(KEY, 0, 10).await.unwrap().entries, []);
}

#[tokio::test]
async fn pages_hold_the_entries_that_were_receipts() {
    let writer = accounts(&store());
    let receipts = batch(&writer, [("a", 1), ("b", -5), ("c", 2)]).await.map(|r| r.unwrap().entry);
    assert_eq!(writer.entries(KEY, 0, 2).await.unwrap().entries, receipts[..2]);
    let last = writer.entries(KEY, 2, usize::MAX).await.unwrap();
    assert_eq!((last.extent.fence, &last.entries[..]), (receipts[2].fence(), &receipts[2..]));
    assert_eq!(writer.entries(KEY, u64::MAX, 2).await.unwrap().entries, []);
}

#[tokio::test]
async fn keys_are_listed_in_pages() {
    let writer = accounts(&store());
    for key in ["b", "c", "a"] {
        writer.write(key.into(), vec![Write::new(key, "id", 1)]).await;
    }
    assert_eq!(writer.keys(None, 2).await.unwrap(), ["a", "b"].map(Key::from));
    assert_eq!(writer.keys(Some(&"b".into()), 2).await.unwrap(), ["c".into()]);
}

#[tokio::test(start_paused = true)]
async fn reads_go_past_the_cache_and_retry() {
    let store = store();
    let (one, two) = (accounts(&store), accounts(&store));
    got(send(&one, "a", 1).await);
    got(send(&two, "b", 1).await);
    store.script(Call::Read, [Fault::Throttled, Fault::AnswerLost, Fault::None, Fault::Broken]);
    assert_eq!(one.state(KEY).await.unwrap(), Some(2));
    assert_fails!(one.state(KEY).await, Error::Failed(_));
}
