//! The peer: one prepared statement for each write, which a resent id fails as a whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fenced_writer::postgres::tokio_postgres::{self, Client, NoTls, Statement};
use tokio::sync::Semaphore;

use super::{CALLERS, SERVER, Workload};
use crate::{Figure, Side, drive};

const TABLES: &str = "
    CREATE SCHEMA peer;
    CREATE TABLE peer.counters (key bytea PRIMARY KEY, length bigint, total bigint)
        WITH (fillfactor = 70);
    CREATE TABLE peer.entries (
        position bigint, time timestamptz, amount bigint, total bigint, key bytea, id bytea,
        PRIMARY KEY (key, position), UNIQUE (key, id));";

const WRITE: &str = "
    WITH counter AS (
        UPDATE peer.counters SET length = length + 1, total = total + $3 WHERE key = $1 RETURNING *)
    INSERT INTO peer.entries SELECT length - 1, now(), $3, total, key, $2 FROM counter
    RETURNING position, total";

/// Pools of every plausible size, with and without pipelining. The statement needs no routing, so
/// several writers with a pool each are one larger pool.
pub(super) fn sides(workload: Workload) -> impl Iterator<Item = Side> {
    let pools: &[(usize, usize)] = match workload.keys {
        1 => &[(2, 1), (6, 1), (1, 32), (2, 32)],
        _ => &[(32, 1), (16, 32), (32, 32), (64, 32)],
    };
    pools.iter().map(move |&(connections, depth)| {
        let name = format!("one statement a write, {connections} connections, {depth} deep");
        Side::new(name, move |window| run(workload, connections, depth, window))
    })
}

fn run(workload: Workload, connections: usize, depth: usize, window: Duration) -> Figure {
    SERVER.sql(&format!(
        "{TABLES}
        INSERT INTO peer.counters SELECT n::text::bytea, 1, 1 FROM generate_series(0, {}) n;
        INSERT INTO peer.entries SELECT 0, now(), 1, 1, key, 'first' FROM peer.counters",
        workload.keys - 1
    ));
    let runtime = drive::runtime(2);
    let pool: Vec<_> =
        (0..connections).map(|_| runtime.block_on(Connection::open(depth))).collect();
    let total = Arc::new(AtomicU64::new(0));

    let figure = drive::tasks(&runtime, CALLERS, window, |caller, running| {
        let (connection, total) = (Arc::clone(&pool[caller % connections]), Arc::clone(&total));
        async move {
            let (mut random, mut writes) = (fastrand::Rng::with_seed(caller as u64), 0);
            while running.goes_on() {
                let (key, id) = workload.next(&mut random);
                connection.write(key, &id).await;
                writes += 1;
            }
            total.fetch_add(writes, Ordering::Relaxed);
            writes
        }
    });
    workload.finish("peer", total.load(Ordering::Relaxed));
    figure
}

struct Connection {
    client: Client,
    write: Statement,
    /// How many more statements may be sent ahead of the answers.
    free: Semaphore,
}

impl Connection {
    async fn open(depth: usize) -> Arc<Self> {
        let connected = tokio_postgres::connect(&SERVER.url(), NoTls).await;
        let (client, connection) = connected.expect("a connection");
        tokio::spawn(connection);
        let write = client.prepare(WRITE).await.expect("valid SQL");
        Arc::new(Self { client, write, free: Semaphore::new(depth) })
    }

    async fn write(&self, key: u64, id: &[u8]) {
        let _turn = self.free.acquire().await;
        let key = key.to_string();
        let row = self.client.query_one(&self.write, &[&key.as_bytes(), &id, &1_i64]).await;
        let row = row.expect("a write");
        assert_eq!(row.get::<_, i64>(1), row.get::<_, i64>(0) + 1);
    }
}
