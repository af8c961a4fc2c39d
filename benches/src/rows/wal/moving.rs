//! Moving a shard of 1 GiB while 16 writers append to it.

use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use wal::Shard;

use super::replay::{Filled, segment_files};
use crate::{Case, Figure, Side, drive};

const WRITERS: usize = 16;

/// A log that each run moves to the other of two directories.
#[derive(Default)]
struct Wanderer {
    filled: OnceCell<Filled>,
    is_away: Cell<bool>,
}

struct Moved {
    bytes: Figure,
    /// The longest that any append took, of those that were under way at the switch, and of all.
    pause: Duration,
    longest_wait: Duration,
}

pub(super) fn cases() -> Vec<Case> {
    let wanderer = Rc::new(Wanderer::default());
    let case = |name, figure: fn(Moved) -> Figure| {
        let wanderer = wanderer.clone();
        Case::new("wal/move", name, Duration::from_secs(1), move |_| figure(wanderer.move_once()))
    };
    let copied = wanderer.clone();
    let twenty = || Side::new("twenty syncs", |_| twenty_syncs());
    vec![
        case("bytes", |moved| moved.bytes)
            .against([Side::new("a synced copy, without load", move |_| copied.copy())]),
        case("pause at the switch", |moved| Figure::P99(moved.pause)).against([twenty()]),
        case("longest wait", |moved| Figure::P99(moved.longest_wait)).against([twenty()]),
    ]
}

impl Wanderer {
    fn move_once(&self) -> Moved {
        let Filled { log, directory } = self.filled.get_or_init(Filled::new);
        let to = directory.path().join(if self.is_away.replace(!self.is_away.get()) {
            ""
        } else {
            "away"
        });
        let (shard, is_done) = (log.shard(0), Arc::new(AtomicBool::new(false)));
        let (runtime, before) = (drive::runtime(1), shard.status());
        let writers: Vec<_> =
            (0..WRITERS).map(|_| runtime.spawn(write(shard.clone(), is_done.clone()))).collect();
        let start = Instant::now();
        runtime.block_on(shard.move_to(to)).expect("a move");
        let bytes = Figure::rate(shard.status().retained_bytes, start.elapsed());
        is_done.store(true, Ordering::Relaxed);

        let (mut moved, mut end) = (
            Moved { bytes, pause: Duration::ZERO, longest_wait: Duration::ZERO },
            before.offsets.end,
        );
        for writer in writers {
            let (appends, pause, longest_wait) = runtime.block_on(writer).expect("a writer failed");
            moved.pause = moved.pause.max(pause);
            moved.longest_wait = moved.longest_wait.max(longest_wait);
            end += appends;
        }
        assert_eq!(shard.offsets(), 0..end);
        moved
    }

    fn copy(&self) -> Figure {
        let Filled { directory, .. } = self.filled.get_or_init(Filled::new);
        let from = directory.path().join(if self.is_away.get() { "away" } else { "" });
        let (to, start) = (tempfile::tempdir().expect("a directory"), Instant::now());
        let copies = segment_files(&from).into_iter().map(|segment| {
            let copy = to.path().join(segment.file_name().expect("a name"));
            let bytes = fs::copy(segment, &copy).expect("a copy");
            File::options().write(true).open(copy).and_then(|it| it.sync_all()).expect("a sync");
            bytes
        });
        Figure::rate(copies.sum(), start.elapsed())
    }
}

async fn write(shard: Shard, is_done: Arc<AtomicBool>) -> (u64, Duration, Duration) {
    let (mut appends, mut pause, mut longest_wait) = (0, Duration::ZERO, Duration::ZERO);
    let mut was_moving = false;
    while !is_done.load(Ordering::Relaxed) {
        let start = Instant::now();
        shard.append(&[7; 128]).await.expect("an offset");
        let (waited, is_moving) = (start.elapsed(), shard.status().moving.is_some());
        if was_moving && !is_moving {
            pause = waited;
        }
        (appends, longest_wait, was_moving) = (appends + 1, longest_wait.max(waited), is_moving);
    }
    (appends, pause, longest_wait)
}

/// The cheapest syncs there are: small overwrites, on an idle disk.
fn twenty_syncs() -> Figure {
    let mut file = tempfile::NamedTempFile::new().expect("a file");
    file.write_all(&[0; 64 << 10]).and_then(|()| file.as_file().sync_all()).expect("zeros");
    let (mut file, start) = (file.reopen().expect("the file"), Instant::now());
    for _ in 0..200 {
        file.write_all(&[7; 128]).and_then(|()| file.sync_data()).expect("a sync");
    }
    Figure::P99(start.elapsed() / 10)
}
