//! The `http/` rows: a durable, projected write beside the cheapest request to the same server.

use std::fs;
use std::num::NonZero;
use std::process::Command;
use std::time::Duration;

use fenced_writer::EmbeddedStore;
use ledger::{Ledger, Limits};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{Case, Figure, Side, drive};

const CONNECTIONS: u64 = 256;

/// Credits 1 to a random account, under a new id as long and as random as a UUID's text.
const POSTINGS: &str = r#"
local accounts, count = 0, 0
function init(args) accounts = tonumber(args[1]) end
function request()
  count = count + 1
  return string.format(
    "POST /accounts/account-%d/entries HTTP/1.1\r\nHost: ledger\r\n" ..
    "Content-Type: application/json\r\nIdempotency-Key: %09x%09x%09x%09x\r\n" ..
    "Content-Length: 12\r\n\r\n{\"amount\":1}",
    math.random(accounts), math.random(2^30), math.random(2^30), math.random(2^30), count)
end
"#;

pub(super) fn cases() -> Vec<Case> {
    let case = |(name, accounts)| {
        Case::new("http/write", name, Duration::from_secs(3), move |window| {
            run(Some(accounts), window)
        })
        .against([Side::new("/healthz", |window| run(None, window))])
        .needing("wrk")
    };
    [("1 account", 1), ("1000 accounts", 1000)].map(case).into()
}

/// Posts to that many accounts, or with `None` asks for health.
fn run(accounts: Option<u64>, window: Duration) -> Figure {
    let folder = tempfile::tempdir().expect("a folder");
    let runtime = drive::runtime(std::thread::available_parallelism().map_or(1, NonZero::get));
    let (ledger, listener) = runtime.block_on(async {
        let store = EmbeddedStore::open(folder.path().join("data")).await.expect("a store");
        (Ledger::new(store), TcpListener::bind("127.0.0.1:0").await.expect("a port"))
    });
    let url = format!("http://{}/healthz", listener.local_addr().expect("an address"));
    let stop = CancellationToken::new();
    let server =
        runtime.spawn(ledger::serve(listener, ledger.clone(), Limits::default(), stop.clone()));

    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", &format!("-c{CONNECTIONS}"), &format!("-d{}s", window.as_secs().max(1))]);
    match accounts {
        Some(accounts) => {
            let script = folder.path().join("postings.lua");
            fs::write(&script, POSTINGS).expect("the script is written");
            wrk.arg("-s").arg(script).args([&url, "--", &accounts.to_string()])
        }
        None => wrk.arg(url),
    };
    let (answered, rate) = measure(&mut wrk);

    stop.cancel();
    runtime.block_on(async {
        server.await.expect("the server ends");
        if let Some(accounts) = accounts {
            let mut booked = 0;
            for account in 1..=accounts {
                let summary = ledger.summary(format!("account-{account}")).await.expect("a view");
                booked += summary.unwrap_or_default().balance as u64;
            }
            // wrk does not count the requests that are under way when it stops.
            assert!(
                (answered..=answered + CONNECTIONS).contains(&booked),
                "{booked} of {answered}"
            );
        }
        ledger.drain().await;
        ledger.store().close().await.expect("the store closes");
    });
    Figure::Rate(rate)
}

/// How many requests were answered, all of them with success, and how many a second.
fn measure(wrk: &mut Command) -> (u64, f64) {
    let report = String::from_utf8(wrk.output().expect("wrk runs").stdout).expect("text");
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let word = |line: &str, index| {
        report.lines().find(|text| text.contains(line))?.split_whitespace().nth(index)
    };
    let answered = word(" requests in ", 0).and_then(|word| word.parse().ok());
    let rate = word("Requests/sec:", 1).and_then(|word| word.parse().ok());
    answered.zip(rate).unwrap_or_else(|| panic!("wrk reported {report:?}"))
}
