//! What the stories share.

use std::future::Future;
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
