//! The real binary, stopped under load, judged by the history checker.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use tempfile::tempdir;

use crate::books::{ACCOUNTS, Books, Posting, look, send, step};
use crate::harness::{Server, eventually, ledger, request, succeeds};

const CLIENTS: usize = 16;

/// Sends new postings from many threads, and the signal once enough are answered.
fn load_until(signal: &str, server: &Server, books: &Books, seed: u64) -> Vec<Posting> {
    let answered = &AtomicUsize::new(0);
    let mut rng = fastrand::Rng::with_seed(seed);
    let client = |mut rng: fastrand::Rng| {
        let mut connection = server.client.connect().unwrap();
        let mut sent = Vec::new();
        move || loop {
            let account = ACCOUNTS[rng.usize(..4).min(rng.usize(..4))];
            sent.push(Posting { account, id: rng.u64(..).to_string(), amount: rng.i64(-90..100) });
            if !send(&mut connection, books, sent.last().unwrap()) {
                return sent;
            }
            answered.fetch_add(1, Relaxed);
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client(rng.fork()))).collect();
        let enough = rng.usize(100..600);
        eventually(|| answered.load(Relaxed) >= enough || threads[0].is_finished());
        server.signal(signal);
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_by_sigkill() {
    testkit::seeds::for_each(1, |seed| {
        let (data, books) = (tempdir().unwrap(), Books::new());
        let mut sent = Vec::new();
        for life in 0..3 {
            let server = Server::start(data.path(), &[]);
            look(&server.client, &books, false);
            sent.extend(load_until("KILL", &server, &books, seed * 3 + life));
            assert!(!server.wait().success());
        }

        let server = Server::start(data.path(), &[]);
        look(&server.client, &books, false);
        thread::scope(|scope| {
            for share in sent.chunks(sent.len().div_ceil(CLIENTS)) {
                scope.spawn(|| {
                    let mut connection = server.client.connect().unwrap();
                    share.iter().for_each(|it| eventually(|| send(&mut connection, &books, it)));
                });
            }
        });
        // This holds the statements against the logs, so that they can stand in for them.
        let audit = succeeds(ledger().args(["verify", "--data"]).arg(data.path()));
        assert!(audit.contains(&format!("entries: {},", sent.len())), "{audit}");
        look(&server.client, &books, true);

        let totals = books.check_settled(step).unwrap();
        assert_eq!(totals.entries, sent.len() as u64);
        assert!(totals.unknown >= 3 * CLIENTS as u64 && totals.replays >= 300, "{totals:?}");
    });
}

#[test]
fn sigterm_answers_whatever_it_books_and_exits_cleanly() {
    let (data, books) = (tempdir().unwrap(), Books::new());
    let server = Server::start(data.path(), &[]);
    let [_idle, mut first_head, mut later_head] =
        [(); 3].map(|()| server.client.connect().unwrap());
    later_head.exchange(&request("GET /healthz", "", "")).unwrap();
    for connection in [&mut first_head, &mut later_head] {
        connection.write("GET /hea").unwrap();
    }
    load_until("TERM", &server, &books, 1);
    assert!(server.wait().success());

    look(&Server::start(data.path(), &[]).client, &books, true);
    let totals = books.check(step).unwrap();
    assert_eq!(totals.entries, totals.receipts);
}
