//! The commands around `serve`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use tempfile::tempdir;

use crate::harness::{Server, eventually, fails, ledger, succeeds};

fn on(data: &Path, command: &str) -> Command {
    let mut ledger = ledger();
    ledger.arg(command).env("LEDGER_DATA", data);
    ledger
}

const CLIENTS: usize = 16;

/// Runs `client` on that many threads, and adds up what they return.
fn at_once(client: impl Fn(usize) -> usize + Sync) -> usize {
    let client = &client;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|name| scope.spawn(move || client(name))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[test]
fn the_demo_checks_its_own_answers() {
    let report = succeeds(ledger().args(["demo", "--duration", "300ms", "--concurrency", "16"]));
    for words in ["writes a second", "p99", "mean batch size", "syncs per write", "answers match"] {
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn a_store_under_load_is_verified_rebuilt_and_backed_up() {
    let folder = tempdir().unwrap();
    let (data, copy) = (folder.path().join("data"), folder.path().join("copy"));
    let server = Server::start(&data, &[]);
    server.client.post("alice", "before", 5);
    let mut load = ledger();
    load.args(["load", "--duration", "1s", "--concurrency", "4", "--accounts", "20", "--resends"]);
    load.args(["0.5", "--url", &server.client.address]).stdout(Stdio::piped());
    let load = load.spawn().unwrap();
    eventually(|| server.client.get("/accounts/load-0").status == 200);

    succeeds(on(&data, "backup").args(["--to", "copy"]).current_dir(folder.path()));
    succeeds(&mut on(&data, "rebuild"));
    assert!(succeeds(&mut on(&data, "verify")).contains("faulty accounts: 0"));
    assert!(load.wait_with_output().unwrap().status.success());
    assert!(fails(on(&data, "backup").arg("--to").arg(&copy)).contains("cannot back up"));
    server.client.post("alice", "after", 5);
    drop(server);

    succeeds(&mut on(&copy, "verify"));
    succeeds(&mut on(&copy, "rebuild"));
    let restored = Server::start(&copy, &[]);
    assert!(restored.client.post("alice", "before", 5).replayed());
    assert_eq!(restored.client.get("/accounts/alice").json()["entries"], 1);
    succeeds(on(&data, "backup").arg("--to").arg(folder.path().join("of a killed server")));
}

#[test]
fn retention_shortens_statements_and_keeps_balances() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path(), &["--retain-last", "2", "--retain-at-least", "1s"]);
    for id in ["a", "b", "c", "d", "e"] {
        server.client.post("alice", id, 1);
    }
    eventually(|| server.client.lines("alice").iter().map(|line| line.position).eq([3, 4]));
    let audit = succeeds(&mut on(data.path(), "verify"));
    assert!(audit.contains("from their first retained entry: 1"), "{audit}");
    succeeds(&mut on(data.path(), "rebuild"));
    assert_eq!(server.client.lines("alice").len(), 2);
    assert_eq!(server.client.get("/accounts/alice").json()["balance"], 5);
}

#[test]
fn a_full_store_refuses_postings_and_serves_reads_until_retention_makes_room() {
    let data = tempdir().unwrap();
    let budget = ["--disk-mib", "4"];
    let server = Server::start(data.path(), &budget);
    let id = |client: usize, count: usize| format!("{client}-{count:0>1000}");
    let booked = at_once(|client| {
        let post = |count| server.client.post("alice", &id(client, count), 1);
        let mut answers = (0..4096).map(|count| (count, post(count)));
        let (booked, refusal) = answers.find(|(_, answer)| answer.status > 202).unwrap();
        refusal.assert_problem(503, "disk");
        booked
    });
    assert!(booked > 300, "only {booked} postings fit");
    let client = &server.client;
    assert!(client.get("/metrics").body.contains("\nledger_store_full 1\n"));
    assert_eq!(client.get("/healthz").status, 200);
    assert!(client.post("alice", &client.lines("alice")[0].id, 1).replayed());
    eventually(|| client.get("/accounts/alice").json()["balance"] == booked);
    assert_eq!(client.lines("alice").len(), booked);
    drop(server);

    let server = Server::start(data.path(), &[&budget[..], &["--retain-for", "1s"]].concat());
    let client = &server.client;
    let resumed = at_once(|name| {
        let share = booked / CLIENTS / 2;
        for count in 0..share {
            eventually(|| client.post("bob", &id(name, count), 1).status < 300);
        }
        share
    });
    assert!(client.get("/metrics").body.contains("\nledger_store_full 0\n"));
    assert_eq!(client.get("/accounts/alice").json()["balance"], booked);
    eventually(|| client.lines("alice").is_empty());
    eventually(|| client.get("/accounts/bob").json()["balance"] == resumed);
    succeeds(&mut on(data.path(), "verify"));
}

#[test]
fn no_job_makes_a_store_where_there_is_none() {
    let folder = tempdir().unwrap();
    let [typo, app, copy] = ["typo", "app", "copy"].map(|name| folder.path().join(name));
    std::fs::create_dir_all(app.join("log")).unwrap();
    for data in [&typo, &app] {
        for job in ["verify", "rebuild", "backup"] {
            let complaint = fails(on(data, job).env("LEDGER_BACKUP_TO", &copy));
            assert!(complaint.contains("there is no store"), "{complaint}");
        }
    }
    assert!(!typo.exists() && !copy.exists());
    assert_eq!([&app, &app.join("log")].map(|it| it.read_dir().unwrap().count()), [1, 0]);
}

#[test]
#[cfg(feature = "postgres")]
#[ignore = "needs PostgreSQL"]
fn jobs_refuse_an_empty_database_and_name_what_was_deleted_by_hand() {
    let database = testkit::postgres::Cluster::start(&["fsync = off"]);
    let job = |name| {
        let mut job = ledger();
        job.args([name, "--postgres", &database.url()]);
        job
    };
    for name in ["verify", "rebuild"] {
        assert!(fails(&mut job(name)).contains("there is no store"));
    }
    assert_eq!(database.sql("SELECT to_regnamespace('ferry') IS NULL"), "t");

    let server = Server::start_with(&["--postgres", &database.url()]);
    for id in ["a", "b", "c"] {
        server.client.post("alice", id, 5);
    }
    let settled = "SELECT settled_generation = generation FROM ferry.records, ferry.registry";
    eventually(|| database.sql(settled) == "t");
    database.sql("DELETE FROM ferry.view_rows WHERE key = 'alice' AND view_table = 'balances'");
    assert!(succeeds(&mut job("verify")).contains("had to be caught up first: 1"));
    database.sql("DELETE FROM ferry.entries WHERE position = 1");
    let complaint = fails(&mut job("verify"));
    assert!(complaint.contains("entry 1 is missing"), "{complaint}");
}

#[test]
fn a_mistake_is_named_and_leaves_nothing_behind() {
    let folder = tempdir().unwrap();
    let (served, new) = (folder.path().join("served"), folder.path().join("new"));
    let server = Server::start(&served, &[]);
    let second = fails(on(&served, "serve").args(["--listen", "127.0.0.1:0"]));
    assert!(second.contains("cannot open the store"), "{second}");
    assert!(fails(ledger().arg("serve")).contains("--data"));

    let mistakes: [(&str, &[&str], &str); 6] = [
        ("serve", &["--listen", "8080"], "cannot listen"),
        ("serve", &["--listen", &server.client.address], "cannot listen"),
        ("serve", &["--view-patience", "2y"], "--view-patience"),
        ("serve", &["--retain-for", "500ms"], "at least 1s"),
        ("serve", &["--retain-last", "1", "--retain-at-least", "500ms"], "at least 1s"),
        ("backup", &["--to", "s3://b/x"], "local folder"),
    ];
    for (command, options, cause) in mistakes {
        let complaint = fails(on(&new, command).args(options).current_dir(folder.path()));
        assert!(complaint.contains(cause), "{complaint}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
#[cfg(feature = "postgres")]
fn a_flag_beats_the_other_stores_variables_and_an_empty_variable_is_unset() {
    // Each complaint shows which store was chosen.
    const BROKEN: &str = "postgres://[";
    const FOLDER: &str = "no store in absent";
    const DATABASE: &str = "cannot use the PostgreSQL database";
    let (data, postgres) = (("LEDGER_DATA", "absent"), ("LEDGER_POSTGRES", BROKEN));
    let cases: [(&[_], &[_], _); _] = [
        (&["verify", "--data=absent"], &[postgres], FOLDER),
        (&["serve", "--postgres", BROKEN], &[data, ("LEDGER_DISK_MIB", "9")], DATABASE),
        (&["verify"], &[data, ("LEDGER_POSTGRES", ""), ("LEDGER_LOG_FORMAT", "")], FOLDER),
        (&["serve"], &[postgres, ("LEDGER_DATA", ""), ("LEDGER_MAX_QUEUED", "")], DATABASE),
        (&["verify"], &[data, postgres], "cannot be used with"),
        (&["verify", "--data", "absent", "--postgres", BROKEN], &[], "cannot be used with"),
        (&["serve", "--postgres", BROKEN, "--disk-mib", "9"], &[], "cannot be used with"),
        (&["serve", "--memory-mib", "9"], &[postgres], "cannot be used with"),
    ];
    for (arguments, variables, cause) in cases {
        let mut command = ledger();
        command.args(arguments).env("LEDGER_LISTEN", "127.0.0.1:0");
        let complaint = fails(command.envs(variables.iter().copied()));
        assert!(complaint.contains(cause), "{arguments:?}: {complaint}");
    }
}

#[test]
fn a_password_is_never_printed() {
    for secret in ["postgres://user:hunter2@[broken/db", "port=broken password = hunter2"] {
        let misplaced: [&[&str]; 6] = [
            &[secret],
            &["verify", secret],
            &["verify", "--data", secret],
            &["verify", "--postgres", secret],
            &["serve", "--listen", secret],
            &["load", "--url", secret],
        ];
        let mut printed = misplaced.map(|arguments| fails(ledger().args(arguments))).concat();
        printed += &succeeds(ledger().args(["serve", "--help"]).env("LEDGER_POSTGRES", secret));
        assert!(!printed.contains("hunter2"), "{printed}");
    }
}
