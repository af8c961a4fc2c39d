//! The table of requests and answers.

use serde_json::json;
use tempfile::tempdir;

use crate::harness::Server;

#[test]
fn postings_are_booked_once_and_read_back() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &[]);
    let client = &server.client;
    client.get("/accounts/alice").assert_problem(404, "no such account");
    assert_eq!(client.get("/accounts/alice/entries").json(), json!({"entries": []}));

    assert_eq!(client.post("alice", "pay", 1000).status, 201);
    let first = client.post("alice", "buy", -250);
    assert_eq!((first.status, first.replayed()), (201, false));
    assert_eq!(first.json(), json!({"position": 1, "balance": 750, "status": "projected"}));
    let again = client.post("alice", "buy", -250);
    assert_eq!((again.status, again.replayed(), again.json()), (201, true, first.json()));
    client.post("alice", "buy", -251).assert_problem(422, "another amount");
    assert_eq!(client.post("bob", "buy", 5).json()["position"], 0);

    assert_eq!(client.get("/accounts/alice").json(), json!({"balance": 750, "entries": 2}));
    let line =
        json!({"position": 1, "id": "buy", "amount": -250, "balance": 750, "accepted": true});
    assert_eq!(client.get("/accounts/alice/entries?from=1").json(), json!({"entries": [line]}));
    let page = |query: &str| client.get(&format!("/accounts/alice/entries?{query}"));
    let length = |query: &str| page(query).json()["entries"].as_array().unwrap().len();
    assert_eq!(["", "limit=1", "limit=0", "limit=1000", "from=2"].map(length), [2, 1, 0, 2, 0]);
    assert_eq!(length(&format!("from={}", u64::MAX)), 0);
    page("limit=1001").assert_problem(400, "at most 1000");
    page("from=-1").assert_problem(400, "from");
}

#[test]
fn a_refusal_takes_a_position_and_is_given_again_after_a_deposit() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &[]);
    let client = &server.client;
    let first = client.post("alice", "buy", -1);
    first.assert_problem(409, "overdraft");
    assert_eq!(client.post("alice", "pay", i64::MAX).json()["position"], 1);
    let again = client.post("alice", "buy", -1);
    assert_eq!((again.status, again.replayed(), again.json()), (409, true, first.json()));
    client.post("alice", "more", 1).assert_problem(409, "overflow");
    client.post("alice", "all", i64::MIN).assert_problem(409, "overdraft");

    let lines = client.lines("alice").into_iter().map(|line| (line.balance, line.accepted));
    assert!(lines.eq([(0, false), (i64::MAX, true), (i64::MAX, false), (i64::MAX, false)]));
}

#[test]
fn health_metrics_and_wrong_paths_are_answered() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &[]);
    let client = &server.client;
    client.post("alice", "pay", 1);
    assert_eq!(client.get("/healthz").status, 200);
    let metrics = client.get("/metrics").body;
    for line in ["ledger_commits_total 1", "# TYPE ledger_log_syncs_total counter"] {
        assert!(metrics.lines().any(|have| have == line), "{line} is not in {metrics}");
    }
    client.get("/nowhere").assert_problem(404, "no such path");
    let wrong = client.send("DELETE /accounts/alice", "", "");
    wrong.assert_problem(405, "Allow");
    assert_eq!(wrong.header("allow"), Some("GET,HEAD"));
}
