//! The other batchers, each with the settings that could be its best.

use std::future::ready;
use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use batch_aint_one::{BatchingPolicy, Limits, Processor};
use futures::FutureExt;
use futures::future::{BoxFuture, Either, Map};
use tokio::sync::oneshot::{self, error::RecvError};
use tower::{BoxError, Service, ServiceExt};
use ultra_batch::{BatchExecutor, Executor};

use super::work::{BATCH, Backend, Batcher, Input, Looping, OpenLoop, SLOTS};
use crate::Side;

/// Timers fire on the next millisecond, so this is the least that these crates can wait.
const NEXT_TICK: Duration = Duration::ZERO;

/// The four crates, set for `callers` callers. The timed ones get a batch size that the callers
/// fill, so that under load they never wait for their timers.
pub(super) fn looping(work: &Looping, callers: usize) -> Vec<Side> {
    fn side<B: Batcher>(name: String, work: &Looping, make: impl Fn() -> B + 'static) -> Side {
        let work = work.clone();
        Side::new(name, move |window| work.run(window, &make))
    }
    let (size, delay) = (callers.min(BATCH), Duration::from_millis(1));
    let gather = || Gather::new(Backend::Quick);
    let mut sides = vec![
        side("tower-batch".into(), work, move || tower_batch::Batch::new(gather(), size, delay)),
        side("ultra-batch".into(), work, move || ultra(Backend::Quick, size, delay)),
    ];
    for calls in [1, 4, 64] {
        let control = move || tower_batch_control::Batch::new(gather(), size, calls, delay);
        sides.push(side(format!("tower-batch-control, {calls} at once"), work, control));
        let aint_one = move || aint_one(Backend::Quick, calls);
        sides.push(side(format!("batch-aint-one, {calls} at once"), work, aint_one));
    }
    sides
}

/// The four crates in front of the slow backend.
pub(super) fn open_loop(work: OpenLoop) -> Vec<Side> {
    fn side<B: Batcher>(name: &str, work: OpenLoop, make: fn() -> B) -> Side {
        Side::new(name, move |window| work.run(window, make))
    }
    vec![
        side("tower-batch", work, || {
            tower_batch::Batch::new(Gather::new(Backend::slow()), BATCH, NEXT_TICK)
        }),
        side("tower-batch-control", work, || {
            tower_batch_control::Batch::new(Gather::new(Backend::slow()), BATCH, SLOTS, NEXT_TICK)
        }),
        side("ultra-batch", work, || ultra(Backend::slow(), BATCH, NEXT_TICK)),
        side("batch-aint-one", work, || aint_one(Backend::slow(), SLOTS)),
    ]
}

/// The inner service that both tower crates ask for: it keeps items until it is told to flush.
struct Gather {
    backend: Backend,
    inputs: Vec<Input>,
    callers: Vec<oneshot::Sender<u64>>,
}

type Answer = Result<u64, BoxError>;
type Item = Map<oneshot::Receiver<u64>, fn(Result<u64, RecvError>) -> Answer>;
type Gathered = Either<Item, BoxFuture<'static, Answer>>;

impl Gather {
    fn new(backend: Backend) -> Self {
        Self { backend, inputs: Vec::new(), callers: Vec::new() }
    }

    fn item(&mut self, input: Input) -> Gathered {
        let (caller, answer) = oneshot::channel();
        self.inputs.push(input);
        self.callers.push(caller);
        Either::Left(answer.map(|answer| Ok(answer?)))
    }

    fn flush(&mut self) -> Gathered {
        let inputs = mem::replace(&mut self.inputs, Vec::with_capacity(BATCH));
        let callers = mem::replace(&mut self.callers, Vec::with_capacity(BATCH));
        Either::Right(Box::pin(self.backend.clone().run(inputs).map(|outputs| {
            for (caller, output) in callers.into_iter().zip(outputs) {
                caller.send(output).expect("callers stay");
            }
            Ok(0)
        })))
    }
}

