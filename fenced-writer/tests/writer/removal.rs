//! Retention and deletion.

use std::time::Duration;

use fenced_writer::faulty::{Call, Fault};
use fenced_writer::{Error, Retention, Write};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::harness::Got::{New, Replay};
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn ids_are_remembered_as_long_as_their_entries_and_the_state_stays() {
    let store = store();
    let (writer, retention) = (accounts(&store), Retention::by_age(10 * SECOND).unwrap());
    got(send(&writer, "old", 1).await);
    sleep(6 * SECOND).await;
    got(send(&writer, "young", 2).await);
    sleep(6 * SECOND).await;
    assert_eq!(writer.prune(retention).await.unwrap(), 1);

    let error = writer.entries(KEY, 0, 10).await.unwrap_err();
    assert_eq!(error.to_string(), "the entries before position 1 are no longer retained");
    assert_eq!(got(send(&writer, "old", 1).await), New(2, Ok(4)));
    assert_eq!(writer.stats().refusals, 0, "pruning does not move the fence");
    assert_eq!(got(send(&writer, "young", 2).await), Replay(1, Ok(3)));
}

#[tokio::test(start_paused = true)]
async fn the_minimum_age_outranks_the_count() {
    let writer = accounts(&store());
    let retention = Retention::by_count(1, 10 * SECOND).unwrap();
    fill(&writer, [("a", 1), ("b", 1), ("c", 1)]).await;
    assert_eq!(writer.prune(retention).await.unwrap(), 0);
    sleep(11 * SECOND).await;
    let or_old = retention.and_by_age(20 * SECOND).unwrap();
    assert_eq!(writer.prune(or_old).await.unwrap(), 2);
    sleep(10 * SECOND).await;
    assert_eq!(writer.prune(retention).await.unwrap(), 0);
    assert_eq!(writer.prune(or_old).await.unwrap(), 1);
    assert_eq!(writer.state(KEY).await.unwrap(), Some(3));
}

#[tokio::test(start_paused = true)]
async fn the_background_task_reaches_every_key_outlives_a_failure_and_stops() {
    let store = store();
    let (writer, stop) = (accounts(&store), CancellationToken::new());
    for key in 0..600_u64 {
        writer.write(key.into(), vec![Write::new(key, "a", 1)]).await;
    }
    store.script(Call::Write, [Fault::Broken]);
    let task =
        tokio::spawn(writer.prune_until(Retention::by_age(4 * SECOND).unwrap(), stop.clone()));
    sleep(6 * SECOND).await;
    for key in 0..600_u64 {
        assert_eq!(writer.extent(key).await.unwrap().floor.length, 1);
    }
    stop.cancel();
    task.await.unwrap();
}

