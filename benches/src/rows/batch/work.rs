//! The work that every batcher is given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::{Figure, drive};

/// The most inputs in a batch, for every side.
pub(crate) const BATCH: usize = 64;

/// How many calls the slow backend serves at once.
pub(crate) const SLOTS: usize = 8;

/// A caller's handle on some batcher.
pub(crate) trait Batcher: Clone + Send + 'static {
    fn ask(&mut self, input: Input) -> impl Future<Output = u64> + Send;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Input {
    pub(crate) key: u32,
    pub(crate) value: u32,
}

impl Input {
    pub(crate) fn output(self) -> u64 {
        u64::from(self.key) << 32 | u64::from(!self.value)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Backend {
    /// Suspends once.
    Quick,
    /// Sleeps for a millisecond, [`SLOTS`] calls at once.
    Slow(Arc<Semaphore>),
}

impl Backend {
    pub(crate) fn slow() -> Self {
        Self::Slow(Arc::new(Semaphore::new(SLOTS)))
    }

    pub(crate) async fn run(self, inputs: Vec<Input>) -> Vec<u64> {
        assert!(inputs.len() <= BATCH);
        match self {
            Self::Quick => tokio::task::yield_now().await,
            Self::Slow(slots) => {
                let _slot = slots.acquire().await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        inputs.into_iter().map(Input::output).collect()
    }
}

/// How callers choose the key of each call.
#[derive(Clone, Debug)]
pub(crate) enum Keys {
    Uniform(u32),
    /// Drawn from this sample of a skewed distribution.
    Among(Arc<[u32]>),
}

impl Keys {
    /// The key of rank `n` comes up in proportion to `1 / n`.
    pub(crate) fn zipf(keys: u32) -> Self {
        let copies = |key: u32| std::iter::repeat_n(key, (8 * keys / (key + 1)) as usize);
        Self::Among((0..keys).flat_map(copies).collect())
    }

    fn draw(&self, rng: &mut fastrand::Rng) -> u32 {
        match self {
            Self::Uniform(keys) => rng.u32(..keys),
            Self::Among(sample) => sample[rng.usize(..sample.len())],
        }
    }
}

/// Callers who each call again as soon as they are answered.
#[derive(Clone, Debug)]
pub(crate) struct Looping {
    pub(crate) callers: usize,
    pub(crate) threads: usize,
    pub(crate) keys: Keys,
}

impl Looping {
    pub(crate) fn run<B: Batcher>(&self, window: Duration, make: impl FnOnce() -> B) -> Figure {
        let runtime = runtime(self.threads);
        let batcher = runtime.block_on(async { make() });
        drive::tasks(&runtime, self.callers, window, |caller, running| {
            let (mut batcher, keys) = (batcher.clone(), self.keys.clone());
            let mut rng = fastrand::Rng::with_seed(caller as u64);
            async move {
                let mut calls = 0;
                while running.goes_on() {
                    let input = Input { key: keys.draw(&mut rng), value: rng.u32(..) };
                    assert_eq!(batcher.ask(input).await, input.output());
                    calls += 1;
                }
                calls
            }
        })
    }
}

/// Calls that arrive at a steady rate however slowly they are answered: this share of what the slow
/// backend can serve.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenLoop(pub(crate) f64);

impl OpenLoop {
    /// Latency counts from when a call was due, so a side that falls behind cannot hide it.
    pub(crate) fn run<B: Batcher>(self, window: Duration, make: impl FnOnce() -> B) -> Figure {
        let runtime = runtime(1);
        let gap = Duration::from_secs_f64((capacity(&runtime) * self.0).recip());
        let batcher = runtime.block_on(async { make() });
        let start = Instant::now();
        let calls = (0..=window.div_duration_f64(gap) as u32).map(|value| {
            let (due, input) = (start + gap * value, Input { key: 0, value });
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let mut batcher = batcher.clone();
            runtime.spawn(async move {
                assert_eq!(batcher.ask(input).await, input.output());
                due.elapsed()
            })
        });
        let calls: Vec<_> = calls.collect();
        let mut latencies: Vec<_> = calls
            .into_iter()
            .map(|call| runtime.block_on(call).expect("a caller failed"))
            .collect();
        let p99 = latencies.len() * 99 / 100;
        Figure::P99(*latencies.select_nth_unstable(p99).1)
    }
}

/// Without the I/O driver, which no side uses. Otherwise a yield would or would not cost a system
/// call, according to which other rows were compiled in.
fn runtime(threads: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(threads).enable_time().build().expect("a runtime")
}

/// Inputs a second that the slow backend serves in full batches. Measured, since a timer's
/// millisecond is rounded up.
fn capacity(runtime: &Runtime) -> f64 {
    static MEASURED: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
    *MEASURED.get_or_init(|| {
        let backend = Backend::slow();
        let served = drive::tasks(runtime, SLOTS, Duration::from_millis(200), |_, running| {
            let backend = backend.clone();
            async move {
                let mut inputs = 0;
                while running.goes_on() {
                    backend.clone().run(Vec::new()).await;
                    inputs += BATCH as u64;
                }
                inputs
            }
        });
        served.value()
    })
}
