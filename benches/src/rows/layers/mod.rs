//! The `layers/` rows: each feature of the layers beside the plain case, to show any slow corner.

use std::convert::Infallible;
use std::time::Duration;

use fastrand::Rng;
use ferry::{Error, FerryLayer, Halve, Lookup};
use ferry_perkey::{Batch, PerKeyLayer};
use futures::{FutureExt, StreamExt, stream};
use tokio::task::yield_now;
use tower::{Service, ServiceExt, service_fn};
use tracing::Instrument;

use super::batch::WINDOW;
use super::batch::work::BATCH;
use crate::{Case, Figure, drive};

const CALLERS: usize = 256;

pub(super) fn cases() -> Vec<Case> {
    let plain: [(&str, Work); _] = [
        ("plain", |w| looping(w, CALLERS, batched(plain()))),
        ("40,960 callers", |w| looping(w, 40_960, batched(plain()))),
        ("weights", |w| looping(w, CALLERS, batched(plain().max_batch_weight(4096, weigh)))),
        ("delay", |w| looping(w, CALLERS, batched(plain().max_delay(DELAY)))),
        ("waiting mode", |w| {
            looping(w, 4096, batched(plain().wait_when_full(true).max_queued(256)))
        }),
        ("call_all", call_all),
        ("nine in ten cancelled", |w| cancelling(w, batched(plain()))),
        ("most refused", refusing),
        ("tracing on", traced),
        ("64 KiB inputs", large),
        ("Lookup", lookup),
        ("Halve", halve),
        ("current-thread runtime", |w| on_this_thread(w, batched(plain()))),
    ];
    let keyed: [(&str, Work); _] = [
        ("plain, 16 keys", |w| looping(w, CALLERS, laned(lanes(16)))),
        ("a million keys", |w| looping(w, CALLERS, laned(lanes(1_000_000)))),
        ("a million keys, 40,960 callers", |w| looping(w, 40_960, laned(lanes(1_000_000)))),
        ("string keys", |w| {
            let key = |input: &u64| format!("tenant-7/account-{:012}", input % 100_000);
            looping(w, CALLERS, laned(PerKeyLayer::builder(key)))
        }),
        ("ranks", |w| looping(w, CALLERS, laned(lanes(16).order_by(|input| input >> 60)))),
        ("ranks, 40,960 callers", |w| looping(w, 40_960, laned(lanes(1).order_by(|input| *input)))),
        ("delay, 1000 keys", |w| looping(w, 40_960, laned(lanes(1000).max_delay(DELAY)))),
        ("no direct calls", |w| looping(w, CALLERS, laned(lanes(16).direct_calls(false)))),
        ("nine in ten cancelled", |w| cancelling(w, laned(lanes(16)))),
        ("stacked on a ferry", stacked),
        ("current-thread runtime", |w| on_this_thread(w, laned(lanes(100_000)))),
    ];
    let case = |row, (name, work): (&str, Work)| Case::new(row, name, WINDOW, work);
    let plain = plain.into_iter().map(|it| case("layers/ferry", it));
    plain.chain(keyed.into_iter().map(|it| case("layers/lanes", it))).collect()
}

type Work = fn(Duration) -> Figure;

const DELAY: Duration = Duration::from_millis(1);

/// A layer that answers each input with its complement.
trait Subject: Service<u64, Response = u64, Error = Error<Infallible>, Future: Send> {}
impl<S: Service<u64, Response = u64, Error = Error<Infallible>, Future: Send>> Subject for S {}

async fn backend(inputs: Vec<u64>) -> Result<Vec<u64>, Infallible> {
    yield_now().await;
    Ok(inputs.into_iter().map(|input| !input).collect())
}

fn weigh(input: &u64) -> usize {
    (input % 128) as usize
}

fn plain<I>() -> ferry::Builder<I> {
    FerryLayer::builder().max_batch_size(BATCH)
}

fn batched(builder: ferry::Builder<u64>) -> ferry::Ferry<u64, u64, Infallible> {
    builder.build().expect("good settings").layer(service_fn(backend))
}

fn lanes(keys: u64) -> ferry_perkey::Builder<u64, u64> {
    PerKeyLayer::builder(move |input| input % keys)
}

fn laned<K, R>(builder: ferry_perkey::Builder<K, u64, R>) -> impl Subject + Clone + Send + 'static
where
    K: std::hash::Hash + Eq + Clone + Send + 'static,
    R: Ord + Send + 'static,
{
    let layer = builder.max_batch_size(BATCH).max_queued_per_key(usize::MAX).build();
    layer.expect("good settings").layer(service_fn(|batch: Batch<K, u64>| backend(batch.inputs)))
}

/// Runs `callers` tasks on one worker thread. Each repeats `turn`, which counts its calls.
fn turns<S, F>(window: Duration, callers: usize, layer: S, turn: fn(S, u64) -> F) -> Figure
where
    S: Clone + Send + 'static,
    F: Future<Output = (S, u64)> + Send + 'static,
{
    drive::tasks(&drive::runtime(1), callers, window, |caller, running| {
        repeat(layer.clone(), caller, move || running.goes_on(), turn)
    })
}

