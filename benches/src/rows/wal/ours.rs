//! Ferry's log at default settings, trimmed by a consumer's durable acknowledgements.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use wal::{Log, Shard};

use super::work::{InOrder, Work, trimming, warmed};
use crate::{Figure, drive};

pub(super) fn tasks(work: Work, workers: usize, window: Duration) -> Figure {
    let runtime = drive::runtime(workers);
    with_log(work, window, |shard, answered, window| {
        drive::tasks(&runtime, work.writers, window, |writer, running| {
            let (shard, answered, record) = (shard.clone(), answered.clone(), work.record(writer));
            async move {
                let mut offsets = InOrder::new();
                while running.goes_on() {
                    offsets.note(shard.append(&record).await.expect("an offset"));
                }
                answered.fetch_add(offsets.count, Ordering::Relaxed);
                offsets.count
            }
        })
    })
}

pub(super) fn threads(work: Work, window: Duration) -> Figure {
    with_log(work, window, |shard, answered, window| {
        drive::threads(work.writers, window, |writer, running| {
            let (record, mut offsets) = (work.record(writer), InOrder::new());
            while running.goes_on() {
                offsets.note(shard.append_blocking(&record).expect("an offset"));
            }
            answered.fetch_add(offsets.count, Ordering::Relaxed);
            offsets.count
        })
    })
}

fn with_log(
    work: Work,
    window: Duration,
    run: impl Fn(&Shard, &Arc<AtomicU64>, Duration) -> Figure,
) -> Figure {
    let directory = tempfile::tempdir().expect("a directory");
    let log = Log::builder().open_blocking(&directory).expect("a log");
    let (shard, answered) = (log.shard(0), Arc::default());
    let cursor = drive::runtime(1).block_on(shard.consumer("trim")).expect("a cursor");
    let trim = || cursor.ack_blocking(shard.offsets().end.saturating_sub(1)).expect("a trim");
    let figure = trimming(work, trim, || warmed(window, |window| run(shard, &answered, window)));
    drop((cursor, log));

    let log = Log::builder().open_blocking(&directory).expect("the log again");
    let end = log.shard(0).offsets().end;
    assert_eq!(end, answered.load(Ordering::Relaxed), "an offset for each answer");
    let last = log.shard(0).reader(end - 1).next_batch_blocking().expect("a read");
    let last = last.and_then(|batch| batch.records().next()).expect("the last record");
    assert!((0..work.writers).any(|writer| work.record(writer) == last.data));
    figure
}
