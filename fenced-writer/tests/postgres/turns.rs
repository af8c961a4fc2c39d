//! Turns at contended keys, which share transactions.

use std::time::Duration;

use fenced_writer::store::{Store, StoreError};
use fenced_writer::{FencedWriter, Key, Write};
use futures::future::join_all;

use crate::harness::{SERVER, commit, create, fence, land, patient, store, turn};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn concurrent_turns_share_transactions() {
    let store = store("shared_turns").await;
    let fences = create(&store, 200).await;
    let write = async |(key, fence): (u64, _)| {
        land(&turn(&store, key).await, commit(key, fence, ["next"])).await
    };
    join_all((0..).zip(fences).map(write)).await;
    let sql = "SELECT count(DISTINCT xmin::text) FROM shared_turns.entries WHERE position = 1";
    let transactions = SERVER.sql(sql);
    assert!(transactions.parse::<u32>().unwrap() <= 10, "{transactions}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_turn_that_is_stale_resent_bad_abandoned_or_slow_costs_its_neighbours_nothing() {
    let store = store("odd_turns").await;
    let fences = create(&store, 10).await;
    SERVER.sql("ALTER TABLE odd_turns.entries ADD CHECK (id <> 'bad')");
    let mut turns = join_all((0..10_u64).map(|key| turn(&store, key))).await;
    let slow = turns.pop().unwrap();
    drop(turns.pop());

    let verdicts = join_all((0..).zip(&turns).map(|(key, turn): (u64, _)| {
        let fence = fences[key as usize];
        turn.commit(match key {
            2 => commit(key, fences[0], ["new"]),
            4 => commit(key, fence, ["first"]),
            6 => commit(key, fence, ["bad"]),
            _ => commit(key, fence, ["new"]),
        })
    }))
    .await;
    for (key, verdict) in (0..).zip(verdicts) {
        let length = match (key, verdict) {
            (2 | 4, Err(StoreError::Refused)) => 1,
            (6, Err(error)) if error.to_string().contains("23514") => 1,
            (0 | 1 | 3 | 5 | 7, Ok(())) => 2,
            other => panic!("{other:?}"),
        };
        assert_eq!(fence(&store, key as u64).await.length, length);
    }
    land(&slow, commit(9, fences[9], ["late"])).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_the_turn_at_a_held_key_waits_and_it_sees_the_holders_commit() {
    let (store, rival) = (store("held_turn").await, store("held_turn").await);
    let fences = create(&store, 10).await;
    // The statement waits for one key and passes over the other.
    let holders = [(4, turn(&rival, 4).await), (9, turn(&rival, 9).await)];

    let see = |key: u64| {
        let store = store.clone();
        tokio::spawn(async move { fence(&store.exclusive(&key.into()).await.unwrap(), key).await })
    };
    let mut seen = Vec::from_iter((0..10).map(see));
    for key in [0, 1, 2, 3, 5, 6, 7, 8] {
        assert_eq!((&mut seen[key]).await.unwrap(), fences[key]);
    }
    for (key, holder) in holders {
        assert!(!seen[key].is_finished());
        let end = land(&holder, commit(key as u64, fences[key], ["held"])).await;
        assert_eq!((&mut seen[key]).await.unwrap(), end);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn six_unrouted_writers_all_finish_through_a_small_pooler() {
    let url = SERVER.url_at(SERVER.pgbouncer(3));
    let writer = async |writer: u64| {
        let store = patient("unrouted").connect(&url).await.unwrap();
        let count = |total: &mut u64, _: &(), _| std::mem::replace(total, *total + 1);
        let fenced = FencedWriter::builder(store, count).retry_budget(Duration::from_secs(120));
        let lanes = fenced.build().unwrap().into_lanes();
        let mut outcomes = Vec::new();
        for n in 0..30 {
            let write = |key| lanes.submit(Write::new(Key::from(key), writer * 30 + n, ()));
            let receipts = join_all((0..8_u64).map(write)).await;
            outcomes.extend(receipts.into_iter().map(|receipt| receipt.unwrap().outcome));
        }
        outcomes
    };
    let mut outcomes = join_all((0..6).map(writer)).await.concat();
    outcomes.sort_unstable();
    assert_eq!(outcomes, Vec::from_iter((0..180).flat_map(|outcome| [outcome; 8])));
}
