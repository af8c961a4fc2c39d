//! Connecting, migrating, and the rights that they take.

use std::assert_matches;
use std::time::Duration;

use fenced_writer::postgres::ConnectError;
use fenced_writer::store::{Store, StoreError};
use fenced_writer::{Fence, PostgresStore, conformance};
use futures::future::join_all;

use crate::harness::{SERVER, commit, fence, land, patient, store, turn};

fn url_of(role: &str, password: &str) -> String {
    format!("postgres://{role}:{password}@127.0.0.1:{}/postgres", SERVER.port())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn ten_stores_that_start_at_once_make_one_schema() {
    let stores = join_all((0..10).map(|_| store("ten"))).await;
    let created = stores.iter().map(|store| store.commit(commit("key", Fence::START, ["a"])));
    assert_eq!(join_all(created).await.iter().filter(|verdict| verdict.is_ok()).count(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_that_must_exist_is_not_created() {
    let connect = || patient("existing").create(false).connect(SERVER.url());
    assert_matches!(connect().await, Err(ConnectError::NoStore(schema)) if schema == "existing");
    assert_eq!(SERVER.sql("SELECT to_regnamespace('existing') IS NULL"), "t");
    store("existing").await;
    connect().await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_schema_name_is_only_a_name() {
    for name in ["Mixed", "mixed", "a\"; DROP TABLE x; --", "$$ ' \\ {settings}", "a,b", "账户"] {
        let store = store(name).await;
        let created = land(&store, commit("key", Fence::START, ["a"])).await;
        assert_eq!(fence(&store, "key").await, created);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_renamed_schema_keeps_its_own_logs() {
    let old = land(&store("live").await, commit("key", Fence::START, ["a"])).await;
    SERVER.sql("ALTER SCHEMA live RENAME TO archive");
    let (live, archive) = (store("live").await, store("archive").await);
    let new = land(&live, commit("key", Fence::START, ["b"])).await;
    land(&archive, commit("key", old, ["b"])).await;
    assert_eq!(fence(&live, "key").await, new);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_restored_dump_is_a_store_that_refuses_what_came_after_it() {
    let store = store("dumped").await;
    let dumped = land(&store, commit("key", Fence::START, ["a"])).await;
    SERVER.run("pg_dump", ["-n", "dumped", "-f", "dumped.sql", &SERVER.url()]);
    let lost = land(&store, commit("key", dumped, ["b"])).await;
    SERVER.sql("DROP SCHEMA dumped CASCADE");
    SERVER.run("psql", ["-X", "-v", "ON_ERROR_STOP=1", "-f", "dumped.sql", &SERVER.url()]);

    assert_matches!(store.commit(commit("key", dumped, ["a"])).await, Err(StoreError::Refused));
    land(&store, commit("key", dumped, ["c"])).await;
    assert_matches!(store.commit(commit("key", lost, ["d"])).await, Err(StoreError::Refused));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_not_create_tables_works_once_an_owner_has_run_the_sql() {
    SERVER.sql("CREATE ROLE limited LOGIN PASSWORD 'word'");
    let refusal = patient("granted").connect(url_of("limited", "word")).await.unwrap_err();
    assert!(refusal.to_string().contains("permission denied"), "{refusal}");
    assert_matches!(refusal, ConnectError::Schema(_));

    SERVER.sql(&patient("granted").migrations().unwrap().concat());
    SERVER.sql(
        "GRANT USAGE ON SCHEMA granted TO limited;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA granted TO limited",
    );
    let store = patient("granted").connect(url_of("limited", "word")).await.unwrap();
    conformance::catalog(&store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_needs_only_a_schema_of_its_own() {
    SERVER.sql("CREATE ROLE tenant LOGIN PASSWORD 'word'; CREATE SCHEMA AUTHORIZATION tenant");
    let store = patient("tenant").connect(url_of("tenant", "word")).await.unwrap();
    land(&turn(&store, "key").await, commit("key", Fence::START, ["a"])).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_schema_is_refused_by_its_version_unless_it_says_that_it_is_compatible() {
    store("newer").await;
    SERVER.sql("UPDATE newer.ferry_version SET version = 7");
    store("newer").await;
    SERVER.sql("UPDATE newer.ferry_version SET usable_from = 7");
    let refusal = patient("newer").connect(SERVER.url()).await.unwrap_err();
    assert_matches!(refusal, ConnectError::NewerSchema { found: 7, known: 2 });
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_password_shows_in_an_error_or_a_store() {
    let refusal = PostgresStore::connect(url_of("ferry", "hunter2")).await.unwrap_err();
    assert!(refusal.to_string().contains("password authentication failed"), "{refusal}");
    assert!(!format!("{refusal} {refusal:?}").contains("hunter2"));
    assert_eq!(format!("{:?}", store("shown").await), r#"PostgresStore { schema: "shown", .. }"#);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_bad_setting_is_refused_by_name() {
    let builder = PostgresStore::builder;
    for (builder, named) in [
        (builder().schema(""), "schema"),
        (builder().schema("x".repeat(64)), "schema"),
        (builder().schema("a\0"), "schema"),
        (builder().max_connections(0), "max_connections"),
        (builder().timeout(Duration::ZERO), "timeout"),
        (builder().timeout(Duration::MAX), "timeout"),
    ] {
        let refusal = builder.connect(SERVER.url()).await.unwrap_err();
        assert_matches!(&refusal, ConnectError::Invalid(why) if why.contains(named));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_schema_of_the_first_version_is_upgraded_whole_and_still_serves_its_programs() {
    SERVER.sql(&patient("first").migrations().unwrap()[0]);
    let commit_as_version_1 = |length: u64| {
        let next = length + 1;
        SERVER.sql(&format!(
            "SET search_path = first; SELECT commit_logs('{{key}}', '{{{length}}}', '{{{length}}}',
                '{{{next}}}', '{{{next}}}', '{{0}}', '{{0}}', '{{0}}', '{{0}}', '{{0}}', '{{state}}',
                '{{1}}', '{{{length}}}', '{{id{length}}}', '{{payload}}')"
        ))
    };
    assert_eq!(commit_as_version_1(0), "{t}");

    let store = store("first").await;
    assert_eq!(SERVER.sql("SELECT version, usable_from FROM first.ferry_version"), "2|1");
    assert_eq!(commit_as_version_1(1), "{t}");
    let end = fence(&store, "key").await;
    assert!(store.commit(commit("key", end, ["id0"])).await.is_err());
    land(&turn(&store, "key").await, commit("key", end, ["id2"])).await;
    let log = store.read(&"key".into(), 0, 9).await.unwrap().entries;
    assert!(log.iter().map(|entry| entry.id.as_bytes()).eq([b"id0", b"id1", b"id2"]));
}

/// Databases in use were made by this very text. A change belongs in a new migration.
#[test]
fn a_released_migration_never_changes() {
    let scripts = PostgresStore::builder().migrations().unwrap();
    assert_eq!(
        Vec::from_iter(scripts.iter().map(|it| digest(it))),
        [1382903696732961200, 12034076418770812016]
    );
}

fn digest(script: &str) -> u64 {
    let code = script.lines().filter(|line| !line.trim_start().starts_with("--"));
    let words = code.flat_map(str::split_whitespace).flat_map(str::bytes);
    words.fold(0, |digest, byte| digest.wrapping_mul(31).wrapping_add(byte.into()))
}
