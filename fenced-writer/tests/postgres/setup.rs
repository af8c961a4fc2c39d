//! Connecting, migrating, and the rights that they take.

use std::time::Duration;

use fenced_writer::postgres::ConnectError;
use fenced_writer::store::Store;
use fenced_writer::{Fence, PostgresStore, conformance};
use futures::future::join_all;

use crate::harness::{SERVER, commit, fence, land, patient, store};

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
async fn a_role_that_may_not_create_tables_works_once_an_owner_has_run_the_sql() {
    SERVER.sql("CREATE ROLE limited LOGIN PASSWORD 'word'");
    let refusal = patient("granted").connect(url_of("limited", "word")).await.unwrap_err();
    assert!(refusal.to_string().contains("permission denied"), "{refusal}");
    assert!(matches!(refusal, ConnectError::Schema(_)));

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
    land(&store.exclusive(&"key".into()).await.unwrap(), commit("key", Fence::START, ["a"])).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_schema_is_refused_by_its_version_unless_it_says_that_it_is_compatible() {
    store("newer").await;
    SERVER.sql("UPDATE newer.ferry_version SET version = 7");
    store("newer").await;
    SERVER.sql("UPDATE newer.ferry_version SET usable_from = 7");
    let refusal = patient("newer").connect(SERVER.url()).await.unwrap_err();
    assert!(matches!(refusal, ConnectError::NewerSchema { found: 7, known: 1 }), "{refusal}");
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
        assert!(matches!(&refusal, ConnectError::Invalid(why) if why.contains(named)), "{refusal}");
    }
}

/// Databases in use were made by this very text. A change belongs in a new migration.
#[test]
fn the_first_migration_never_changes() {
    let script = PostgresStore::builder().migrations().unwrap().remove(0);
    let code = script.lines().filter(|line| !line.trim_start().starts_with("--"));
    let words = code.flat_map(str::split_whitespace).flat_map(str::bytes);
    let digest =
        words.fold(0_u64, |digest, byte| digest.wrapping_mul(31).wrapping_add(byte.into()));
    assert_eq!(digest, 1382903696732961200);
}