async fn repeat<S, F: Future<Output = (S, u64)>>(
    mut layer: S,
    caller: usize,
    goes_on: impl Fn() -> bool,
    turn: fn(S, u64) -> F,
) -> u64 {
    let (mut rng, mut total) = (Rng::with_seed(caller as u64), 0);
    while goes_on() {
        let calls;
        (layer, calls) = turn(layer, rng.u64(..)).await;
        total += calls;
    }
    total
}

async fn ask<S: Subject>(mut layer: S, input: u64) -> (S, u64) {
    assert_eq!(layer.ready().await.expect("readiness").call(input).await, Ok(!input));
    (layer, 1)
}

fn looping(
    window: Duration,
    callers: usize,
    layer: impl Subject + Clone + Send + 'static,
) -> Figure {
    turns(window, callers, layer, ask)
}

fn on_this_thread(window: Duration, layer: impl Subject + Clone + Send + 'static) -> Figure {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    // This thread sleeps through the window, so another drives the runtime.
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(|| runtime.block_on(stopped));
        let _stop = stop;
        drive::tasks(&runtime, CALLERS, window, |caller, running| {
            repeat(layer.clone(), caller, move || running.goes_on(), ask)
        })
    })
}

fn call_all(window: Duration) -> Figure {
    turns(window, 1, batched(plain().wait_when_full(true).max_queued(1024)), |layer, _| async {
        let mut outputs = layer.clone().call_all(stream::iter(0..100_000)).enumerate();
        while let Some((input, output)) = outputs.next().await {
            assert_eq!(output, Ok(!(input as u64)));
        }
        (layer, 100_000)
    })
}

fn cancelling(window: Duration, layer: impl Subject + Clone + Send + 'static) -> Figure {
    turns(window, CALLERS, layer, |mut layer, input| async move {
        let mut replies: Vec<_> = (0..10).map(|_| layer.call(input)).collect();
        let kept = replies.swap_remove(5);
        drop(replies);
        assert_eq!(kept.await, Ok(!input));
        (layer, 10)
    })
}

fn refusing(window: Duration) -> Figure {
    turns(window, CALLERS, batched(plain().max_queued(16)), |layer, input| async move {
        let answer = layer.submit(input).await;
        assert!(answer == Ok(!input) || answer == Err(Error::Full));
        (layer, 1)
    })
}

/// Each call is in a span of its own, as a request's would be.
fn traced(window: Duration) -> Figure {
    let dispatch = tracing::Dispatch::new(tracing_subscriber::registry());
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.on_thread_start(move || std::mem::forget(tracing::dispatcher::set_default(&dispatch)));
    let (layer, built) = (batched(plain()), runtime.worker_threads(1).build().expect("a runtime"));
    let figure = drive::tasks(&built, CALLERS, window, |caller, running| {
        let turn = |layer, input| ask(layer, input).instrument(tracing::info_span!("request"));
        repeat(layer.clone(), caller, move || running.goes_on(), turn)
    });
    // Or the rows that follow would still be traced.
    drop((layer, built, runtime));
    tracing::callsite::rebuild_interest_cache();
    figure
}

fn large(window: Duration) -> Figure {
    let layer = plain().max_batch_weight(1 << 20, Vec::len).build().expect("good settings");
    let layer = layer.layer(service_fn(|inputs: Vec<Vec<u8>>| {
        backend(inputs.iter().map(|input| input[0].into()).collect())
    }));
    turns(window, CALLERS, layer, |layer, input| async move {
        assert_eq!(layer.submit(vec![input as u8; 64 << 10]).await, Ok(!(input & 0xff)));
        (layer, 1)
    })
}

fn lookup(window: Duration) -> Figure {
    let inner = service_fn(|keys: Vec<u64>| async {
        yield_now().await;
        Ok::<_, Infallible>(keys.into_iter().map(|key| (key, !key)))
    });
    let layer = plain().build().expect("good settings").layer(Lookup::new(inner));
    turns(window, CALLERS, layer, |layer, input| async move {
        assert_eq!(layer.submit(input % 100).await, Ok(Some(!(input % 100))));
        (layer, 1)
    })
}

/// One input in a thousand fails its batch.
fn halve(window: Duration) -> Figure {
    let is_bad = |input: &u64| input.is_multiple_of(1000);
    let inner = service_fn(move |inputs: Vec<u64>| {
        let fails = inputs.iter().any(is_bad);
        backend(inputs).map(move |outputs| outputs.ok().filter(|_| !fails).ok_or("a bad input"))
    });
    let layer = plain().build().expect("good settings").layer(Halve::new(inner, |_: &&str| true));
    turns(window, CALLERS, layer, |layer, input| async move {
        let output = layer.submit(input).await.expect("a batch").ok();
        assert_eq!(output, (!input.is_multiple_of(1000)).then_some(!input));
        (layer, 1)
    })
}

fn stacked(window: Duration) -> Figure {
    let inner = service_fn(|batches: Vec<Batch<u64, u64>>| async {
        yield_now().await;
        let outputs = |batch: Batch<_, u64>| batch.inputs.into_iter().map(|input| !input).collect();
        Ok::<Vec<Vec<u64>>, Infallible>(batches.into_iter().map(outputs).collect())
    });
    let ferry = plain().build().expect("good settings").layer(inner);
    let layer = lanes(100_000).build().expect("good settings").layer(ferry);
    turns(window, CALLERS, layer, |layer, input| async move {
        assert_eq!(layer.submit(input).await, Ok(!input));
        (layer, 1)
    })
}
