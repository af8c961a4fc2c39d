//! What callers are told when the store misbehaves.

use std::time::Duration;

use fenced_writer::faulty::{Call, Fault};
use fenced_writer::{Error, Write};
use tokio::time::{Instant, sleep};

use crate::harness::Got::{New, Replay};
use crate::harness::*;

/// A writer that gives up at the first failure, other than a refusal.
fn impatient(store: &TestStore) -> Accounts {
    builder(store).retry_budget(Duration::ZERO).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_lands_unacknowledged_is_found_and_not_repeated() {
    // The first is a store that applies a commit and then reports a conflict.
    for fault in [Fault::Echoed, Fault::AnswerLost, Fault::Hangs, Fault::Late(Duration::ZERO)] {
        let store = store();
        let writer = accounts(&store);
        store.script(Call::Commit, [fault]);
        let writes = ["a", "a", "b"].map(|id| Write::new(KEY, id, 5));
        let written = writer.write(KEY.into(), writes.into()).await;
        let answers: Vec<_> = written.answers.into_iter().map(got).collect();
        assert_eq!(answers, [New(0, Ok(5)), Replay(0, Ok(5)), New(1, Ok(10))], "{fault:?}");
        assert_eq!((written.before, written.after.unwrap().fence.length), (None, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_did_not_land_is_sent_again() {
    let store = store();
    let writer = accounts(&store);
    store.script(Call::Load, [Fault::Throttled, Fault::Hangs]);
    store.script(Call::Commit, [Fault::Throttled, Fault::RequestLost, Fault::Late(SECOND)]);
    let writer_with_time = builder(&store).store_timeout(SECOND).build().unwrap();
    assert_eq!(got(send(&writer_with_time, "a", 5).await), New(0, Ok(5)));
    assert_eq!(writer_with_time.stats().retries, 5);
    sleep(2 * SECOND).await;
    assert_eq!(writer.state(KEY).await.unwrap(), Some(5));
}

#[tokio::test(start_paused = true)]
async fn a_failed_commits_id_is_applied_on_resend() {
    let store = store();
    let writer = impatient(&store);
    got(send(&writer, "first", 1).await);
    store.script(Call::Commit, [Fault::Throttled, Fault::Broken, Fault::RequestLost]);
    assert_fails!(send(&writer, "a", 5).await, Error::Unavailable(_));
    assert_fails!(send(&writer, "a", 5).await, Error::Failed(_));
    assert_fails!(send(&writer, "a", 5).await, Error::Unknown(_));
    assert_eq!(got(send(&writer, "a", 5).await), New(1, Ok(6)));
    assert_eq!(writer.stats().give_ups, 3);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_lands_after_the_budget_ended_was_answered_unknown() {
    let store = store();
    let writer = accounts(&store);
    // Reads in between show no trace of it, and every later commit is cleanly turned away.
    store
        .script(Call::Commit, [Fault::Late(60 * SECOND)].into_iter().chain([Fault::Throttled; 99]));
    let [a, repeat] = batch(&writer, [("a", 5), ("a", 5)]).await;
    assert_fails!(a, Error::Unknown(_));
    assert_fails!(repeat, Error::Unknown(_));
    assert_eq!(writer.state(KEY).await.unwrap(), None);
    sleep(60 * SECOND).await;
    assert_eq!(got(send(&writer, "a", 5).await), Replay(0, Ok(5)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_unknown_until_a_read_explains_it() {
    let store = store();
    let (writer, other) = (impatient(&store), accounts(&store));
    store.script(Call::Commit, [Fault::Echoed]);
    store.script(Call::Load, [Fault::None, Fault::Broken]);
    assert_fails!(send(&writer, "a", 5).await, Error::Unknown(_));

    got(send(&writer, "b", 1).await);
    got(send(&other, "c", 1).await);
    store.script(Call::Commit, [Fault::None, Fault::Throttled]);
    assert_fails!(send(&writer, "d", 1).await, Error::Unavailable(_));
}

#[tokio::test(start_paused = true)]
async fn an_input_in_doubt_is_never_told_that_it_failed() {
    let store = store();
    let (writer, other) = (accounts(&store), accounts(&store));
    store.script(Call::Commit, [Fault::RequestLost]);
    // By the retry, the balance is one that `step` panics on.
    let (cursed, odd) = tokio::join!(biased; send(&writer, "c", CURSED), send(&other, "odd", 1));
    assert_eq!(got(odd), New(0, Ok(1)));
    assert_fails!(cursed, Error::Unknown(_));
}

#[tokio::test(start_paused = true)]
async fn what_the_store_showed_stands_when_the_rest_of_the_batch_fails() {
    let store = store();
    got(send(&accounts(&store), "a", 5).await);
    store.script(Call::Commit, [Fault::Broken]);
    let writes = [("a", 5), ("a", 6), ("b", 1), ("b", 2)].map(|(id, n)| Write::new(KEY, id, n));
    let written = accounts(&store).write(KEY.into(), writes.into()).await;
    let [resent, other, new, clash] = written.answers.try_into().unwrap();
    assert_eq!(got(resent), Replay(0, Ok(5)));
    assert_fails!(other, Error::Mismatch { position: 0 });
    assert_fails!(new, Error::Failed(_));
    assert_fails!(clash, Error::Failed(_));
    assert_eq!(written.after.unwrap().fence.length, 1);
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_with_jitter_until_the_budget_ends() {
    let mut tries = Vec::new();
    for seed in [1, 2, 3, 4, 1] {
        let store = store();
        store.script(Call::Load, [Fault::Throttled; 1000]);
        let (writer, start) = (builder(&store).seed(seed).build().unwrap(), Instant::now());
        assert_fails!(send(&writer, "a", 1).await, Error::Unavailable(_));
        assert_eq!(start.elapsed().as_millis() / 10, 1000);
        tries.push(store.calls(Call::Load));
    }
    assert!(tries.iter().all(|tries| (18..30).contains(tries)), "{tries:?}");
    assert!(tries[0] == tries[4] && tries.iter().any(|other| *other != tries[0]), "{tries:?}");
}

#[tokio::test(start_paused = true)]
async fn one_sign_of_a_rival_makes_only_a_few_unknown_keys_take_turns() {
    let store = store();
    let (writer, rival) = (accounts(&store), accounts(store.inner()));
    got(send(&writer, "first", 1).await);
    got(send(&rival, "second", 1).await);
    got(send(&writer, "third", 1).await);
    for key in 0..10_u64 {
        let written = writer.write(key.into(), vec![Write::new(key, "first", 1)]).await;
        assert!(written.answers[0].is_ok());
    }
    assert_eq!(store.calls(Call::Exclusive), 4);
}

#[tokio::test(start_paused = true)]
async fn a_writer_takes_turns_only_while_its_key_is_contended() {
    let store = store();
    let (writer, rival) = (accounts(&store), accounts(store.inner()));
    got(send(&writer, "first", 1).await);
    got(send(&rival, "stale", 1).await);
    got(send(&writer, "after one refusal", 1).await);
    assert_eq!(store.calls(Call::Exclusive), 0);

    // The rival writes again while the second commit is held up.
    got(send(&rival, "stale again", 1).await);
    store.randomly(0.0, SECOND);
    let rivalry = async {
        for n in 0..400 {
            sleep(SECOND / 100).await;
            got(send(&rival, &format!("rival {n}"), 1).await);
        }
    };
    got(tokio::join!(send(&writer, "contended", 1), rivalry).0);
    assert!(store.calls(Call::Exclusive) > 0);

    let refusals = writer.stats().refusals;
    let mut ids = 0_u64..;
    // Whether the rival wrote before each write, and the turns and loads that the write makes.
    for (rival_wrote, more) in [[(true, 1); 4], [(false, 1); 4], [(false, 0); 4]].concat() {
        if rival_wrote {
            got(send(&rival, &format!("rival's {:?}", ids.next()), 1).await);
        }
        let [turns, loads] = [Call::Exclusive, Call::Load].map(|call| store.calls(call));
        got(send(&writer, &format!("own {:?}", ids.next()), 1).await);
        assert_eq!(store.calls(Call::Exclusive), turns + more);
        assert_eq!(store.calls(Call::Load), loads + more);
    }
    assert_eq!(writer.stats().refusals, refusals);
}
