//! What the stories share.

use std::path::PathBuf;
use std::time::Duration;

use wal::sim::SimDisk;
use wal::{Builder, Log, Result, Shard};

/// Runs a story on one thread and a virtual clock, where a hang is a quick failure.
pub(crate) fn simulate<T>(story: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let bounded = async { tokio::time::timeout(Duration::from_secs(3600), story).await };
    runtime.block_on(bounded).expect("the story hangs")
}

/// Settings with segments so small that a few records cross several.
pub(crate) fn small(disk: &SimDisk) -> Builder {
    Log::builder().disk(disk.clone()).segment_bytes(4096)
}

pub(crate) async fn read_all(shard: &Shard) -> Result<Vec<(u64, Vec<u8>)>> {
    let (mut reader, mut records) = (shard.reader(shard.offsets().start), Vec::new());
    while let Some(batch) = reader.next_batch().await? {
        records.extend(batch.iter().map(|(offset, data)| (offset, data.to_vec())));
    }
    Ok(records)
}

/// A new log with small segments, on a new disk.
pub(crate) async fn fresh() -> (SimDisk, Log) {
    let disk = SimDisk::new(1);
    let log = reopen(&disk).await;
    (disk, log)
}

pub(crate) async fn reopen(disk: &SimDisk) -> Log {
    small(disk).open("log").await.unwrap()
}

/// What [`fill`] puts at an offset. Three fit in a small segment.
pub(crate) fn record(offset: u64) -> Vec<u8> {
    offset.to_le_bytes().repeat(125)
}

/// Appends `count` records, each in a flush of its own.
pub(crate) async fn fill(shard: &Shard, count: u64) {
    let start = shard.offsets().end;
    for offset in start..start + count {
        assert_eq!(shard.append(&record(offset)).await.unwrap(), offset);
    }
}

/// Asserts that the shard holds exactly these of [`fill`]'s records.
pub(crate) async fn assert_holds(shard: &Shard, offsets: std::ops::Range<u64>) {
    assert_eq!(shard.offsets(), offsets);
    let expected: Vec<_> = offsets.map(|offset| (offset, record(offset))).collect();
    assert!(read_all(shard).await.unwrap() == expected);
}

/// Lets all background work finish, and the shard notice that it is idle.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

/// The segment files under a directory, oldest first.
pub(crate) fn segments(disk: &SimDisk, directory: &str) -> Vec<PathBuf> {
    let is_segment = |path: &PathBuf| path.extension().is_some_and(|it| it == "seg");
    disk.files()
        .into_keys()
        .filter(|path| path.starts_with(directory) && is_segment(path))
        .collect()
}
