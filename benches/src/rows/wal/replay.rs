//! Reading a whole log back, beside reading its files raw. Both find them in the page cache.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wal::{Batch, Log};

use crate::{Case, Figure, Side, drive};

const RECORD_BYTES: usize = 128;
const RECORDS: u64 = (1 << 30) / RECORD_BYTES as u64;

/// A log of 1 GiB, written when a side first needs it. Each record starts with its offset.
pub(super) struct Filled {
    pub(super) log: Log,
    pub(super) directory: TempDir,
}

impl Filled {
    pub(super) fn new() -> Self {
        let directory = tempfile::tempdir().expect("a directory");
        let log = Log::builder().open_blocking(&directory).expect("a log");
        drive::runtime(1).block_on(async {
            let mut record = [7; RECORD_BYTES];
            for first in (0..RECORDS).step_by(1 << 15) {
                let appends = (first..first + (1 << 15)).map(|offset| {
                    record[..8].copy_from_slice(&offset.to_le_bytes());
                    log.shard(0).append(&record)
                });
                for append in appends.collect::<Vec<_>>() {
                    append.await.expect("an offset");
                }
            }
        });
        Self { log, directory }
    }
}

pub(super) fn cases() -> Vec<Case> {
    let filled = Rc::new(OnceCell::new());
    let case = |name, replay: fn(&Log) -> u64| {
        let (ours, raw) = (filled.clone(), filled.clone());
        let ours = move |_| {
            let Filled { log, .. } = ours.get_or_init(Filled::new);
            timed(|| assert_eq!(replay(log), RECORDS))
        };
        let raw = move |_| {
            let Filled { log, directory } = raw.get_or_init(Filled::new);
            timed(|| read_raw(directory.path(), log.shard(0).status().retained_bytes))
        };
        Case::new("wal/replay", name, Duration::from_secs(1), ours)
            .against([Side::new("the files, raw", raw)])
    };
    vec![case("async", on_a_task), case("blocking", on_this_thread)]
}

fn timed(read: impl FnOnce()) -> Figure {
    let start = Instant::now();
    read();
    Figure::rate(RECORDS, start.elapsed())
}

fn on_a_task(log: &Log) -> u64 {
    let (mut reader, mut count) = (log.shard(0).reader(0), 0);
    drive::runtime(1).block_on(async {
        while let Some(batch) = reader.next_batch().await.expect("a batch") {
            count += check(&batch);
        }
    });
    count
}

fn on_this_thread(log: &Log) -> u64 {
    let mut reader = log.shard(0).reader(0);
    std::iter::from_fn(|| reader.next_batch_blocking().expect("a batch")).map(|it| check(&it)).sum()
}

fn check(batch: &Batch) -> u64 {
    let mut count = 0;
    for (offset, record) in batch.iter() {
        assert!(record.len() == RECORD_BYTES && record[..8] == offset.to_le_bytes());
        count += 1;
    }
    count
}

/// Reads the `used` bytes of the segments, and not the zeros written ahead of them.
fn read_raw(log: &Path, mut used: u64) {
    let mut buffer = vec![0; 256 << 10];
    for path in segment_files(log) {
        let mut file = File::open(path).expect("a segment").take(used);
        while let count @ 1.. = file.read(&mut buffer).expect("a read") {
            used -= count as u64;
        }
    }
    assert_eq!(used, 0);
}

/// The segments of the first shard under `directory`, oldest first.
pub(super) fn segment_files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join("shard-0000")).expect("the shard");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("an entry").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "seg"));
    paths.sort();
    paths
}
