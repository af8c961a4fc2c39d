//! Real files, threads and processes.

use std::assert_matches;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, thread};

use futures::StreamExt;
use wal::{Error, Log};

use crate::harness::{assert_holds, fill, record};

#[test]
fn threads_append_and_read_without_a_runtime() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("made/on the way");
    let log = Log::builder().segment_bytes(8192).open_blocking(&path).unwrap();
    let append = |n: u64| (log.shard(0).append_blocking(&record(n)).unwrap(), record(n));
    let mut appended: Vec<_> = thread::scope(|scope| {
        let writer =
            |n: u64| scope.spawn(move || (n * 50..n * 50 + 50).map(append).collect::<Vec<_>>());
        [0, 1, 2, 3].map(writer).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    appended.sort();
    assert_matches!(Log::builder().open_blocking(&path), Err(Error::Locked(_)));
    drop(log);

    let mut reader = Log::builder().open_blocking(&path).unwrap().shard(0).reader(0);
    let batches = std::iter::from_fn(|| reader.next_batch_blocking().unwrap());
    let read = batches.flat_map(|batch| batch.records()).map(|it| (it.offset, it.data.to_vec()));
    assert!(read.eq(appended));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_append_while_a_consumer_trims_and_the_shard_moves() {
    let directory = tempfile::tempdir().unwrap();
    let [home, away] = ["home", "away"].map(|name| directory.path().join(name));
    let settings = Log::builder().segment_bytes(1 << 20).max_waiting_bytes(1 << 20);
    let log = settings.clone().open(&home).await.unwrap();
    let cursor = log.shard(0).consumer("checker").await.unwrap();
    let consumer = tokio::spawn(async move {
        let (mut tail, mut seen) = (cursor.tail(), Vec::new());
        while let Some(read) = tail.next().await.map(Result::unwrap) {
            seen.push((read.offset, read.data[0], read.data.len()));
            if read.offset % 100 == 0 {
                cursor.ack(read.offset).await.unwrap();
            }
        }
        seen
    });
    let writers = (0..64).map(|writer: u8| {
        let (shard, length) = (log.shard(0).clone(), usize::from(writer).pow(2) * 8 + 1);
        tokio::spawn(async move {
            let mut appended = Vec::new();
            for _ in 0..30 {
                appended.push((shard.append(&vec![writer; length]).await.unwrap(), writer, length));
            }
            appended
        })
    });
    let writers = futures::future::try_join_all(writers);
    for to in [&away, &home, &away] {
        log.shard(0).move_to(to).await.unwrap();
    }
    let mut appended = writers.await.unwrap().concat();
    appended.sort();
    log.drain().await;
    assert!(consumer.await.unwrap() == appended);
    log.close().await.unwrap();
    assert_eq!(settings.open(&home).await.unwrap().shard(0).offsets(), 1900..1920);
}

const VICTIM: &str = "FERRY_WAL_VICTIM";

/// Runs itself as the process to be killed, which prints each offset that it is given.
#[tokio::test]
async fn a_killed_process_loses_nothing_and_a_second_one_is_refused() {
    let settings = Log::builder().segment_bytes(16 << 10);
    if let Some(path) = env::var_os(VICTIM) {
        let log = settings.open(path).await.unwrap();
        // Bounded, in case nobody is left to kill it.
        for _ in 0..100_000 {
            fill(log.shard(0), 1).await;
            println!("durable {}", log.shard(0).offsets().end);
        }
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let this_test = thread::current().name().unwrap().to_owned();
    for round in 0..3 {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&this_test, "--exact", "--nocapture"]).env(VICTIM, directory.path());
        let mut victim = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut ends = lines.filter_map(|line| line.strip_prefix("durable ")?.parse::<u64>().ok());
        let seen = ends.nth(30 + round).unwrap();
        assert_matches!(settings.clone().open(&directory).await, Err(Error::Locked(_)));
        victim.kill().unwrap();
        victim.wait().unwrap();

        let log = settings.clone().open(&directory).await.unwrap();
        let end = log.shard(0).offsets().end;
        assert!(end >= ends.last().unwrap_or(seen));
        assert_holds(log.shard(0), 0..end).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn deleting_the_lock_files_lets_nobody_in() {
    let directory = tempfile::tempdir().unwrap();
    let _log = Log::open(&directory).await.unwrap();
    for lock in ["lock", "shard-0000/lock"] {
        std::fs::remove_file(directory.path().join(lock)).unwrap();
    }
    assert_matches!(Log::open(&directory).await, Err(Error::Locked(_)));
}

#[tokio::test]
async fn a_renamed_log_keeps_its_moved_shards_and_a_copy_is_refused_them() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let log = Log::builder().shards(2).open(path("log")).await.unwrap();
    for (shard, to) in log.shards().iter().zip(["away", "log/nested"]) {
        fill(shard, 3).await;
        shard.move_to(path(to)).await.unwrap();
    }
    drop(log);
    std::fs::rename(path("log"), path("renamed")).unwrap();
    for shard in Log::open(path("renamed")).await.unwrap().shards() {
        assert_holds(shard, 0..3).await;
    }
    std::fs::create_dir(path("copy")).unwrap();
    std::fs::copy(path("renamed/manifest.a"), path("copy/manifest.a")).unwrap();
    let copy = Log::open(path("copy")).await;
    assert_matches!(copy, Err(Error::Invalid(why)) if why.contains("is a copy"));
}
