//! Three real processes on one PostgreSQL server, under faults, judged by the history checker.

#![cfg(unix)]
#![expect(clippy::disallowed_methods, reason = "real processes run in real time")]

#[path = "../ledger/books.rs"]
mod books;
#[path = "../ledger/harness.rs"]
#[expect(dead_code, reason = "shared with the tests of a single process")]
mod harness;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use testkit::postgres::{Cluster, Proxy};

use crate::books::{ACCOUNTS, Books, Posting, look, send, step};
use crate::harness::{Server, eventually, ledger, succeeds};

const CLIENTS: usize = 12;

/// Whether every key is settled, which only the processes themselves bring about.
const ALL_SETTLED: &str =
    "SELECT bool_and(settled_generation = generation) FROM ferry.records, ferry.registry";

struct Fleet {
    members: [Member; 3],
    books: Books,
    sent: Mutex<Vec<Posting>>,
}

struct Member {
    url: String,
    proxy: Proxy,
    process: Mutex<Option<Server>>,
    answers: AtomicUsize,
}

impl Member {
    fn behind(proxy: Proxy, database: &Cluster) -> Self {
        let url = database.url_at(proxy.port());
        Self { url, proxy, process: Mutex::default(), answers: AtomicUsize::new(0) }
    }

    fn start(&self) {
        let process = Server::start_with(&["--postgres", &self.url, "--log-level", "error"]);
        *self.process.lock().unwrap() = Some(process);
    }

    fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    fn client(&self) -> Option<harness::Client> {
        self.process.lock().unwrap().as_ref().map(|process| process.client.clone())
    }

    /// Returns whether the posting got its answer.
    fn send(&self, books: &Books, posting: &Posting) -> bool {
        let connection = self.client().and_then(|client| client.connect().ok());
        let answered =
            connection.is_some_and(|mut connection| send(&mut connection, books, posting));
        self.answers.fetch_add(answered.into(), Relaxed);
        answered
    }
}

impl Fleet {
    /// Sends a posting to any process: a new one, or a recent one that may still be under way.
    fn send_any(&self, random: &mut fastrand::Rng) {
        let posting = {
            let mut sent = self.sent.lock().unwrap();
            let is_resend = !sent.is_empty() && random.u8(..3) == 0;
            if !is_resend {
                let account = ACCOUNTS[random.usize(..4).min(random.usize(..4))];
                let id = sent.len().to_string();
                sent.push(Posting { account, id, amount: random.i64(-90..100) });
            }
            let age = if is_resend { random.usize(..sent.len().min(2 * CLIENTS)) } else { 0 };
            let chosen = &sent[sent.len() - 1 - age];
            Posting { id: chosen.id.clone(), ..*chosen }
        };
        if !self.members[random.usize(..3)].send(&self.books, &posting) {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until each process has given more answers than can have been under way.
    fn recover(&self) {
        for member in &self.members {
            let enough = member.answers.load(Relaxed) + 2 * CLIENTS;
            eventually(|| member.answers.load(Relaxed) >= enough);
        }
    }

    fn suffer_faults(&self, database: &Cluster) {
        self.recover();
        for member in &self.members {
            member.kill();
            member.start();
            self.recover();

            for _ in 0..3 {
                member.proxy.cut_after_next_commit();
                eventually(|| member.proxy.cuts_due() == 0);
            }
            self.recover();
            look(&member.client().unwrap(), &self.books, false);

            database.crash();
            database.restart();
            self.recover();
        }
        // Under load, so that the next process finds projections left undone.
        self.members.iter().for_each(Member::kill);
    }
}

#[test]
#[ignore = "needs PostgreSQL and pgbouncer"]
fn three_processes_stay_exact_through_kills_cut_connections_and_server_crashes() {
    testkit::seeds::for_each(1, |seed| {
        // A commit that did not insist on the disk would be lost in the next crash.
        let database = Cluster::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
        let (direct, pooled) = (database.port(), database.pgbouncer(8));
        let members = [(direct, "_commits("), (direct, "put_rows"), (pooled, "_commits(")]
            .map(|(port, marker)| Member::behind(Proxy::start(port, marker), &database));
        let fleet = &Fleet { members, books: Books::new(), sent: Mutex::default() };
        thread::scope(|scope| {
            for member in &fleet.members {
                scope.spawn(|| member.start());
            }
        });

        thread::scope(|scope| {
            let mut random = fastrand::Rng::with_seed(seed);
            let faults = &scope.spawn(|| fleet.suffer_faults(&database));
            thread::scope(|clients| {
                for mut random in (0..CLIENTS).map(|_| random.fork()) {
                    clients.spawn(move || {
                        while !faults.is_finished() {
                            fleet.send_any(&mut random);
                        }
                    });
                }
            });
        });

        // No request helps the views along.
        let survivor = &fleet.members[0];
        survivor.start();
        eventually(|| database.sql(ALL_SETTLED) == "t");
        let verify = || succeeds(ledger().args(["verify", "--postgres", &survivor.url]));
        verify();

        let sent = fleet.sent.lock().unwrap();
        thread::scope(|scope| {
            for share in sent.chunks(sent.len().div_ceil(CLIENTS)) {
                let resend = |posting| eventually(|| survivor.send(&fleet.books, posting));
                scope.spawn(move || share.iter().for_each(resend));
            }
        });
        eventually(|| database.sql(ALL_SETTLED) == "t");
        // This holds the statements against the logs, so that they can stand in for them.
        assert!(verify().contains(&format!("entries: {},", sent.len())));
        look(&survivor.client().unwrap(), &fleet.books, true);

        let totals = fleet.books.check_settled(step).unwrap();
        assert_eq!(totals.entries, sent.len() as u64);
        assert!(totals.unknown > 0 && totals.replays > 0, "{totals:?}");
    });
}
