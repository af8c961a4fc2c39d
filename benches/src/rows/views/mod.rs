//! The `views/` rows: each kind of view on the embedded store, in entries a second.

use std::time::{Duration, Instant};

use fenced_writer::{Context, EmbeddedStore, Entry, FencedWriter, Lanes, Write};
use projected_writer::{ProjectedWriter, RecordTable, RowTable, Views};
use tokio::runtime::Runtime;

use crate::{Case, Figure, drive};

const WINDOW: Duration = Duration::from_secs(3);
const CALLERS: usize = 1024;
const VIEW: &str = "view";

#[derive(Clone, Copy)]
enum Kind {
    Record,
    Rows,
}

/// How the entries reach the view. A backlog is what one window of plain commits leaves.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Live,
    CatchUp,
    Rebuild,
}

pub(super) fn cases() -> Vec<Case> {
    let ways = [
        ("views/live", Way::Live),
        ("views/catch-up", Way::CatchUp),
        ("views/rebuild", Way::Rebuild),
    ];
    let mut cases = Vec::new();
    for (row, way) in ways {
        for (view, kind) in [("whole-record", Kind::Record), ("rows", Kind::Rows)] {
            for (spread, keys) in [("1 key", 1), ("100,000 keys", 100_000)] {
                let run = move |window| run(window, way, kind, keys);
                cases.push(Case::new(row, format!("{view}, {spread}"), WINDOW, run));
            }
        }
    }
    cases
}

fn run(window: Duration, way: Way, kind: Kind, keys: u64) -> Figure {
    let (runtime, directory) = (drive::runtime(2), tempfile::tempdir().unwrap());
    let _entered = runtime.enter();
    let store = runtime.block_on(EmbeddedStore::open(directory.path())).unwrap();
    let fenced = FencedWriter::new(store.clone(), |count: &mut u64, _: &u64, _: Context| {
        *count += 1;
        *count
    });
    let count = |count: &mut u64, _: &Entry<u64, u64>| *count += 1;
    let record = RecordTable::new(store.clone(), VIEW, count);
    let rows = RowTable::new(store.clone(), VIEW, |entry: &Entry<u64, u64>| entry.outcome);
    let views = match kind {
        Kind::Record => Views::new().record(record.clone()),
        Kind::Rows => Views::new().rows(rows.clone()),
    };
    let builder = ProjectedWriter::builder(fenced.clone(), views);
    let writer = if way == Way::Live { builder } else { builder.without_sweeper() };
    let writer = writer.build().unwrap();
    runtime.block_on(writer.sweeper().pass()).unwrap();

    let figure = if way == Way::Live {
        write(&runtime, window, keys, writer.clone().into_lanes(), |answer| answer.is_projected())
    } else {
        write(&runtime, window, keys, fenced.clone().into_lanes(), |receipt| !receipt.replayed);
        let mut start = Instant::now();
        assert!(runtime.block_on(writer.sweeper().pass()).unwrap().failures.is_empty());
        if way == Way::Rebuild {
            start = Instant::now();
            runtime.block_on(writer.rebuild(VIEW, |_| {})).unwrap();
        }
        Figure::rate(fenced.stats().entries, start.elapsed())
    };

    runtime.block_on(async {
        for key in fenced.keys(None, 1000).await.unwrap() {
            let entries = fenced.state(&key).await.unwrap().unwrap();
            let last = match kind {
                Kind::Record => record.get(&key).await,
                Kind::Rows => rows.get(&key, entries - 1).await,
            };
            assert_eq!(last.unwrap().unwrap().value, entries);
        }
        writer.shutdown().await;
        store.close().await.unwrap();
    });
    figure
}

fn write<T: Send + 'static>(
    runtime: &Runtime,
    window: Duration,
    keys: u64,
    lanes: Lanes<u64, T>,
    is_right: fn(&T) -> bool,
) -> Figure {
    drive::tasks(runtime, CALLERS, window, |caller, running| {
        let (lanes, mut random) = (lanes.clone(), fastrand::Rng::with_seed(caller as u64));
        async move {
            let mut calls = 0;
            while running.goes_on() {
                let write = Write::new(random.u64(..keys), random.u128(..).to_le_bytes(), calls);
                assert!(is_right(&lanes.submit(write).await.unwrap()));
                calls += 1;
            }
            calls
        }
    })
}