impl Service<tower_batch::BatchControl<Input>> for Gather {
    type Response = u64;
    type Error = BoxError;
    type Future = Gathered;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tower_batch::BatchControl<Input>) -> Gathered {
        match (request, &self.backend) {
            (tower_batch::BatchControl::Item(input), _) => self.item(input),
            (tower_batch::BatchControl::Flush, Backend::Quick) => self.flush(),
            // It awaits each flush, so only a task lets it use all of the backend's slots.
            (tower_batch::BatchControl::Flush, Backend::Slow(_)) => {
                tokio::spawn(self.flush());
                Either::Right(Box::pin(ready(Ok(0))))
            }
        }
    }
}

impl Service<tower_batch_control::BatchControl<Input>> for Gather {
    type Response = u64;
    type Error = BoxError;
    type Future = Gathered;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tower_batch_control::BatchControl<Input>) -> Gathered {
        match request {
            tower_batch_control::BatchControl::Item(input) => self.item(input),
            tower_batch_control::BatchControl::Flush => self.flush(),
        }
    }
}

impl tower_batch_control::RequestWeight for Input {}

impl Batcher for tower_batch::Batch<Gather, Input> {
    async fn ask(&mut self, input: Input) -> u64 {
        self.ready().await.expect("readiness").call(input).await.expect("an output")
    }
}

impl Batcher for tower_batch_control::Batch<Gather, Input> {
    async fn ask(&mut self, input: Input) -> u64 {
        self.ready().await.expect("readiness").call(input).await.expect("an output")
    }
}

fn ultra(backend: Backend, size: usize, delay: Duration) -> BatchExecutor<Ultra> {
    BatchExecutor::build(Ultra(backend)).eager_batch_size(Some(size)).delay_duration(delay).finish()
}

struct Ultra(Backend);

impl Executor for Ultra {
    type Value = Input;
    type Result = Either<u64, oneshot::Receiver<u64>>;
    type Error = BoxError;

    async fn execute(&self, inputs: Vec<Input>) -> Result<Vec<Self::Result>, BoxError> {
        if let Backend::Quick = self.0 {
            return Ok(Backend::Quick.run(inputs).await.into_iter().map(Either::Left).collect());
        }
        // It awaits each batch, so only a task lets it use all of the backend's slots.
        let (callers, answers): (_, Vec<_>) = inputs.iter().map(|_| oneshot::channel()).unzip();
        tokio::spawn(Gather { backend: self.0.clone(), inputs, callers }.flush());
        Ok(answers.into_iter().map(Either::Right).collect())
    }
}

impl Batcher for BatchExecutor<Ultra> {
    async fn ask(&mut self, input: Input) -> u64 {
        match self.execute(input).await.expect("a batch").expect("an output") {
            Either::Left(output) => output,
            Either::Right(answer) => answer.await.expect("an output"),
        }
    }
}

/// batch-aint-one, with up to `calls` at once for each key and room for every caller.
pub(crate) fn aint_one(backend: Backend, calls: usize) -> impl Batcher {
    let limits = Limits::builder().max_batch_size(BATCH).max_key_concurrency(calls);
    batch_aint_one::Batcher::builder()
        .name("peer")
        .processor(backend)
        .limits(limits.max_key_queued_items(1 << 20).build())
        .batching_policy(BatchingPolicy::Immediate)
        .build()
}

impl Processor for Backend {
    type Key = u32;
    type Input = Input;
    type Output = u64;
    type Error = String;
    type Resources = ();

    async fn acquire_resources(&self, _: u32) -> Result<(), String> {
        Ok(())
    }

    async fn process(
        &self,
        _: u32,
        inputs: impl Iterator<Item = Input> + Send,
        (): (),
    ) -> Result<Vec<u64>, String> {
        Ok(self.clone().run(inputs.collect()).await)
    }
}

impl Batcher for batch_aint_one::Batcher<Backend> {
    async fn ask(&mut self, input: Input) -> u64 {
        self.add(input.key, input).await.expect("an output")
    }
}
