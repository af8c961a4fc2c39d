//! Work and space as the tables grow, and as entries go again.

use std::collections::BTreeMap;

use fenced_writer::postgres::deadpool_postgres::Pool;
use fenced_writer::postgres::{FencedSql, Sql};
use fenced_writer::store::{Catalog, Expiry, Micros, Registry, Store, Tables};
use fenced_writer::{Fence, InputId, Key, PostgresStore};
use futures::future::join_all;
use testkit::postgres::Cluster;

use crate::harness::{SERVER, commit, deletion, eventually, fence, land, new_rows};
use crate::harness::{patient, pool, store, turn};

/// Appends `count` entries with random ids.
async fn append(store: &PostgresStore, key: &Key, count: usize) -> Fence {
    let ids = (0..count).map(|_| fastrand::u128(..).to_le_bytes());
    land(store, commit(key, fence(store, key).await, ids)).await
}

fn all_but_last(keep_last: u64) -> Expiry {
    Expiry { too_old: Micros(0), keep_last, protected: Micros(i64::MAX as u64) }
}

/// Makes each kind of call once, on the long log and on new keys.
async fn use_everything(store: &PostgresStore, round: u64) {
    let (long, table) = (Key::from("long"), Key::from("table"));
    let (new, scratch) = (Key::from(format!("new {round}")), Key::from("scratch"));
    let mark = append(store, &long, 2).await;
    let end = append(store, &long, 2).await;
    store.load(&long, &[InputId::from("absent")]).await.unwrap();
    store.read(&long, end.length / 2, 2).await.unwrap();
    join_all([turn(store, long.clone()), turn(store, new.clone())]).await;
    store.advance(1, vec![(long.clone(), mark)]).await.unwrap();
    store.prune(vec![long.clone()], all_but_last(end.length - round - 1)).await.unwrap();
    land(store, deletion(&new, append(store, &new, 2).await)).await;
    store.keys(Some(&"5".into()), 2).await.unwrap();
    assert!(!store.pending(None, 5).await.unwrap().is_empty());

    let mut puts = new_rows([round]);
    store.put(&table, &long, puts.clone()).await.remove(0).unwrap();
    puts[0].expected = Some(Fence::START);
    store.put(&table, &long, puts).await.remove(0).unwrap();
    store.range(&table, &long, 0, 2).await.unwrap();
    store.truncate(&table, &long, round).await.unwrap();
    store.put(&scratch, &long, new_rows([0])).await.remove(0).unwrap();
    store.clear(&scratch, None).await.unwrap();

    let fences = FencedSql::new(store, "view");
    fences.run(&long, fences.fence(&long).await.unwrap(), end, Sql::default()).await.unwrap();
}

