//! SQLite doing the same work with the same durability, on the kindest terms: the batches are
//! always full, no caller has to be woken, and each key's state is remembered between them.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, params};

use super::{AMOUNT, CALLERS, View};
use crate::Figure;

/// As much cache as the embedded store's whole budget, and rare checkpoints.
const SCHEMA: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -393216;
    PRAGMA wal_autocheckpoint = 65536;
    CREATE TABLE records (key TEXT PRIMARY KEY, length INTEGER, state INTEGER) WITHOUT ROWID;
    CREATE TABLE totals (key TEXT PRIMARY KEY, length INTEGER, total INTEGER) WITHOUT ROWID;
    CREATE TABLE entries (
        key TEXT, position INTEGER, time INTEGER, id BLOB, input INTEGER, outcome INTEGER,
        PRIMARY KEY (key, position), UNIQUE (key, id)
    ) WITHOUT ROWID;
";

pub(super) fn write(window: Duration, keys: u64, view: View) -> Figure {
    let directory = tempfile::tempdir().unwrap();
    let database = Connection::open(directory.path().join("peer.sqlite")).unwrap();
    database.execute_batch(SCHEMA).unwrap();
    let prepare = |sql| database.prepare(sql).unwrap();
    let mut add = prepare("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING");
    let mut save = prepare(
        "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET length = ?2, state = ?3",
    );
    let mut project = prepare(
        "INSERT INTO totals VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET length = ?2, total = ?3",
    );

    let (mut lengths, mut writes, start) = (HashMap::<String, i64>::new(), 0, Instant::now());
    while start.elapsed() < window {
        // In key order, which the B-trees like best.
        let mut batch = BTreeMap::<String, Vec<[u8; 16]>>::new();
        for _ in 0..CALLERS {
            let (key, id) = (fastrand::u64(..keys), fastrand::u128(..).to_le_bytes());
            batch.entry(key.to_string()).or_default().push(id);
        }
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
        database.execute_batch("BEGIN").unwrap();
        for (key, ids) in batch {
            let length = lengths.entry(key.clone()).or_default();
            for id in ids {
                let entry = params![key, *length, time, id, AMOUNT, (*length + 1) * AMOUNT];
                assert_eq!(add.execute(entry).unwrap(), 1);
                *length += 1;
            }
            save.execute(params![key, *length, *length * AMOUNT]).unwrap();
            if view == View::Record {
                project.execute(params![key, *length, *length * AMOUNT]).unwrap();
            }
        }
        database.execute_batch("COMMIT").unwrap();
        writes += CALLERS as u64;
    }
    Figure::rate(writes, start.elapsed())
}
