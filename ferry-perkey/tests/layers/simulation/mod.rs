//! Seeded runs of independent callers, a backend with faults of every kind, and a shutdown.

mod judge;

use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use fastrand::Rng;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep, timeout};
use tower::limit::ConcurrencyLimit;
use tower::{Service, ServiceExt};

use self::judge::{Event, Facts, Trace, judge};
use crate::rig::*;

#[derive(Clone)]
struct Log {
    start: Instant,
    events: Arc<Mutex<Vec<(u64, Event)>>>,
}

impl Log {
    fn note(&self, event: Event) {
        self.events.lock().unwrap().push((self.start.elapsed().as_millis() as u64, event));
    }
}

#[derive(Clone)]
struct Moody {
    log: Log,
    rng: Arc<Mutex<Rng>>,
}

impl Service<Vec<Input>> for Moody {
    type Response = Vec<usize>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Vec<usize>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, inputs: Vec<Input>) -> Self::Future {
        let (mut rng, log, ids) = (self.rng.lock().unwrap().fork(), self.log.clone(), ids(&inputs));
        log.note(Event::Sent(ids.clone()));
        Box::pin(async move {
            match rng.u64(..8) {
                0 => {}
                1 => tokio::task::yield_now().await,
                time => sleep(millis(time - 1)).await,
            }
            let end = End::random(&mut rng);
            log.note(Event::Ended(ids.clone(), end));
            end.apply(ids)
        })
    }
}

/// Makes a few calls, one after the other, and sometimes gives up on one.
async fn caller(mut layer: Subject, first_id: usize, per_key: bool, log: Log, mut rng: Rng) {
    for id in first_id..first_id + 5 {
        if rng.bool() {
            sleep(millis(rng.u64(..6))).await;
        }
        if rng.bool() {
            layer.ready().await.unwrap();
        }
        let key = if per_key { rng.usize(..4).min(rng.usize(..4)) } else { 0 };
        let (facts, alive) =
            (Facts { id, key, weight: rng.usize(..8), rank: rng.u8(..3) }, Arc::new(()));
        let mut reply = layer.call(Input {
            id,
            key,
            weight: facts.weight,
            rank: facts.rank,
            _alive: Some(alive.clone()),
        });
        let refusal = tokio::task::unconstrained(&mut reply).now_or_never().map(describe);
        let admitted = refusal.is_none();
        log.note(Event::Called(facts, refusal));
        if admitted {
            let patience = if rng.u8(..4) == 0 { rng.u64(..5) } else { 10_000 };
            match timeout(millis(patience), reply).await {
                Ok(answer) => log.note(Event::Answered(id, describe(answer))),
                Err(_) if patience < 5 => {
                    log.note(Event::Left { id, freed: Arc::strong_count(&alive) == 1 })
                }
                Err(_) => panic!("the caller of {id} hangs"),
            }
        }
    }
}

async fn run(mut rng: Rng) -> Trace {
    let setup = Setup::random(&mut rng);
    let log = Log { start: Instant::now(), events: Arc::default() };
    let permits = (rng.u8(..4) == 0).then(|| rng.usize(1..3));
    let backend = Moody { log: log.clone(), rng: Arc::new(rng.fork().into()) };
    let layer = setup.try_wrap(ConcurrencyLimit::new(backend, permits.unwrap_or(1000))).unwrap();
    let callers = (0..rng.usize(1..16))
        .map(|n| caller(layer.clone(), n * 5, setup.per_key, log.clone(), rng.fork()));
    let callers: Vec<_> = callers.map(tokio::spawn).collect();

    for _ in 0..rng.u8(..3) {
        sleep(millis(rng.u64(..25))).await;
        match rng.u8(..4) {
            0 => {
                log.note(Event::Closed);
                layer.close();
            }
            1 => {
                log.note(Event::Draining);
                layer.drain().await;
                log.note(Event::Drained);
            }
            _ => {
                log.note(Event::Flushed);
                layer.flush();
            }
        }
    }
    join_all(callers).await.into_iter().for_each(Result::unwrap);
    log.note(Event::Draining);
    layer.drain().await;
    log.note(Event::Drained);
    settle().await;
    assert_eq!((layer.stats().queued, layer.stats().in_flight, layer.stats().lanes), (0, 0, 0));
    let events = log.events.lock().unwrap().clone();
    Trace { setup, always_ready: permits.is_none(), events }
}

fn simulate(seed: u64) -> Trace {
    paused_runtime().block_on(run(Rng::with_seed(seed)))
}

#[test]
fn every_trace_keeps_the_contract() {
    let mut seen = String::new();
    testkit::seeds::for_each(600, |seed| {
        let trace = simulate(seed);
        if let Err(breach) = judge(&trace) {
            panic!("{breach}\n{trace:?}");
        }
        if seed <= 100 {
            seen += &format!("{:?}", trace.events);
        }
    });
    if std::env::var_os("FERRY_SAMPLES").is_none() && !testkit::seeds::is_replay() {
        for situation in
            ["Full", "Interrupted", "Left", "Flushed", "Failed", "Panicked", "WrongOutputCount"]
        {
            assert!(seen.contains(situation), "{situation} never arose");
        }
    }
}

#[test]
fn one_seed_gives_one_trace() {
    testkit::seeds::for_each(30, |seed| assert_eq!(simulate(seed).events, simulate(seed).events));
}

/// The judge is shown honest traces, but told of settings that they do not keep to.
#[test]
fn guard_the_judge_notices_each_kind_of_breach() {
    type Lie = fn(&mut Trace);
    let lies: [(&str, Lie); 9] = [
        ("1:", |trace| trace.events.retain(|event| event.1 != Event::Closed)),
        ("2:", |trace| {
            trace.events = trace
                .events
                .iter()
                .flat_map(|it| vec![it.clone(); 1 + usize::from(matches!(it.1, Event::Sent(_)))])
                .collect()
        }),
        ("3:", |trace| trace.setup.wait = true),
        ("4: too big", |trace| trace.setup.batch = 1),
        ("4: early", |trace| trace.setup.delay *= 2),
        ("4: late", |trace| trace.setup.delay /= 4),
        ("5:", |trace| trace.setup.in_flight = 1),
        ("6:", |trace| trace.events.insert(0, (0, Event::Closed))),
        ("7:", |trace| trace.setup.ranked = false),
    ];
    for (rule, lie) in lies {
        let noticed = (1..200).map(simulate).any(|mut trace| {
            lie(&mut trace);
            judge(&trace).is_err_and(|breach| breach.starts_with(rule))
        });
        assert!(noticed, "{rule}");
    }
}
