//! The other logs, each syncing every append, with the settings that could be its best.

use std::time::Duration;

use okaywal::{Configuration, LogVoid};
use raft_engine::{Config, Engine, LogBatch, ReadableSize};
use writeahead::{RetentionOptions, SimpleFile, WriteAhead, WriteAheadOptions};

use super::work::{InOrder, Work, trimming, warmed};
use crate::{Figure, Side, drive};

pub(super) fn on_tasks(work: Work, workers: usize) -> Vec<Side> {
    let side = |(name, zeros)| {
        let run = move |window| write_ahead(work, workers, zeros, window);
        Side::new(format!("writeahead, {name} ahead"), run)
    };
    [("nothing", None), ("256 KiB", Some(256 << 10)), ("4 MiB", Some(4 << 20))].map(side).into()
}

pub(super) fn on_threads(work: Work) -> Vec<Side> {
    let raft = |mib| {
        Side::new(format!("raft-engine, {mib} MiB files"), move |window| raft(work, mib, window))
    };
    let okay =
        |mib| Side::new(format!("okaywal, {mib} MiB files"), move |window| okay(work, mib, window));
    vec![raft(4), raft(32), okay(1), okay(16)]
}

fn write_ahead(work: Work, workers: usize, zeros: Option<u64>, window: Duration) -> Figure {
    let directory = tempfile::tempdir().expect("a directory");
    let mut log = WriteAhead::<SimpleFile>::with_options(WriteAheadOptions {
        log_dir: directory.path().into(),
        max_file_size: 64 << 20,
        preallocation_chunk_size: zeros,
        queue_capacity: 1024,
        retention: RetentionOptions { max_total_size: 256 << 20, ..Default::default() },
        ..Default::default()
    });
    log.start().expect("a log");
    let runtime = drive::runtime(workers);
    warmed(window, |window| {
        drive::tasks(&runtime, work.writers, window, |writer, running| {
            let (handle, record) = (log.writer().expect("a handle"), work.record(writer));
            async move {
                let mut places = InOrder::new();
                while running.goes_on() {
                    let id = handle.write(record.clone()).await.expect("an id");
                    places.note((id.file_id, id.file_offset));
                }
                places.count
            }
        })
    })
}

/// Each writer overwrites one key, which spares the engine an index of entries and their compaction.
fn raft(work: Work, file_mib: u64, window: Duration) -> Figure {
    let directory = tempfile::tempdir().expect("a directory");
    let engine = Engine::open(Config {
        dir: directory.path().to_str().expect("a plain path").into(),
        batch_compression_threshold: ReadableSize(0),
        target_file_size: ReadableSize::mb(file_mib),
        purge_threshold: ReadableSize::mb(64),
        enable_log_recycle: true,
        prefill_for_recycle: true,
        ..Default::default()
    });
    let engine = engine.expect("an engine");
    let write = |window| {
        drive::threads(work.writers, window, |writer, running| {
            let (record, mut batch, mut count) = (work.record(writer), LogBatch::default(), 0);
            while running.goes_on() {
                batch.put(writer as u64 + 1, b"k".into(), record.clone()).expect("room");
                assert!(engine.write(&mut batch, true).expect("a write") >= record.len());
                count += 1;
            }
            count
        })
    };
    trimming(
        work,
        || drop(engine.purge_expired_files().expect("a purge")),
        || warmed(window, write),
    )
}

fn okay(work: Work, file_mib: u32, window: Duration) -> Figure {
    let directory = tempfile::tempdir().expect("a directory");
    let settings = Configuration::default_for(&directory)
        .preallocate_bytes(file_mib << 20)
        .checkpoint_after_bytes(u64::from(file_mib) * (768 << 10))
        .buffer_bytes(1 << 20);
    let log = settings.open(LogVoid).expect("a log");
    let figure = warmed(window, |window| {
        drive::threads(work.writers, window, |writer, running| {
            let (record, mut places) = (work.record(writer), InOrder::new());
            while running.goes_on() {
                let mut entry = log.begin_entry().expect("an entry");
                entry.write_chunk(&record).expect("a chunk");
                places.note(entry.commit().expect("a commit").0);
            }
            places.count
        })
    });
    log.shutdown().expect("a shutdown");
    figure
}
