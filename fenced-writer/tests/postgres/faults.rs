//! Crashes, broken connections, and callers who leave.

use std::assert_matches;
use std::task::Poll;
use std::time::Duration;

use fenced_writer::store::{Catalog, Store, StoreError, Tables};
use fenced_writer::{Fence, Key, PostgresStore};
use futures::future::{join_all, poll_fn};
use testkit::postgres::{Cluster, Proxy};

use crate::harness::{
    SERVER, commit, eventually, fence, land, new_rows, patient, pool, store, turn,
};

/// A store that gives up on the server after a second, in a schema that already exists.
async fn hasty(schema: &str, proxy: &Proxy) -> PostgresStore {
    let builder = patient(schema).timeout(Duration::from_secs(1));
    let mut store = None;
    eventually("the store connects", async || {
        store = builder.clone().connect(SERVER.url_at(proxy.port())).await.ok();
        store.is_some()
    })
    .await;
    store.unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_was_acknowledged_survives_a_crash_of_a_server_that_does_not_wait_for_the_disk() {
    let server = Cluster::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let store = patient("ferry").connect(server.url()).await.unwrap();
    let (key, table) = (Key::from("key"), Key::from("table"));
    let crash = async || {
        server.crash();
        eventually("the store notices", async || {
            matches!(store.registry().await, Err(StoreError::Later(_)))
        })
        .await;
        server.restart();
    };

    // A crash after each, since a later write's sync would cover for an earlier one.
    let first = land(&store, commit(&key, Fence::START, ["a"])).await;
    crash().await;
    assert_eq!(fence(&store, &key).await, first);

    let second = land(&turn(&store, key.clone()).await, commit(&key, first, ["b"])).await;
    crash().await;
    assert_eq!(fence(&store, &key).await, second);

    store.put(&table, &key, new_rows([7])).await.remove(0).unwrap();
    crash().await;
    assert!(store.get(&table, &key, 7).await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_connection_is_cut_after_sending_is_unknown_and_lands() {
    let proxy = Proxy::start(SERVER.port(), "try_commits");
    let store = patient("cut").connect(SERVER.url_at(proxy.port())).await.unwrap();
    let sent = commit("key", Fence::START, ["a"]);

    proxy.cut_after_next_commit();
    assert_matches!(store.commit(sent.clone()).await, Err(StoreError::Unknown(_)));
    eventually("it lands", async || fence(&store, "key").await == sent.record.extent.fence).await;
    assert_matches!(store.commit(sent).await, Err(StoreError::Refused));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn black_holed_connections_cost_one_timeout_between_them() {
    store("holed").await;
    let proxy = Proxy::start(SERVER.port(), "");
    let pool = pool(&SERVER.url_at(proxy.port()), 8);
    let builder = patient("holed").timeout(Duration::from_secs(5));
    let store = builder.with_pool(pool.clone()).await.unwrap();
    assert!(join_all((0..8).map(|_| pool.get())).await.iter().all(Result::is_ok));

    proxy.black_hole();
    let lost = store.commit(commit("key", Fence::START, ["a"])).await;
    assert_matches!(lost, Err(StoreError::Unknown(_)));
    land(&store, commit("key", Fence::START, ["a"])).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_turn_of_a_writer_that_vanished_ends_by_itself() {
    let rival = store("vanished").await;
    let first = land(&rival, commit("key", Fence::START, ["a"])).await;
    let proxy = Proxy::start(SERVER.port(), "");
    let turn = hasty("vanished", &proxy).await.exclusive(&"key".into()).await.unwrap();
    eventually("it has its turn", async || turn.load(&"key".into(), &[]).await.is_ok()).await;

    proxy.black_hole();
    let second = land(&rival, commit("key", first, ["b"])).await;
    assert!(turn.commit(commit("key", first, ["c"])).await.is_err());
    assert_eq!(fence(&rival, "key").await, second);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_dropped_at_any_point_leaves_the_pool_as_it_was() {
    let pool = pool(&SERVER.url(), 1);
    let store = patient("dropped").with_pool(pool.clone()).await.unwrap();
    let key = Key::from("key");
    let settings = async || {
        // A transaction's first statement is the only one that starts when it does.
        let sql = "SELECT now() = statement_timestamp(), current_setting('lock_timeout'), \
            current_setting('synchronous_commit'), current_setting('search_path'), \
            (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory')";
        format!("{:?}", pool.get().await.unwrap().simple_query(sql).await.unwrap()[1])
    };
    let before = settings().await;

    for polls in 1.. {
        let mut turn = Box::pin(async {
            let turn = store.exclusive(&key).await.unwrap();
            let fence = turn.load(&key, &[]).await.unwrap().record.extent.fence;
            // The commit of a turn that was dropped may have come first.
            let _ = turn.commit(commit(&key, fence, [polls])).await;
        });
        let mut left = polls;
        let finished = poll_fn(|context| {
            left -= 1;
            match turn.as_mut().poll(context) {
                Poll::Pending if left > 0 => Poll::Pending,
                poll => Poll::Ready(poll.is_ready()),
            }
        })
        .await;
        drop(turn);
        assert_eq!(settings().await, before, "dropped after {polls} polls");
        if finished {
            assert!(polls > 2, "each of the two calls was dropped at least once");
            break;
        }
    }
}
