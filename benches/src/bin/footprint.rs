//! Measures the embedded store's memory and disk as it grows, and its restart after a kill.

#![allow(clippy::disallowed_methods, reason = "benchmarks measure real time")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Parser;
use fenced_writer::{EmbeddedStore, FencedWriter, Retention, Write};
use ferry_benches::drive;
use ferry_benches::memory::mebibytes;
use tokio_util::sync::CancellationToken;

const CALLERS: usize = 1024;
const LINES: u64 = 10;

/// Fills an embedded store in a child process, kills that in mid-write, and reopens the store.
/// Resident memory is read from /proc, so it is shown on Linux only.
#[derive(Parser)]
struct Args {
    /// How many entries to write before the kill.
    #[arg(long, default_value = "20000000")]
    entries: u64,
    /// How many keys to spread them over.
    #[arg(long, default_value = "100000")]
    keys: u64,
    /// Prune the entries older than this, and run for ten such windows instead.
    #[arg(long, value_name = "MILLISECONDS")]
    retention: Option<u64>,
    #[arg(long, hide = true)]
    fill: Option<PathBuf>,
}

fn main() {
    let args = Args::parse();
    if let Some(directory) = &args.fill {
        return fill(&args, directory);
    }
    let directory = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap())
        .args(env::args_os().skip(1))
        .arg("--fill")
        .arg(directory.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    println!("   entries    writes/s  resident MiB  peak MiB  disk MiB  lag MiB");
    for _ in 0..LINES {
        println!("{}", lines.next().expect("the child ended early").unwrap());
    }
    child.kill().unwrap();
    child.wait().unwrap();

    drive::runtime(2).block_on(async {
        let start = Instant::now();
        let store = EmbeddedStore::open(&directory).await.unwrap();
        let (opened, replayed) = (start.elapsed(), store.stats().lag_bytes >> 20);
        writer(&store).into_lanes().submit(Write::new(0, "after", 1)).await.unwrap();
        let written = start.elapsed();
        println!(
            "reopened in {opened:.2?}, replaying {replayed} MiB; first write at {written:.2?}"
        );
        store.close().await.unwrap();
    });
}

fn fill(args: &Args, directory: &Path) {
    let runtime = drive::runtime(2);
    let store = runtime.block_on(EmbeddedStore::open(directory)).unwrap();
    let (writer, keys) = (writer(&store), args.keys);
    let retention = args.retention.map(Duration::from_millis);
    if let Some(window) = retention {
        let retention = Retention::by_age(window).unwrap();
        runtime.spawn(writer.prune_until(retention, CancellationToken::new()));
    }
    let lanes = writer.clone().into_lanes();
    for _ in 0..CALLERS {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::new());
        runtime.spawn(async move {
            loop {
                let (key, id) = (random.u64(..keys), random.u128(..).to_le_bytes());
                lanes.submit(Write::new(key, id, 1)).await.unwrap();
            }
        });
    }
    let (mut before, mut since) = (0, Instant::now());
    for line in 1..=LINES {
        let is_due = || match retention {
            Some(window) => since.elapsed() >= window,
            None => writer.stats().entries >= args.entries * line / LINES,
        };
        while !is_due() {
            assert!(store.stopped().is_none());
            thread::sleep(Duration::from_millis(20));
        }
        let (entries, stats) = (writer.stats().entries, store.stats());
        let rate = (entries - before) as f64 / since.elapsed().as_secs_f64();
        let (resident, peak) = (mebibytes("VmRSS:"), mebibytes("VmHWM:"));
        let (disk, lag) = (stats.disk_bytes() >> 20, stats.lag_bytes >> 20);
        println!("{entries:>10} {rate:>11.0} {resident:>13} {peak:>9} {disk:>9} {lag:>8}");
        (before, since) = (entries, Instant::now());
    }
    // The parent kills this process long before.
    thread::sleep(Duration::from_secs(5));
}

fn writer(store: &EmbeddedStore) -> FencedWriter<EmbeddedStore, i64, i64, i64> {
    FencedWriter::new(store.clone(), |total: &mut i64, amount: &i64, _| {
        *total += amount;
        *total
    })
}