/// How many pages of each of the schema's tables and indexes have been visited so far.
async fn pages_visited(pool: &Pool, schema: &str) -> BTreeMap<String, i64> {
    let connection = pool.get().await.unwrap();
    connection.batch_execute("SELECT pg_stat_force_next_flush()").await.unwrap();
    let sql = "SELECT relname::text, pg_stat_get_blocks_fetched(oid) FROM pg_class \
        WHERE relnamespace = $1::text::regnamespace";
    let rows = connection.query(sql, &[&schema]).await.unwrap();
    rows.iter().map(|row| (row.get(0), row.get(1))).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_call_scans_a_table_however_stale_the_statistics_and_the_plans() {
    // The plans are made with no statistics, with those of one key, and with those of many short logs.
    for (schema, keys, analyse) in [("unknown", 0, false), ("tiny", 0, true), ("flat", 300, true)] {
        let pool = pool(&SERVER.url(), 1);
        let store = patient(schema).with_pool(pool.clone()).await.unwrap();
        let run = async |sql: &str| {
            let sql = sql.replace("S.", &format!("{schema}."));
            pool.get().await.unwrap().batch_execute(&sql).await.unwrap();
        };
        store.set_registry(Registry { generation: 1, views: "views".into() }).await.unwrap();
        join_all((0..keys).map(|n| land(&store, commit(format!("z{n}"), Fence::START, [n])))).await;
        use_everything(&store, 0).await;
        if analyse {
            run("VACUUM ANALYZE S.records, S.entries, S.view_keys, S.view_rows").await;
        }
        use_everything(&store, 1).await;

        run("INSERT INTO S.records
                SELECT n::text::bytea, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, '' FROM generate_series(1, 40000) n;
            INSERT INTO S.view_keys SELECT n::text::bytea, 'table' FROM generate_series(1, 40000) n;
            INSERT INTO S.view_rows SELECT n, 0, 0, 'long', 'table', '' FROM generate_series(9, 40000) n")
        .await;
        for _ in 0..10 {
            append(&store, &"long".into(), 4000).await;
        }
        let before = pages_visited(&pool, schema).await;
        use_everything(&store, 2).await;
        let mut visited = pages_visited(&pool, schema).await;
        visited.iter_mut().for_each(|(relation, pages)| *pages -= before[relation]);
        // Each relation that grew has more pages than this.
        assert!((10..100).contains(visited.values().max().unwrap()), "{schema}: {visited:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn size_stays_flat_over_ten_retention_windows_and_comes_back_in_the_end() {
    // Its own, since another test's open transaction would keep a vacuum from freeing anything.
    let server = Cluster::start(&["fsync = off", "autovacuum = off"]);
    let store = patient("ferry").connect(server.url()).await.unwrap();
    let (keys, table) = (Vec::from_iter((0..20).map(Key::from)), Key::from("rows"));
    let size = || {
        let sql = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables";
        server.sql(sql).parse::<u64>().unwrap()
    };
    let (empty, mut sizes) = (size(), Vec::new());
    for _ in 0..13 {
        join_all(keys.iter().map(async |key| {
            let end = append(&store, key, 250).await.length;
            assert!(
                store.put(&table, key, new_rows(end - 250..end)).await.iter().all(Result::is_ok)
            );
            store.truncate(&table, key, end - 250).await.unwrap();
        }))
        .await;
        while store.prune(keys.clone(), all_but_last(250)).await.unwrap().more {}
        // What autovacuum does by itself, given a minute.
        server.sql("VACUUM ferry.records, ferry.entries, ferry.view_keys, ferry.view_rows");
        sizes.push(size());
    }
    assert_eq!(server.sql("SELECT count(*) FROM ferry.entries"), "5000");
    assert!(sizes[12] < sizes[3] * 5 / 4, "{sizes:?}");

    for key in &keys {
        land(&store, deletion(key, fence(&store, key).await)).await;
    }
    store.clear(&table, None).await.unwrap();
    server.sql("VACUUM ferry.entries, ferry.view_rows");
    assert_eq!(server.sql("SELECT pg_relation_size('ferry.entries')"), "0");
    server.sql("REINDEX SCHEMA CONCURRENTLY ferry");
    assert!(size() - empty < (sizes[12] - empty) / 10, "{} of {sizes:?}", size());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_long_log_is_deleted_at_once_and_purged_in_steps() {
    let (store, key) = (store("purged").await, Key::from("long"));
    for _ in 0..6 {
        append(&store, &key, 4000).await;
    }
    let end = land(&store, commit(&key, fence(&store, &key).await, ["last"])).await;
    let count = || SERVER.sql("SELECT count(*) FROM purged.entries");

    // As if the process had died right after the deletion.
    SERVER.sql("ALTER FUNCTION purged.purge_any RENAME TO out_of_order");
    let deleted = land(&store, deletion(&key, end)).await;
    assert!(store.load(&key, &["last".into()]).await.unwrap().entries.is_empty());
    land(&store, commit(&key, deleted, ["last"])).await;
    assert_eq!(store.read(&key, 0, 10).await.unwrap().entries.len(), 1);
    assert_eq!(count(), "14001");
    drop(store);

    SERVER.sql("ALTER FUNCTION purged.out_of_order RENAME TO purge_any");
    let store = crate::harness::store("purged").await;
    eventually("the next process has purged the rest", async || count() == "1").await;

    for _ in 0..3 {
        append(&store, &key, 4000).await;
    }
    land(&store, deletion(&key, fence(&store, &key).await)).await;
    eventually("it has purged after its own deletion", async || count() == "0").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn pruning_truncating_and_clearing_finish_what_takes_several_steps() {
    let (store, key, table) = (store("steps").await, Key::from("long"), Key::from("rows"));
    for part in 0..12 {
        append(&store, &key, 2000).await;
        store.put(&table, &key, new_rows(part * 4000..(part + 1) * 4000)).await;
    }
    let keys = Vec::from_iter((0..1500).map(Key::from));
    join_all(keys.iter().map(|key| store.put(&table, key, new_rows([0])))).await;

    let first = store.prune(vec![key.clone()], all_but_last(5)).await.unwrap();
    let second = store.prune(vec![key.clone()], all_but_last(5)).await.unwrap();
    assert_eq!((first.more, second.more, first.entries + second.entries), (true, false, 23_995));
    assert_eq!(SERVER.sql("SELECT count(*) FROM steps.entries"), "5");

    store.truncate(&table, &key, 25_000).await.unwrap();
    assert_eq!(SERVER.sql("SELECT count(*) FROM steps.view_rows"), "24500");
    store.clear(&table, None).await.unwrap();
    let left = "SELECT (SELECT count(*) FROM steps.view_rows), count(*) FROM steps.view_keys";
    assert_eq!(SERVER.sql(left), "0|0");
}
