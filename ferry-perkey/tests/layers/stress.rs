//! Real threads: the shipped lock, tokio's scheduler, and a shutdown in the thick of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::time::Duration;

use fastrand::Rng;
use tokio::runtime::Builder;
use tower::{Service, ServiceExt, service_fn};

use crate::rig::*;

const CALLERS: usize = 24;
const CALLS: usize = 150;
const KEYS: usize = 5;

/// What the backend saw.
struct Tally {
    sent: Vec<AtomicU8>,
    /// By caller: one more than the last id it had sent.
    next: Vec<AtomicUsize>,
    busy: [AtomicBool; KEYS],
    in_flight: AtomicUsize,
    breached: AtomicBool,
}

impl Tally {
    async fn serve(
        self: Arc<Self>,
        setup: Setup,
        inputs: Vec<Input>,
    ) -> std::io::Result<Vec<usize>> {
        let busy = &self.busy[inputs[0].key];
        let mut breached =
            self.in_flight.fetch_add(1, SeqCst) >= setup.in_flight || inputs.len() > setup.batch;
        breached |= busy.swap(true, SeqCst) && setup.per_key;
        for input in &inputs {
            breached |= self.sent[input.id].fetch_add(1, SeqCst) > 0;
            breached |=
                self.next[input.id / CALLS].swap(input.id + 1, SeqCst) > input.id && setup.per_key;
        }
        self.breached.fetch_or(breached, SeqCst);
        if inputs[0].id.is_multiple_of(2) {
            tokio::task::yield_now().await;
        }
        busy.store(false, SeqCst);
        self.in_flight.fetch_sub(1, SeqCst);
        Ok(ids(&inputs))
    }
}

/// Calls in pairs, sometimes leaving the first. Returns the ids that it was told were never sent.
async fn caller(
    mut layer: Subject,
    caller: usize,
    tally: Arc<Tally>,
    closes: bool,
    mut rng: Rng,
) -> Vec<usize> {
    let mut never_sent = Vec::new();
    for id in (caller * CALLS..(caller + 1) * CALLS).step_by(2) {
        layer.ready().await.unwrap();
        let pair =
            [id, id + 1].map(|id| (id, layer.call(Input { key: caller % KEYS, ..input(id) })));
        for (id, reply) in pair.into_iter().skip(usize::from(rng.u8(..4) == 0)) {
            match reply.await {
                Ok(output) => assert_eq!((output, tally.sent[id].load(SeqCst)), (id, 1)),
                Err(Error::Full | Error::Closed) => never_sent.push(id),
                Err(error) => assert!(closes && matches!(error, Error::Interrupted), "{error}"),
            }
        }
        if id == CALLS - 20 {
            if closes { layer.close() } else { drop(layer.drain()) }
        }
    }
    never_sent
}

#[test]
fn threads_that_call_leave_and_shut_the_layer_keep_the_contract() {
    let runtime = Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
    testkit::seeds::for_each(30, |seed| {
        let mut rng = Rng::with_seed(seed);
        let delay = Duration::from_micros([0, 0, 0, 50][rng.usize(..4)]);
        let (setup, closes) =
            (Setup { delay, ranked: false, ..Setup::random(&mut rng) }, rng.bool());
        let tally = Arc::new(Tally {
            sent: (0..CALLERS * CALLS).map(|_| 0.into()).collect(),
            next: (0..CALLERS).map(|_| 0.into()).collect(),
            busy: Default::default(),
            in_flight: 0.into(),
            breached: false.into(),
        });
        let shared = tally.clone();
        let layer =
            setup.try_wrap(service_fn(move |inputs| shared.clone().serve(setup, inputs))).unwrap();
        let callers = (0..CALLERS)
            .map(|n| runtime.spawn(caller(layer.clone(), n, tally.clone(), closes, rng.fork())));
        let never_sent = runtime.block_on(futures::future::try_join_all(callers)).unwrap().concat();
        runtime.block_on(layer.drain());
        assert!(never_sent.into_iter().all(|id| tally.sent[id].load(SeqCst) == 0), "{setup:?}");
        assert!(!tally.breached.load(SeqCst), "{setup:?}");
        assert_eq!(layer.stats().queued, 0);
    });
}