#[tokio::test]
async fn extreme_retentions_work_or_are_refused_by_name() {
    let refusal = |retention: Result<Retention, Error>| retention.unwrap_err().to_string();
    assert!(refusal(Retention::by_age(SECOND / 2)).contains("max_age"));
    assert!(refusal(Retention::by_count(5, Duration::ZERO)).contains("min_age"));
    assert!(
        refusal(Retention::by_count(5, SECOND).unwrap().and_by_age(SECOND / 2)).contains("min_age")
    );
    let writer = accounts(&store());
    got(send(&writer, "a", 1).await);
    for retention in [Retention::by_age(Duration::MAX), Retention::by_count(u64::MAX, SECOND)] {
        assert_eq!(writer.prune(retention.unwrap()).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_deleted_key_starts_afresh_past_its_old_positions() {
    let store = store();
    let (writer, stale) = (accounts(&store), accounts(&store));
    assert!(!writer.delete(KEY).await.unwrap());
    got(send(&stale, "a", 100).await);
    assert!(writer.delete(KEY).await.unwrap());
    assert!(!writer.delete(KEY).await.unwrap());
    assert_eq!(writer.state(KEY).await.unwrap(), None);
    assert_eq!(writer.keys(None, 1).await.unwrap(), []);
    assert_fails!(writer.entries(KEY, 0, 1).await, Error::NotRetained { .. });
    assert_eq!(got(send(&stale, "a", 1).await), New(2, Ok(1)), "the cached 100 is gone");
}

#[tokio::test(start_paused = true)]
async fn a_late_commit_cannot_bring_a_deleted_key_back() {
    let store = store();
    let (writer, slow) = (accounts(&store), builder(&store).retry_budget(Duration::ZERO));
    store.script(Call::Commit, [Fault::Late(SECOND)]);
    assert_fails!(send(&slow.build().unwrap(), "late create", 1).await, Error::Unknown(_));
    got(send(&writer, "a", 1).await);
    writer.delete(KEY).await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(writer.state(KEY).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_retry_cannot_bring_a_deleted_key_back() {
    for fault in [Fault::AnswerLost, Fault::Echoed] {
        let store = store();
        let (writer, other) = (accounts(&store), accounts(store.inner()));
        store.script(Call::Commit, [fault]);
        store.script(Call::Load, [Fault::None, Fault::Throttled]);
        let (answer, deleted) = tokio::join!(biased; send(&writer, "a", 1), other.delete(KEY));
        assert!(deleted.unwrap());
        assert_fails!(answer, Error::Unknown(_));
        assert_eq!(writer.state(KEY).await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_outlasts_retention_does_not_apply_its_input_again() {
    let store = store();
    let writer = accounts(&store);
    store.script(Call::Commit, [Fault::Echoed]);
    store.script(Call::Load, [Fault::None].into_iter().chain([Fault::Throttled; 14]));
    let stop = CancellationToken::new();
    tokio::spawn(writer.prune_until(Retention::by_age(SECOND).unwrap(), stop));
    assert_fails!(send(&writer, "a", 1).await, Error::Unknown(_));
    assert_eq!(writer.state(KEY).await.unwrap(), Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_cache_from_before_the_floor_raises_no_doubt() {
    let store = store();
    let writer = accounts(&store);
    got(send(&writer, "a", 1).await);
    fill(&accounts(&store), [("b", 1), ("c", 1)]).await;
    sleep(2 * SECOND).await;
    assert_eq!(writer.prune(Retention::by_age(SECOND).unwrap()).await.unwrap(), 3);
    assert_eq!(got(send(&writer, "d", 1).await), New(3, Ok(4)));

    // Nor does a slow read, where nothing was removed.
    got(send(&writer, "alone, so that it guesses again", 1).await);
    got(send(&accounts(&store), "e", 1).await);
    store.script(Call::Load, [Fault::Throttled; 14]);
    store.script(Call::Commit, [Fault::None, Fault::Broken]);
    assert_fails!(send(&writer, "f", 1).await, Error::Failed(_));
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_was_found_and_then_deleted_is_not_made_again() {
    let store = store();
    let writer = builder(&store).store_timeout(2 * SECOND).build().unwrap();
    let other = accounts(store.inner());
    got(send(&other, "odd", 1).await);
    // "a" lands unacknowledged. The retry finds it, and has "c" to commit now that the balance is
    // even, whose answer is overdue only after the key is gone.
    store.script(Call::Commit, [Fault::AnswerLost, Fault::Hangs]);
    let meddling = async {
        got(send(&other, "even", 1).await);
        sleep(SECOND).await;
        other.delete(KEY).await.unwrap();
    };
    let ([a, c], ()) = tokio::join!(biased; batch(&writer, [("a", 2), ("c", CURSED)]), meddling);
    assert_fails!(a, Error::Unknown(_));
    assert_fails!(c, Error::Unknown(_));
    assert_eq!(writer.state(KEY).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_retried_deletion_spares_the_keys_next_life() {
    let store = store();
    let (writer, other) = (accounts(&store), accounts(store.inner()));
    got(send(&other, "a", 1).await);
    store.script(Call::Commit, [Fault::AnswerLost]);
    let (deleted, reborn) = tokio::join!(biased; writer.delete(KEY), send(&other, "b", 7));
    assert!(deleted.unwrap());
    assert_eq!(got(reborn), New(2, Ok(7)));
    assert_eq!(writer.state(KEY).await.unwrap(), Some(7));
}

#[tokio::test(start_paused = true)]
async fn a_failed_deletion_says_whether_it_may_have_happened() {
    let store = store();
    let writer = accounts(&store);
    got(send(&writer, "a", 1).await);
    store.script(Call::Commit, [Fault::Broken, Fault::RequestLost, Fault::Broken]);
    assert_fails!(writer.delete(KEY).await, Error::Failed(_));
    assert_fails!(writer.delete(KEY).await, Error::Unknown(_));

    // A rival writes between the deletion's read and its commit, so the refusal is no echo.
    let rival = accounts(store.inner());
    store.randomly(0.0, SECOND);
    store.script(Call::Commit, [Fault::None, Fault::Broken]);
    let rivalry = async {
        for id in 0..400 {
            sleep(SECOND / 100).await;
            got(send(&rival, &id.to_string(), 1).await);
        }
    };
    assert_fails!(tokio::join!(writer.delete(KEY), rivalry).0, Error::Failed(_));

    store.script(Call::Commit, [Fault::Echoed]);
    store.script(Call::Load, [Fault::None, Fault::Broken]);
    assert_fails!(writer.delete(KEY).await, Error::Unknown(_));
}

#[tokio::test(start_paused = true)]
async fn a_mismatch_is_not_claimed_while_its_commit_could_outlive_the_entry() {
    let store = store();
    let writer = accounts(&store);
    got(send(&writer, "a", 1).await);
    sleep(20 * SECOND).await;
    store.script(Call::Commit, [Fault::Late(SECOND)]);
    assert_fails!(send(&writer, "a", 7).await, Error::Unknown(_));
    assert_fails!(send(&writer, "a", 7).await, Error::Mismatch { position: 0 });

    writer.prune(Retention::by_age(10 * SECOND).unwrap()).await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(got(send(&writer, "a", 7).await), Replay(1, Ok(8)));
}
