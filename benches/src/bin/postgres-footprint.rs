//! Measures the PostgreSQL store's throughput, disk and memory over many retention windows.

#![allow(clippy::disallowed_methods, reason = "benchmarks measure real time")]

use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use fenced_writer::{FencedWriter, PostgresStore, Retention, Write};
use ferry_benches::{drive, memory};
use testkit::postgres::Cluster;
use tokio_util::sync::CancellationToken;

const CALLERS: usize = 1024;

/// Writes as fast as it can to a throw-away server, with retention on, and prints a line for each
/// window. Resident memory is this process's, and is shown on Linux only.
#[derive(Parser)]
struct Args {
    /// How many keys to spread the writes over.
    #[arg(long, default_value = "10000")]
    keys: u64,
    /// Prune the entries older than this.
    #[arg(long, value_name = "MILLISECONDS", default_value = "3000")]
    retention: u64,
    /// How many windows to run for.
    #[arg(long, default_value = "14")]
    windows: u32,
}

fn main() {
    let Args { keys, retention, windows } = Args::parse();
    let window = Duration::from_millis(retention);
    // As in production, autovacuum comes by more than once in a window.
    let server =
        Cluster::start(&["shared_buffers = 1GB", "max_wal_size = 8GB", "autovacuum_naptime = 1s"]);
    let runtime = drive::runtime(2);
    let store = runtime.block_on(PostgresStore::connect(server.url())).expect("a store");
    let writer = FencedWriter::new(store, |total: &mut i64, amount: &i64, _| *total += amount);
    let retention = Retention::by_age(window).expect("a window of at least a second");
    runtime.spawn(writer.prune_until(retention, CancellationToken::new()));
    let lanes = writer.clone().into_lanes();
    for _ in 0..CALLERS {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::new());
        runtime.spawn(async move {
            loop {
                let (key, id) = (random.u64(..keys), random.u128(..).to_le_bytes());
                lanes.submit(Write::new(key, id, 1)).await.expect("a write");
            }
        });
    }

    println!("window   writes/s   retained  table MiB  indexes MiB  vacuums  resident MiB");
    let (mut before, mut since) = (0, Instant::now());
    for line in 1..=windows {
        thread::sleep(window.saturating_sub(since.elapsed()));
        let entries = writer.stats().entries;
        let rate = (entries - before) as f64 / since.elapsed().as_secs_f64();
        (before, since) = (entries, Instant::now());
        let sizes = server.sql(
            "SELECT format('%10s %10s %12s %8s',
                (SELECT sum(length - floor) FROM ferry.records),
                sum(pg_table_size(relid))::bigint >> 20, sum(pg_indexes_size(relid))::bigint >> 20,
                sum(autovacuum_count) FILTER (WHERE relname = 'entries'))
            FROM pg_stat_user_tables",
        );
        println!("{line:>6} {rate:>10.0} {sizes} {:>13}", memory::mebibytes("VmRSS:"));
    }
    // Before the server stops, so that no write fails.
    drop(runtime);
}
