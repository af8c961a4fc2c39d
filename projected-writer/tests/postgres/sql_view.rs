//! The user's SQL takes effect exactly once, and fails alone.

use std::assert_matches;
use std::time::Duration;

use fenced_writer::postgres::FencedSql;
use fenced_writer::store::StoreError;
use fenced_writer::{CommitId, Fence, Key, PostgresStore, Write};
use futures::future::join_all;
use projected_writer::{Answer, Sql};
use testkit::postgres::Proxy;

use crate::harness::{POOLER, SERVER, Totals, eventually, store};

const FIRST: Fence = Fence { length: 1, commit: CommitId(1) };

fn sql(texts: &[&str]) -> Sql {
    let mut sql = Sql::default();
    for text in texts {
        sql.push(text.to_string());
    }
    sql
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn three_writers_with_resends_and_a_rebuild_count_each_entry_once() {
    let totals = Totals::create("once");
    let writers = join_all((0..3).map(|_| totals.writer(&POOLER))).await;
    let send_all = async |lanes: fenced_writer::Lanes<_, _>| {
        for round in 0..10 {
            let writes = (0..40).map(|n| lanes.submit(Write::new(n % 20, round * 40 + n, 1)));
            assert!(join_all(writes).await.iter().all(Result::is_ok));
        }
    };
    let rebuild = async {
        eventually("the view begin to fill", async || totals.sum("true") > 0).await;
        writers[0].rebuild("totals", |_| {}).await.unwrap();
    };
    tokio::join!(join_all(writers.iter().map(|it| send_all(it.clone().into_lanes()))), rebuild);

    eventually("the sweepers finish", async || {
        writers[1].sweeper().pass().await.is_ok_and(|status| status.pending == 0)
    })
    .await;
    assert_eq!((totals.sum("total = 20"), totals.sum("true")), (400, 400));

    assert!(writers[2].delete("7").await.unwrap().is_projected());
    assert_eq!((totals.of("7"), totals.sum("true")), (0, 380));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_failing_statement_is_reported_for_its_key_and_heals_once_mended() {
    let totals = Totals::create("mended");
    SERVER.sql("ALTER TABLE mended ADD CONSTRAINT small CHECK (total < 100)");
    let lanes = totals.writer(&SERVER.url()).await.into_lanes();

    let amount = |key| if key == 13 { 100 } else { 1 };
    let answers =
        join_all((0..30).map(|key| lanes.submit(Write::new(key, "a", amount(key))))).await;
    for (key, answer) in answers.into_iter().enumerate() {
        match (key == 13, answer.unwrap()) {
            (true, Answer::Committed(_, cause)) => assert!(cause.to_string().contains("small")),
            (false, Answer::Projected(_)) => {}
            (_, answer) => panic!("key {key} got {answer:?}"),
        }
    }
    assert_eq!(totals.sum("true"), 29);

    SERVER.sql("ALTER TABLE mended DROP CONSTRAINT small");
    eventually("the sweeper project it", async || totals.of("13") == 100).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn no_fault_of_the_users_sql_passes_for_a_moved_fence_or_leaves_anything_behind() {
    SERVER.sql(
        "CREATE TABLE faults (n int, tag int UNIQUE, late int UNIQUE DEFERRABLE INITIALLY DEFERRED);
        INSERT INTO faults VALUES (0, 1, 1)",
    );
    let url = SERVER.url_at(SERVER.pgbouncer(1));
    let (store, key) = (store(&url, "faults").await, Key::from("key"));
    let fences = FencedSql::new(&store, "view");
    let add = "UPDATE faults SET n = n + 1";
    let mut mistyped = sql(&[add]);
    mistyped.push("UPDATE faults SET n = $1").bind("text");

    for (faulty, cause) in [
        (sql(&[add, "INSERT INTO faults VALUES (0, 1, 2)", add]), "23505"),
        (sql(&[add, "INSERT INTO faults VALUES (0, 2, 1)"]), "23505"),
        (sql(&[add, "UPDATE missing SET n = 1"]), "42P01"),
        (sql(&[add, "UPDATE faults SET n = $1"]), "parameters"),
        (mistyped, "int4"),
        (sql(&[add, "/* done */ commit"]), "commit"),
        (sql(&[add, "ROLLBACK", add]), "ROLLBACK"),
        (sql(&[add, "SELECT 1; COMMIT"]), "42601"),
        (sql(&[add, "DO $$ BEGIN COMMIT; END $$"]), "2D000"),
    ] {
        let error = fences.run(&key, Fence::START, FIRST, faulty).await.unwrap_err();
        assert_matches!(error, StoreError::Permanent(_));
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(SERVER.sql("SELECT n FROM faults"), "0");

    // The pooler has one server connection, on which this statement itself is the only one prepared.
    let count = "UPDATE faults SET n = (SELECT count(*) FROM pg_prepared_statements)";
    fences.run(&key, Fence::START, FIRST, sql(&[count])).await.unwrap();
    assert_eq!(SERVER.sql("SELECT n FROM faults"), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sql_whose_answer_was_lost_is_refused_when_sent_again() {
    SERVER.sql("CREATE TABLE lost AS SELECT 0 AS total");
    let proxy = Proxy::start(SERVER.port(), "move_fences");
    let store = store(&SERVER.url_at(proxy.port()), "lost").await;
    let (fences, key) = (FencedSql::new(&store, "view"), Key::from("key"));
    let add = || fences.run(&key, Fence::START, FIRST, sql(&["UPDATE lost SET total = total + 1"]));

    proxy.cut_after_next_commit();
    assert_matches!(add().await, Err(StoreError::Unknown(_)));
    assert_matches!(add().await, Err(StoreError::Refused));
    assert_eq!(SERVER.sql("SELECT total FROM lost"), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn batches_that_share_the_users_rows_in_any_order_all_land() {
    SERVER.sql("CREATE TABLE regions AS SELECT generate_series(0, 4) AS region, 0 AS total");
    let process = async |first_key: u64| {
        let fences = FencedSql::new(&store(&SERVER.url(), "regions").await, "view");
        let keys = Vec::from_iter((first_key..first_key + 300).map(Key::from));
        let add = |key| {
            let mut sql = Sql::default();
            sql.push("UPDATE regions SET total = total + 1 WHERE region = $1")
                .bind(fastrand::i32(0..5));
            fences.run(key, Fence::START, FIRST, sql)
        };
        join_all(keys.iter().map(add)).await
    };
    let verdicts = join_all([0, 1000, 2000].map(process)).await.concat();
    assert!(verdicts.iter().all(Result::is_ok));
    assert_eq!(SERVER.sql("SELECT sum(total) FROM regions"), "900");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sql_that_is_too_slow_fails_its_own_key_and_no_other() {
    SERVER.sql("CREATE TABLE slow (key int PRIMARY KEY)");
    store(&SERVER.url(), "slow").await;
    let builder = PostgresStore::builder().schema("slow").timeout(Duration::from_secs(4));
    let fences = FencedSql::new(&builder.connect(SERVER.url()).await.unwrap(), "view");
    let run = async |key: u64| loop {
        let insert = format!("INSERT INTO slow VALUES ({key})");
        let script = match key {
            3 => sql(&[&insert, "SELECT pg_sleep(1000)"]),
            5 => sql(&[&insert, "SELECT pg_sleep(2.5)", "SELECT pg_sleep(2.5)"]),
            // Each is quick enough, but not all of them together.
            _ => sql(&[&insert, "SELECT pg_sleep(0.4)"]),
        };
        match fences.run(&key.into(), Fence::START, FIRST, script).await {
            // On a busy machine, the store's own calls can run out of time too.
            Err(StoreError::Later(_) | StoreError::Unknown(_)) => {}
            verdict => return matches!(verdict, Err(StoreError::Permanent(_))),
        }
    };
    let failed = join_all((0..12).map(run)).await;
    assert_eq!(failed, Vec::from_iter((0..12).map(|key| key == 3 || key == 5)));
    assert_eq!(SERVER.sql("SELECT count(*) FROM slow"), "10");
}
