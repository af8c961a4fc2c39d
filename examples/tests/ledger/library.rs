//! The library, mounted in another program, over stores that fail.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use fenced_writer::faulty::{Call, Fault, FaultyStore};
use fenced_writer::store::{Catalog, Expiry, Micros, Put, Row, Store, Table, Tables};
use fenced_writer::{Fence, FencedWriter, MemoryStore, Write};
use futures::future::{join, join_all};
use ledger::{Ledger, Outcome, Settings};
use serde_json::{Value, json};
use tower::ServiceExt;

fn mounted(ledger: &Ledger<impl Catalog + Tables>) -> Router {
    Router::new().nest("/{tenant}", ledger::router(ledger.clone()))
}

async fn answer(app: &Router, request: Request<Body>) -> (u16, Value) {
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    assert_eq!(head.headers.contains_key("retry-after"), head.status == 503);
    let body = to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), serde_json::from_slice(&body).unwrap_or_default())
}

async fn get(app: &Router, path: &str) -> (u16, Value) {
    answer(app, Request::get(format!("/shop{path}")).body(Body::empty()).unwrap()).await
}

async fn post(app: &Router, id: usize) -> (u16, Value) {
    let request = Request::post("/shop/accounts/alice/entries").header("idempotency-key", id);
    answer(app, request.body(r#"{"amount": 5}"#.into()).unwrap()).await
}

#[tokio::test(start_paused = true)]
async fn a_posting_is_accepted_while_the_views_fail() {
    let store = FaultyStore::new(MemoryStore::new(), 1);
    let app = mounted(&Ledger::new(store.clone()));
    assert_eq!(post(&app, 0).await.0, 201);
    store.script(Call::Put, [Fault::Throttled; 1000]);
    let committed = json!({"position": 1, "balance": 10, "status": "committed"});
    assert_eq!(post(&app, 1).await, (202, committed));

    store.heal();
    tokio::time::sleep(Duration::from_secs(120)).await;
    assert_eq!(get(&app, "/accounts/alice").await.1, json!({"balance": 10, "entries": 2}));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_503_and_the_resend_finds_it() {
    let store = FaultyStore::new(MemoryStore::new(), 1);
    let app = mounted(&Ledger::new(store.clone()));
    assert_eq!(post(&app, 0).await.0, 201);
    store.script(Call::Commit, [Fault::AnswerLost]);
    store.script(Call::Load, [Fault::Throttled; 1000]);
    let (status, problem) = post(&app, 1).await;
    assert!(status == 503 && problem["detail"].to_string().contains("unknown"), "{problem}");

    store.heal();
    assert_eq!(post(&app, 1).await.1["balance"], 10);
}

#[tokio::test(start_paused = true)]
async fn postings_past_the_waiting_room_are_shed() {
    let store = FaultyStore::new(MemoryStore::new(), 1);
    let mut settings = Settings::default();
    settings.max_queued = 8;
    let app = mounted(&Ledger::with_settings(store, settings).unwrap());
    let answers = join_all((0..20).map(|id| post(&app, id))).await;
    let count = |wanted| answers.iter().filter(|(status, _)| *status == wanted).count();
    assert!((1..=5).contains(&count(201)) && count(201) + count(503) == 20, "{answers:?}");
    assert_eq!(get(&app, "/accounts/alice").await.1["entries"], count(201));
}

#[tokio::test(start_paused = true)]
async fn statements_wait_for_room_and_are_shed_only_if_none_comes() {
    let store = FaultyStore::new(MemoryStore::new(), 1);
    let app = mounted(&Ledger::new(store.clone()));
    post(&app, 0).await;
    let read = || join_all((0..500).map(|_| get(&app, "/accounts/alice/entries?limit=1000")));
    store.randomly(0.0, Duration::from_millis(50));
    assert!(read().await.iter().all(|(status, _)| *status == 200));

    store.script(Call::Read, [Fault::Hangs; 1000]);
    let is_shed = |(status, problem): &(u16, Value)| {
        *status == 503 && problem["detail"] == "too many statements are being read"
    };
    assert_eq!(read().await.into_iter().filter(is_shed).count(), 500 - 32);
}

#[tokio::test]
async fn health_fails_once_the_store_has_stopped() {
    let data = tempfile::tempdir().unwrap();
    let store = fenced_writer::EmbeddedStore::open(data.path()).await.unwrap();
    let app = mounted(&Ledger::new(store.clone()));
    assert_eq!(get(&app, "/healthz").await.0, 200);
    store.close().await.unwrap();
    assert_eq!(get(&app, "/healthz").await.0, 503);
    assert_eq!(post(&app, 0).await.0, 503);
}

/// A settled ledger in which alice and bob have three entries each.
async fn settled() -> Ledger<MemoryStore> {
    let ledger = Ledger::new(MemoryStore::new());
    for id in ["a", "b", "c"] {
        ledger.post("alice", id, 5).await.unwrap();
        ledger.post("bob", id, 6).await.unwrap();
    }
    let audit = ledger.verify(drop).await.unwrap();
    assert_eq!((audit.accounts, audit.entries, audit.faulty), (2, 6, 0));
    ledger
}

async fn assert_faulty(ledger: &Ledger<MemoryStore>, fault: &str) {
    let audit = ledger.verify(drop).await.unwrap();
    assert!(audit.faulty == 1 && audit.faults[0].contains(fault), "{audit}");
}

/// Puts a row of bob's, or junk, at an index of alice's.
async fn damage(store: &MemoryStore, view: &str, source: Option<u64>, index: u64) {
    let table = &Table::from(view);
    let row = async |key: &str, index| store.get(table, &key.into(), index).await.unwrap();
    let value = match source {
        Some(source) => row("bob", source).await.unwrap().value,
        None => "junk".into(),
    };
    let expected = row("alice", index).await.map(|row| row.fence);
    let fence = expected.unwrap_or(Fence { length: index + 1, ..Fence::START });
    let put = Put { expected, row: Row { index, fence, value } };
    store.put(table, &"alice".into(), vec![put]).await.remove(0).unwrap();
}

#[tokio::test]
async fn verify_finds_a_damaged_view_and_rebuild_mends_it() {
    let damages = [
        ("balances", Some(0), 0, "its summary is"),
        ("statements", Some(1), 1, "a line is"),
        ("statements", Some(1), 7, "has no entry"),
        ("statements", None, 1, "unreadable"),
    ];
    for (view, source, index, fault) in damages {
        let ledger = settled().await;
        damage(ledger.store(), view, source, index).await;
        assert_faulty(&ledger, fault).await;
        ledger.rebuild(|accounts| assert!(accounts <= 2)).await.unwrap();
        assert_eq!(ledger.verify(drop).await.unwrap().faulty, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn rebuild_mends_a_summary_however_few_entries_retention_has_left() {
    for (keep_last, source) in [(2, Some(0)), (1, None), (0, Some(0)), (0, None)] {
        let ledger = settled().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let expiry = Expiry { too_old: Micros(0), keep_last, protected: Micros(u64::MAX) };
        let pruned = ledger.store().prune(vec!["alice".into()], expiry).await.unwrap();
        assert_eq!(pruned.entries, 3 - keep_last);
        damage(ledger.store(), "balances", source, 0).await;
        assert_faulty(&ledger, "alice").await;

        ledger.rebuild(drop).await.unwrap();
        for entries in [3, 4] {
            let summary = ledger.summary("alice").await.unwrap().unwrap();
            assert_eq!((summary.balance, summary.entries), (5 * entries as i64, entries));
            let audit = ledger.verify(drop).await.unwrap();
            assert_eq!((audit.faulty, audit.caught_up), (0, 0), "{audit}");
            assert!(ledger.post("alice", "d", 5).await.unwrap().is_projected());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn verify_beside_a_rebuild_finds_no_fault() {
    for seed in 0..30 {
        let store = FaultyStore::new(MemoryStore::new(), seed);
        let (ledger, other) = (Ledger::new(store.clone()), Ledger::new(store.clone()));
        join_all((0..10_u64).map(|account| ledger.post(account, "a", 5))).await;
        store.randomly(0.0, Duration::from_millis(10));
        let rebuilds = async {
            for _ in 0..2 {
                other.rebuild(drop).await.unwrap();
            }
        };
        let verify = async {
            tokio::time::sleep(Duration::from_millis(seed * 20)).await;
            ledger.verify(drop).await
        };
        match join(rebuilds, verify).await.1 {
            Ok(audit) => assert_eq!(audit.faulty, 0, "seed {seed}: {audit}"),
            Err(error) => assert!(error.to_string().contains("a rebuild is under way"), "{error}"),
        }
    }
}

#[tokio::test]
async fn verify_finds_a_lost_line() {
    let ledger = settled().await;
    ledger.store().truncate(&"statements".into(), &"alice".into(), 1).await.unwrap();
    assert_faulty(&ledger, "lacks line 0").await;
    assert_eq!(ledger.statement("alice", 0, 10).await.unwrap(), []);
}

#[tokio::test]
async fn verify_finds_an_outcome_or_a_state_that_the_log_does_not_give() {
    for (outcome, state, fault) in [(21, 20, "the outcome of entry 3 is"), (20, 21, "its state is")]
    {
        let ledger = settled().await;
        let other_rules = FencedWriter::new(ledger.store().clone(), move |balance, _: &i64, _| {
            *balance = state;
            Outcome::Ok(outcome)
        });
        other_rules.into_lanes().submit(Write::new("alice", "d", 5)).await.unwrap();
        assert_eq!(ledger.store().read(&"alice".into(), 0, 9).await.unwrap().entries.len(), 4);
        assert_faulty(&ledger, fault).await;
    }
}
