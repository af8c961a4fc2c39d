//! `embedded/commit` on other inputs than the store was tuned to.

use std::thread;
use std::time::Duration;

use fenced_writer::{EmbeddedStore, FencedWriter, Write};
use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;

use super::CALLERS;
use crate::{Case, Figure, drive};

const WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Shape {
    keys: u64,
    /// Whether keys and ids are text as long as a path and a UUID.
    is_text: bool,
    input_bytes: usize,
    state_bytes: usize,
    callers: usize,
    is_current_thread: bool,
}

const USUAL: Shape = Shape {
    keys: 100_000,
    is_text: false,
    input_bytes: 0,
    state_bytes: 0,
    callers: CALLERS,
    is_current_thread: false,
};

pub(super) fn cases() -> impl Iterator<Item = Case> {
    let shapes = [
        ("text keys and ids", Shape { is_text: true, ..USUAL }),
        ("a million keys", Shape { keys: 1_000_000, ..USUAL }),
        ("10,240 callers", Shape { callers: 10 * CALLERS, ..USUAL }),
        ("current-thread runtime", Shape { is_current_thread: true, ..USUAL }),
        ("inputs of 64 KiB", Shape { keys: 1000, input_bytes: 64 << 10, ..USUAL }),
        ("states of 64 KiB", Shape { keys: 500, state_bytes: 64 << 10, ..USUAL }),
    ];
    let case = |(name, shape)| {
        Case::new("embedded/varied", name, WINDOW, move |window| commit(window, shape))
    };
    shapes.into_iter().map(case)
}

fn commit(window: Duration, shape: Shape) -> Figure {
    let runtime = match shape.is_current_thread {
        true => Builder::new_current_thread().enable_all().build().unwrap(),
        false => drive::runtime(2),
    };
    let directory = tempfile::tempdir().unwrap();
    let store = runtime.block_on(EmbeddedStore::open(&directory)).unwrap();
    let count = move |(count, padding): &mut (u64, String), _: &String, _| {
        if *count == 0 {
            *padding = "s".repeat(shape.state_bytes);
        }
        *count += 1;
        *count
    };
    let (lanes, stop) =
        (FencedWriter::new(store.clone(), count).into_lanes(), CancellationToken::new());
    let figure = thread::scope(|scope| {
        // A current-thread runtime runs only while some thread blocks on it.
        scope.spawn(|| runtime.block_on(stop.cancelled()));
        let _stops = stop.drop_guard_ref();
        drive::tasks(&runtime, shape.callers, window, |_, running| {
            let (lanes, mut random) = (lanes.clone(), fastrand::Rng::new());
            async move {
                let mut calls = 0;
                while running.goes_on() {
                    let receipt = lanes.submit(shape.write(&mut random)).await.unwrap();
                    assert_eq!((receipt.replayed, receipt.outcome), (false, receipt.position + 1));
                    calls += 1;
                }
                calls
            }
        })
    });
    runtime.block_on(store.close()).unwrap();
    figure
}

impl Shape {
    fn write(&self, random: &mut fastrand::Rng) -> Write<String> {
        let (key, id) = (random.u64(..self.keys), random.u128(..));
        let input = "i".repeat(self.input_bytes);
        match self.is_text {
            true => {
                Write::new(format!("tenant/acme/accounts/{key:012}"), format!("{id:036x}"), input)
            }
            false => Write::new(key, id.to_le_bytes(), input),
        }
    }
}
