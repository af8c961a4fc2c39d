//! Either layer behind one type, over a backend whose calls end when a test says so.

use std::future::poll_fn;
use std::io;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use fastrand::Rng;
use ferry::{BuildError, Ferry, FerryLayer, Stats};
use ferry_perkey::{Batch, PerKey, PerKeyLayer};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tower::{Service, ServiceExt, service_fn};

pub(crate) type Error = ferry::Error<io::Error>;
/// An input's output is its id.
pub(crate) type Reply = ferry::Reply<usize, io::Error>;

#[derive(Debug, Default)]
pub(crate) struct Input {
    pub(crate) id: usize,
    pub(crate) key: usize,
    pub(crate) weight: usize,
    pub(crate) rank: u8,
    /// Shows when the input is dropped.
    pub(crate) _alive: Option<Arc<()>>,
}

/// An input whose key is its hundreds.
pub(crate) fn input(id: usize) -> Input {
    Input { id, key: id / 100, weight: 1, ..Input::default() }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) per_key: bool,
    pub(crate) batch: usize,
    pub(crate) batch_weight: usize,
    pub(crate) delay: Duration,
    pub(crate) in_flight: usize,
    pub(crate) room: usize,
    pub(crate) room_weight: usize,
    pub(crate) share: usize,
    pub(crate) share_weight: usize,
    pub(crate) wait: bool,
    pub(crate) direct: bool,
    pub(crate) ranked: bool,
}

/// One slot and no other limit.
pub(crate) const PLAIN: Setup = Setup {
    per_key: false,
    batch: usize::MAX,
    batch_weight: usize::MAX,
    delay: Duration::ZERO,
    in_flight: 1,
    room: usize::MAX,
    room_weight: usize::MAX,
    share: usize::MAX,
    share_weight: usize::MAX,
    wait: false,
    direct: false,
    ranked: false,
};
pub(crate) const LANES: Setup = Setup { per_key: true, direct: true, ..PLAIN };
/// On one key these two behave alike.
pub(crate) const ALIKE: [Setup; 2] = [PLAIN, Setup { direct: false, ..LANES }];
pub(crate) const ALL: [Setup; 3] = [ALIKE[0], ALIKE[1], LANES];

impl Setup {
    /// Small limits, so that a short run meets them.
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let per_key = rng.u8(..3) > 0;
        let mut limit =
            |on: bool, most| if on && rng.u8(..3) > 0 { rng.usize(1..=most) } else { usize::MAX };
        Self {
            per_key,
            batch: limit(true, 5),
            batch_weight: limit(true, 14),
            in_flight: limit(true, 3),
            room: limit(true, 10),
            room_weight: limit(true, 40),
            share: limit(per_key, 6),
            share_weight: limit(per_key, 20),
            delay: millis([0, 0, 1, 4][rng.usize(..4)]),
            wait: rng.u8(..5) == 0,
            direct: per_key && rng.bool(),
            ranked: per_key && rng.bool(),
        }
    }

    pub(crate) fn try_wrap<S>(self, inner: S) -> Result<Subject, BuildError>
    where
        S: Service<Vec<Input>, Response = Vec<usize>, Error = io::Error, Future: Send>,
        S: Clone + Send + 'static,
    {
        macro_rules! configure {
            ($builder:expr) => {
                $builder
                    .max_batch_size(self.batch)
                    .max_batch_weight(self.batch_weight, |input: &Input| input.weight)
                    .max_delay(self.delay)
                    .max_in_flight(self.in_flight)
                    .max_queued(self.room)
                    .max_queued_weight(self.room_weight)
                    .wait_when_full(self.wait)
            };
        }
        if !self.per_key {
            return Ok(Subject::Plain(configure!(FerryLayer::builder()).build()?.layer(inner)));
        }
        let inner = inner.map_request(|batch: Batch<usize, Input>| {
            assert!(batch.inputs.iter().all(|input| input.key == batch.key));
            batch.inputs
        });
        let builder = configure!(PerKeyLayer::builder(|input: &Input| input.key))
            .max_queued_per_key(self.share)
            .max_queued_weight_per_key(self.share_weight)
            .direct_calls(self.direct);
        Ok(Subject::PerKey(match self.ranked {
            true => builder.order_by(|input| input.rank).build()?.layer(inner),
            false => builder.build()?.layer(inner),
        }))
    }

    pub(crate) fn start(self) -> (Subject, Backend) {
        let backend = Backend::default();
        (self.try_wrap(backend.clone()).unwrap(), backend)
    }

    /// Over a backend that answers by itself, after suspending once.
    pub(crate) fn echo(self) -> Subject {
        let echo = service_fn(|inputs: Vec<Input>| async move {
            tokio::task::yield_now().await;
            Ok(ids(&inputs))
        });
        self.try_wrap(echo).unwrap()
    }
}

#[derive(Clone)]
pub(crate) enum Subject {
    Plain(Ferry<Input, usize, io::Error>),
    PerKey(PerKey<usize, Input, usize, io::Error>),
}

macro_rules! forward {
    ($subject:expr, $($call:tt)*) => {
        match $subject {
            Subject::Plain(service) => service.$($call)*,
            Subject::PerKey(service) => service.$($call)*,
        }
    };
}

impl Subject {
    pub(crate) fn submit(&self, input: Input) -> Reply {
        forward!(self, submit(input))
    }

