//! Copies a store while it is being written.
//!
//! Each index is copied tree by tree, the checkpoint first, while the log is kept from being
//! trimmed. The trees may then be of different ages, just as after a crash, and the same cure
//! works: the log from the checkpoint on is replayed into the copy, up to one cut across all shards.

use std::path::{self, Path};
use std::sync::Arc;

use super::directory;
use super::error::{Error, Result};
use super::format::checkpoint::Checkpoint;
use super::format::keys::{CHECKPOINT, Tree};
use super::index::Index;
use super::offload::Offload;
use super::open::{Home, Open, Parts};
use super::settings::Builder;
use super::shard::{CURSOR, Shard};

/// What the copy may hold while it is written, on top of the store's own budget.
const MEMORY_BYTES: usize = 64 << 20;

/// The copy's log starts with an empty record that it has let go of. So should the copy's index
/// be lost, its log does not pass for the whole history.
const FIRST_OFFSET: u64 = 1;

pub(super) async fn backup(source: &Open, target: &Path) -> Result<()> {
    let (target, offload) =
        (path::absolute(target).map_err(Error::io(target))?, Offload::threads());
    let indexes = source.shards.iter().map(|shard| shard.index()).collect::<Result<Vec<_>>>()?;
    let path = target.clone();
    offload.long(move || directory::begin_backup(&path)).await??;
    let settings = Builder::default().shards(source.shards.len()).memory_bytes(MEMORY_BYTES);
    let parts = Parts::open(&settings, Home::Directory(target.clone()), offload.clone()).await?;

    let mut tails = Vec::new();
    for (number, (shard, from)) in source.shards.iter().zip(indexes).enumerate() {
        let pin = pin(&shard.log)?;
        let (to, lock) = (parts.indexes[number].clone(), parts.log.clone());
        let empty = Checkpoint::new(source.log_id, number as u64);
        let copied = parts.offload.long(move || copy_index(&*from, &*to, empty, lock.id()));
        tails.push((copied.await??, pin));
        let log = parts.log.shard(number);
        let cursor = log.materialiser(CURSOR).await.map_err(Error::log)?;
        log.append(&[]).await.map_err(Error::log)?;
        cursor.ack(FIRST_OFFSET).await.map_err(Error::log)?;
    }

    let cut = Shard::cut(&source.shards);
    let copy = parts.start().await?;
    for (number, (from, _pin)) in tails.into_iter().enumerate() {
        copy_tail(&source.shards[number].log, from..cut[number], &copy.open.shards[number]).await?;
    }
    copy.close().await?;
    offload.long(move || directory::finish_backup(&target)).await?
}

fn pin(log: &wal::Shard) -> Result<wal::Pin> {
    loop {
        match log.pin(log.offsets().start) {
            Err(wal::Error::Trimmed { .. }) => {}
            pinned => return pinned.map_err(Error::log),
        }
    }
}

/// Returns the offset from which the source's log is still needed.
fn copy_index(from: &dyn Index, to: &dyn Index, empty: Checkpoint, log: u128) -> Result<u64> {
    let mut needed = 0;
    let mut rewrite = |source: Checkpoint| {
        needed = source.offset;
        Checkpoint { owner: (log, source.owner.1), offset: FIRST_OFFSET, ..source }.to_bytes()
    };
    let mut has_checkpoint = false;
    for tree in Tree::all() {
        to.ingest(tree, &mut |sink| {
            from.scan(tree, &[], &[u8::MAX], &mut |key, value| {
                if tree == Tree::HEADS && key == [CHECKPOINT] {
                    has_checkpoint = true;
                    sink.put(key, &rewrite(Checkpoint::parse(value)?))?;
                } else {
                    sink.put(key, value)?;
                }
                Ok(true)
            })?;
            if !std::mem::replace(&mut has_checkpoint, true) {
                sink.put(&[CHECKPOINT], &rewrite(empty.clone()))?;
            }
            Ok(())
        })?;
    }
    Ok(needed)
}

async fn copy_tail(
    from: &wal::Shard,
    offsets: std::ops::Range<u64>,
    to: &Arc<Shard>,
) -> Result<()> {
    let (mut reader, mut next) = (from.reader(offsets.start), offsets.start);
    while next < offsets.end {
        let batch = reader.next_batch().await.map_err(Error::log)?.ok_or(Error::Closed)?;
        // A record is a run of items, so several make one.
        let wanted = batch.iter().filter(|(offset, _)| *offset < offsets.end);
        let joined = wanted.map(|(_, record)| record).collect::<Vec<_>>().concat();
        let copied = to.copy_record(joined).await;
        copied.map_err(|error| to.stopped().unwrap_or_else(|| Error::index(error)))?;
        next = batch.offsets().end;
    }
    Ok(())
}
