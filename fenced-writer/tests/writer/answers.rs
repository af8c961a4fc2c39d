//! What each input is told, when nothing fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fenced_writer::faulty::Call;
use fenced_writer::limits::{MAX_COMMIT_ENTRIES, MAX_INPUT_BYTES};
use fenced_writer::store::Store;
use fenced_writer::{Context, Error, FencedWriter, Write};

use crate::harness::Got::{New, Replay};
use crate::harness::*;

#[tokio::test]
async fn a_b_a_replays_a() {
    let writer = accounts(&store());
    let first = send(&writer, "a", 5).await.unwrap();
    assert_eq!(got(send(&writer, "b", 7).await), New(1, Ok(12)));
    let again = send(&writer, "a", 5).await.unwrap();
    assert!(again.replayed && !first.replayed);
    assert_eq!(again.entry, first.entry);
    assert_eq!(writer.state(KEY).await.unwrap(), Some(12));
}

#[tokio::test]
async fn a_b_a_in_one_batch_replays_a() {
    let writer = accounts(&store());
    let [a, b, again, other, b_again] =
        batch(&writer, [("a", 5), ("b", 7), ("a", 5), ("a", 6), ("b", 7)]).await;
    assert_eq!([a, b].map(got), [New(0, Ok(5)), New(1, Ok(12))]);
    assert_eq!([again, b_again].map(got), [Replay(0, Ok(5)), Replay(1, Ok(12))]);
    assert_fails!(other, Error::Mismatch { position: 0 });
    assert_eq!(writer.state(KEY).await.unwrap(), Some(12));
}

#[tokio::test]
async fn refuse_deposit_resend_gives_the_same_refusal() {
    let writer = accounts(&store());
    let answers = batch(&writer, [("debit", -5), ("deposit", 10)]).await;
    assert_eq!(answers.map(got), [New(0, Err(Overdraft)), New(1, Ok(10))]);
    assert_eq!(got(send(&writer, "debit", -5).await), Replay(0, Err(Overdraft)));
}

#[tokio::test]
async fn a_known_id_with_other_content_is_a_mismatch_and_fails_alone() {
    let writer = accounts(&store());
    fill(&writer, [("z", 1), ("a", 5)]).await;
    let [other, fresh] = batch(&writer, [("a", 6), ("b", 1)]).await;
    assert_fails!(other, Error::Mismatch { position: 1 });
    assert_eq!(got(fresh), New(2, Ok(7)));
}

#[tokio::test]
async fn ids_belong_to_their_key() {
    let lanes = accounts(&store()).into_lanes();
    assert_eq!(got(lanes.submit(Write::new("alice", "a", 5)).await), New(0, Ok(5)));
    assert_eq!(got(lanes.submit(Write::new("bob", "a", 6)).await), New(0, Ok(6)));
}

#[tokio::test]
async fn the_usual_batch_costs_one_write_and_no_read() {
    let store = store();
    let writer = accounts(&store);
    for id in ["a", "b", "c"] {
        send(&writer, id, 1).await.unwrap();
    }
    assert_eq!([Call::Load, Call::Commit].map(|call| store.calls(call)), [1, 3]);
    let stats = writer.stats();
    assert_eq!((stats.loads, stats.commits, stats.entries, stats.refusals), (1, 3, 3, 0));
}

#[tokio::test]
async fn a_stale_cache_gives_no_answer() {
    let store = store();
    let (one, two) = (accounts(&store), accounts(&store));
    send(&one, "a", 1).await.unwrap();
    send(&two, "b", 100).await.unwrap();
    assert_eq!(got(send(&one, "c", -50).await), New(2, Ok(51)), "no overdraft on a guess");
    send(&two, "d", 1).await.unwrap();
    assert_eq!(got(send(&one, "e", CURSED).await), New(4, Ok(52 + CURSED)), "no panic on a guess");
}