    pub(crate) fn send<const N: usize>(&self, ids: [usize; N]) -> [Reply; N] {
        ids.map(|id| self.submit(input(id)))
    }

    pub(crate) fn flush(&self) {
        forward!(self, flush());
    }

    pub(crate) fn drain(&self) -> BoxFuture<'static, ()> {
        forward!(self, drain())
    }

    pub(crate) fn close(&self) {
        forward!(self, close());
    }

    pub(crate) fn stats(&self) -> Stats {
        forward!(self, stats())
    }

    pub(crate) fn is_ready(&mut self) -> bool {
        poll_fn(|cx| self.poll_ready(cx)).now_or_never().is_some()
    }
}

impl Service<Input> for Subject {
    type Response = usize;
    type Error = Error;
    type Future = Reply;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        forward!(self, poll_ready(cx))
    }

    fn call(&mut self, input: Input) -> Reply {
        forward!(self, call(input))
    }
}

/// How an inner call ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Outputs,
    Failure,
    Panic,
    TooFew,
    TooMany,
}

impl End {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let faults = [Self::Failure, Self::Panic, Self::TooFew, Self::TooMany];
        faults.get(rng.usize(..16)).copied().unwrap_or(Self::Outputs)
    }

    pub(crate) fn apply(self, mut ids: Vec<usize>) -> io::Result<Vec<usize>> {
        match self {
            Self::Outputs => {}
            Self::Failure => return Err(io::Error::other(format!("no {}", ids[0]))),
            Self::Panic => quiet_panic(format!("oh {}", ids[0])),
            Self::TooFew => drop(ids.pop()),
            Self::TooMany => ids.push(0),
        }
        Ok(ids)
    }

    /// What the caller of `id` should hear, if its batch ends like this.
    pub(crate) fn heard(self, id: usize, batch: &[usize]) -> String {
        let miscount =
            |outputs| format!("{:?}", Error::WrongOutputCount { inputs: batch.len(), outputs });
        match self {
            Self::Outputs => id.to_string(),
            Self::Failure => format!("Failed: no {}", batch[0]),
            Self::Panic => format!("Panicked(\"oh {}\")", batch[0]),
            Self::TooFew => miscount(batch.len() - 1),
            Self::TooMany => miscount(batch.len() + 1),
        }
    }
}

/// Records its calls, and holds each until [`Backend::end`].
#[derive(Clone, Default)]
pub(crate) struct Backend(Arc<Mutex<Vec<Call>>>);

struct Call {
    ids: Vec<usize>,
    at: Instant,
    end: Option<oneshot::Sender<End>>,
}

impl Backend {
    /// Every batch so far, once all that can run has.
    pub(crate) async fn batches(&self) -> Vec<Vec<usize>> {
        settle().await;
        self.0.lock().unwrap().iter().map(|call| call.ids.clone()).collect()
    }

    pub(crate) fn instants(&self) -> Vec<Instant> {
        self.0.lock().unwrap().iter().map(|call| call.at).collect()
    }

    pub(crate) async fn end(&self, call: usize, end: End) {
        settle().await;
        self.0.lock().unwrap()[call].end.take().unwrap().send(end).expect("the call is running");
        settle().await;
    }

    /// Ends calls one at a time, oldest first, until no more come.
    pub(crate) async fn end_all(&self) -> Vec<Vec<usize>> {
        loop {
            let batches = self.batches().await;
            let Some(call) = self.running().first().copied() else { return batches };
            self.end(call, End::Outputs).await;
        }
    }

    /// The calls whose futures are alive.
    pub(crate) fn running(&self) -> Vec<usize> {
        let calls = self.0.lock().unwrap();
        (0..calls.len())
            .filter(|&call| calls[call].end.as_ref().is_some_and(|end| !end.is_closed()))
            .collect()
    }

    pub(crate) fn clones(&self) -> usize {
        Arc::strong_count(&self.0)
    }
}

impl Service<Vec<Input>> for Backend {
    type Response = Vec<usize>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Vec<usize>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, inputs: Vec<Input>) -> Self::Future {
        let ((end, ended), ids) = (oneshot::channel(), ids(&inputs));
        self.0.lock().unwrap().push(Call { ids: ids.clone(), at: Instant::now(), end: Some(end) });
        Box::pin(async move { ended.await.map_err(io::Error::other)?.apply(ids) })
    }
}

pub(crate) fn ids(inputs: &[Input]) -> Vec<usize> {
    inputs.iter().map(|input| input.id).collect()
}

/// An answer in a form that can be compared.
pub(crate) fn describe(answer: Result<usize, Error>) -> String {
    match answer {
        Ok(id) => id.to_string(),
        Err(Error::Failed(error)) => format!("Failed: {error}"),
        Err(error) => format!("{error:?}"),
    }
}

/// The answer that is already there, or "pending".
pub(crate) fn heard(reply: &mut Reply) -> String {
    tokio::task::unconstrained(reply).now_or_never().map_or("pending".into(), describe)
}

pub(crate) fn all_heard<const N: usize>(replies: [Reply; N]) -> [String; N] {
    replies.map(|mut reply| heard(&mut reply))
}

/// Lets every task run until it waits, while no time passes.
pub(crate) async fn settle() {
    for _ in 0..4 {
        tokio::task::yield_now().await;
    }
}

pub(crate) fn paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Panics without the hook's message and backtrace.
pub(crate) fn quiet_panic(message: impl Into<String>) -> ! {
    resume_unwind(Box::new(message.into()))
}
