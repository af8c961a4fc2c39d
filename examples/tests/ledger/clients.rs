//! Clients as they really are: various, wrong, slow and many.

use std::io::ErrorKind;

use tempfile::tempdir;

use crate::harness::{Server, eventually, posting, request};

const POST: &str = "POST /accounts/alice/entries";

#[test]
fn every_usual_spelling_of_a_posting_is_the_same_posting() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &[]);
    let client = &server.client;
    assert_eq!(client.post("alice", "k", 5).status, 201);
    let spellings = [
        ("IDEMPOTENCY-KEY:k\r\n", "{\"amount\":5}"),
        ("idempotency-key:  \"k\" \r\n", "\u{feff}{\r\n  \"amount\" : 5\r\n}\r\n"),
        (
            "Idempotency-Key: k\r\nContent-Type: application/json; charset=UTF-8\r\n",
            "{\"amount\":5}",
        ),
        (
            "Idempotency-Key: k\r\nContent-Type: application/x-www-form-urlencoded\r\n",
            "{\"amount\":5}",
        ),
    ];
    for (headers, body) in spellings {
        assert!(client.send(POST, headers, body).replayed(), "{headers}");
    }
    let chunked = "Idempotency-Key: k\r\nTransfer-Encoding: chunked\r\n\r\n\
                   5\r\n{\"amo\r\n7\r\nunt\":5}\r\n0\r\n\r\n";
    let chunked = format!("{POST} HTTP/1.1\r\n{chunked}");
    assert!(client.connect().unwrap().exchange(&chunked).unwrap().replayed());

    assert_eq!(client.send(POST, "Idempotency-Key: z\r\n", "{\"amount\":-0}").status, 201);
    assert!(client.post("alice", "z", 0).replayed());

    assert_eq!(client.post("口座", "注文", 7).status, 201);
    assert_eq!(client.lines("%E5%8F%A3%E5%BA%A7")[0].id, "注文");
    let longest = "x".repeat(1024);
    for account in ["a%2Fb", "..", "%00", "a%20b", &longest] {
        assert_eq!(client.post(account, &longest, 3).json()["position"], 0);
        assert_eq!(client.get(&format!("/accounts/{account}")).json()["balance"], 3);
    }
}

#[test]
fn a_bad_request_is_told_its_cause_and_books_nothing() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &[]);
    let client = &server.client;
    let bodies = [
        ("{\"amount\": 2.5}", "fraction"),
        ("{\"amount\": -0.0}", "fraction"),
        ("{\"amount\": 1e3}", "exponent"),
        ("{\"amount\": \"5\"}", "quotes"),
        ("{\"amount\": 9223372036854775808}", "64-bit"),
        ("{\"amount\": null}", "not null"),
        ("{}", "missing field `amount`"),
        ("{\"amount\": 1, \"amount\": 2}", "duplicate field"),
        ("{\"amount\": 1, \"currency\": \"EUR\"}", "unknown field `currency`"),
        ("{\"amount\": 1}{\"amount\": 1}", "trailing"),
        ("amount=5", "start with {"),
        ("[5]", "start with {"),
        ("", "start with {"),
    ];
    for (body, cause) in bodies {
        client.send(POST, "Idempotency-Key: k\r\n", body).assert_problem(400, cause);
    }
    let keys = [
        ("", "missing"),
        ("Idempotency-Key: \"\"\r\n", "empty"),
        ("Idempotency-Key: \"k\r\n", "quote"),
        ("Idempotency-Key: a\r\nIdempotency-Key: b\r\n", "twice"),
    ];
    for (headers, cause) in keys {
        client.send(POST, headers, "{\"amount\": 1}").assert_problem(400, cause);
    }
    let long = "x".repeat(1025);
    client.post("alice", &long, 1).assert_problem(413, "Idempotency-Key is over 1024 bytes");
    client.post(&long, "k", 1).assert_problem(413, "account name is over 1024 bytes");
    client.post("%FF", "k", 1).assert_problem(400, "UTF-8");
    let huge =
        format!("{POST} HTTP/1.1\r\nIdempotency-Key: k\r\nContent-Length: 9999999999\r\n\r\n");
    client.connect().unwrap().exchange(&huge).unwrap().assert_problem(413, "body is over");
    assert_eq!(client.get("/accounts/alice").status, 404);
}

#[test]
fn a_stalled_client_loses_its_connection() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &["--client-timeout", "2s"]);
    let whole = posting("alice", "k", 1);
    let [mut silent, mut in_head, mut in_body] = [0, 20, whole.len() - 1].map(|sent| {
        let mut connection = server.client.connect().unwrap();
        connection.write(&whole[..sent]).unwrap();
        connection
    });
    in_body.read().unwrap().assert_problem(408, "did not arrive");
    for connection in [&mut silent, &mut in_head] {
        assert_eq!(connection.read().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }

    let mut deaf = server.client.connect().unwrap();
    let requests = request("GET /metrics", "", "").repeat(100);
    while deaf.write(&requests).is_ok() {}
}

#[test]
fn a_connection_too_many_is_told_to_come_back() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &["--max-connections", "1"]);
    let mut first = server.client.connect().unwrap();
    assert_eq!(first.exchange(&posting("alice", "a", 1)).unwrap().status, 201);
    let shed = server.client.post("alice", "b", 1);
    shed.assert_problem(503, "too many connections");
    assert_eq!(shed.header("retry-after"), Some("1"));
    drop(first);
    eventually(|| server.client.post("alice", "b", 1).status == 201);
}