#[tokio::test]
async fn the_cache_keeps_to_its_bytes() {
    let store = store();
    let lanes = builder(&store).cache_bytes(20_000).build().unwrap().into_lanes();
    for id in ["a", "b"] {
        for key in 0..1000_u64 {
            lanes.submit(Write::new(key, id, 1)).await.unwrap();
        }
    }
    assert!(store.calls(Call::Load) >= 1900, "a hundred records fit at most");
}

#[tokio::test]
async fn time_is_stored_and_never_goes_back() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let now = Arc::new(AtomicU64::new(50));
    let clock = now.clone();
    let writer =
        FencedWriter::builder(store(), |_: &mut (), _: &(), at: Context| (at.position, at.time))
            .clock(move || at(clock.load(Ordering::Relaxed)))
            .build()
            .unwrap();
    assert_eq!(got(send(&writer, "a", ()).await), New(0, (0, at(50))));
    now.store(40, Ordering::Relaxed);
    assert_eq!(got(send(&writer, "b", ()).await), New(1, (1, at(50))));
    now.store(60, Ordering::Relaxed);
    assert_eq!(send(&writer, "c", ()).await.unwrap().time, at(60));
    assert_eq!(send(&writer, "a", ()).await.unwrap().context(), Context::new(0, at(50)));
}

#[tokio::test]
async fn the_record_does_not_grow_with_the_log() {
    let store = store();
    let writer = accounts(&store);
    let writes = (0..3 * MAX_COMMIT_ENTRIES as u64).map(|id| Write::new(KEY, id, 0));
    writer.write(KEY.into(), writes.collect()).await;
    let last = store.read(&KEY.into(), 3 * MAX_COMMIT_ENTRIES as u64 - 1, 1).await.unwrap();
    assert_eq!((last.record.state.len(), last.entries[0].payload.len()), (1, 7));
}

#[tokio::test]
async fn a_batch_past_the_limits_of_a_commit_goes_in_parts() {
    let store = store();
    let writer = accounts(&store);
    let count = MAX_COMMIT_ENTRIES as u64 + 10;
    let writes = (0..count).chain([0]).map(|id| Write::new(KEY, id, 1));
    let mut written = writer.write(KEY.into(), writes.collect()).await;
    assert_eq!(got(written.answers.pop().unwrap()), Replay(0, Ok(1)));
    for (position, answer) in (0..count).zip(written.answers) {
        assert_eq!(got(answer), New(position, Ok(position as i64 + 1)));
    }
    assert_eq!((written.before, written.after.unwrap().fence.length), (None, count));
    assert_eq!(store.calls(Call::Commit), 2);

    let store = crate::harness::store();
    let lengths = FencedWriter::new(store.clone(), |_: &mut (), text: &String, _| text.len());
    let large = "x".repeat(MAX_INPUT_BYTES - 5);
    let answers = batch(&lengths, ["a", "b", "c", "d", "e"].map(|id| (id, large.clone()))).await;
    assert_eq!(answers.map(got), [0, 1, 2, 3, 4].map(|position| New(position, large.len())));
    assert_eq!(store.calls(Call::Commit), 2);
}

#[tokio::test]
async fn a_batch_says_which_stretch_of_the_log_it_made() {
    let writer = accounts(&store());
    let a = send(&writer, "a", 1).await.unwrap();
    let written =
        writer.write(KEY.into(), ["b", "a", "c"].map(|id| Write::new(KEY, id, 1)).into()).await;
    assert_eq!(written.before.unwrap().fence, a.fence());
    assert_eq!(written.after.unwrap().fence, written.answers[2].as_ref().unwrap().fence());

    let replayed = writer.write(KEY.into(), vec![Write::new(KEY, "a", 1)]).await;
    assert_eq!((replayed.before, replayed.after), (written.after, written.after));
    assert!(writer.write(KEY.into(), Vec::new()).await.answers.is_empty());

    let later = send(&accounts(writer.store()), "by another writer", 1).await.unwrap();
    let invalid = writer.write(KEY.into(), vec![Write::new(KEY, "", 1)]).await;
    assert_eq!(invalid.after.unwrap().fence, later.fence(), "not the cached one");
}
