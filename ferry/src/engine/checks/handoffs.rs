//! The shipped shell under shuttle, which switches threads at every lock and atomic. A caller who is
//! never woken shows as a deadlock.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use shuttle::future::{block_on, yield_now};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner, thread};
use tower::service_fn;

use super::SmallTable;
use crate::Error;
use crate::engine::{Handle, Routing, Settings};

/// An input's key is its tens.
struct ByTens;

impl Routing<u8> for ByTens {
    type Table = SmallTable;
    type Rank = ();
    type Request = (u8, Vec<u8>);

    fn route(&self, input: &u8) -> (u8, Option<()>) {
        (input / 10, None)
    }

    fn request(key: u8, inputs: Vec<u8>) -> (u8, Vec<u8>) {
        (key, inputs)
    }
}

/// What the inner service saw. Shuttle never switches while this plain lock is held.
#[derive(Default)]
struct Seen {
    sent: Vec<u8>,
    busy: Vec<u8>,
}

#[derive(Clone)]
struct Rig {
    handle: Handle<u8, u8, Infallible>,
    seen: Arc<Mutex<Seen>>,
}

impl Rig {
    fn new(mut settings: Settings<u8>) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        (settings.max_batch_size, settings.max_in_flight) = (2, 2);
        let plan = settings.check().expect("good settings");
        let (exclusive, record) = (plan.limits.one_call_per_lane, Arc::clone(&seen));
        let inner = service_fn(move |(key, inputs): (u8, Vec<u8>)| {
            let seen = Arc::clone(&record);
            async move {
                let overlaps = {
                    let mut seen = seen.lock().unwrap();
                    seen.sent.extend(&inputs);
                    seen.busy.push(key);
                    seen.busy.len() > 2
                        || (exclusive && seen.busy.iter().filter(|it| **it == key).count() > 1)
                };
                // The layer turns this panic into an answer that no story accepts.
                assert!(!overlaps);
                yield_now().await;
                let busy = &mut seen.lock().unwrap().busy;
                busy.remove(busy.iter().position(|it| *it == key).expect("pushed above"));
                Ok(inputs)
            }
        });
        Self { handle: Handle::new(&plan, ByTens, inner), seen }
    }

    fn times_sent(&self, input: u8) -> usize {
        self.seen.lock().unwrap().sent.iter().filter(|sent| **sent == input).count()
    }

    fn spawn<T: Send + 'static>(
        &self,
        story: impl FnOnce(Self) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let rig = self.clone();
        thread::spawn(move || story(rig))
    }
}

/// Runs `story` on one lane, and on lanes with and without direct calls.
fn explore(story: fn(Settings<u8>)) {
    let mut config = Config::new();
    config.failure_persistence = FailurePersistence::None;
    config.silence_warnings = true;
    testkit::seeds::for_each(12, |seed| {
        let run = move || {
            let mut settings =
                if seed % 3 == 0 { Settings::one_lane() } else { Settings::per_key() };
            settings.direct_calls = seed % 3 == 1;
            story(settings);
        };
        Runner::new(RandomScheduler::new_from_seed(seed, 40), config.clone()).run(run);
        Runner::new(PctScheduler::new_from_seed(seed, 3, 40), config.clone()).run(run);
    });
}

#[test]
fn shuttle_replies_arrive_while_lanes_go_idle_and_workers_park() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let callers = [[1, 2], [3, 11], [21, 4]].map(|inputs| {
            rig.spawn(move |rig| {
                for input in inputs {
                    assert_eq!(block_on(rig.handle.submit(input)), Ok(input));
                    assert_eq!(rig.times_sent(input), 1);
                }
            })
        });
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        block_on(rig.handle.drain());
        assert_eq!((rig.handle.stats().lanes, rig.handle.stats().inputs), (0, 6));
    });
}

#[test]
fn shuttle_a_caller_who_leaves_is_withdrawn_or_sent_and_holds_nobody_up() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let stays = rig.spawn(|rig| block_on(rig.handle.submit(1)));
        let (leaves, follows) = (rig.handle.submit(2), rig.handle.submit(3));
        leaves.now_or_never();
        assert_eq!((block_on(follows), stays.join().unwrap()), (Ok(3), Ok(1)));
        block_on(rig.handle.drain());
        assert_eq!(rig.times_sent(2) as u64 + rig.handle.stats().withdrawn, 1);
    });
}

#[test]
fn shuttle_close_answers_everyone_truthfully() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let inputs = [1, 2, 11];
        let callers = inputs.map(|input| rig.spawn(move |rig| block_on(rig.handle.submit(input))));
        thread::yield_now();
        rig.handle.close();
        let batches = rig.handle.stats().batches;
        for (input, caller) in inputs.into_iter().zip(callers) {
            match (caller.join().unwrap(), rig.times_sent(input)) {
                (Ok(output), 1) => assert_eq!(output, input),
                (Err(Error::Closed), 0) | (Err(Error::Interrupted), 0 | 1) => {}
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(rig.handle.stats().batches, batches);
    });
}

#[test]
fn shuttle_a_drain_ends_only_when_every_answer_is_in() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let racer = rig.spawn(|rig| rig.handle.submit(12));
        let replies = [1, 2, 11].map(|input| (input, rig.handle.submit(input)));
        block_on(rig.handle.drain());
        for (input, reply) in replies {
            assert_eq!(reply.now_or_never(), Some(Ok(input)));
        }
        let raced = racer.join().unwrap().now_or_never();
        assert!(matches!(
            (raced, rig.times_sent(12)),
            (Some(Ok(12)), 1) | (Some(Err(Error::Closed)), 0)
        ));
    });
}

#[test]
fn shuttle_a_drain_that_races_a_close_ends_only_when_every_answer_is_in() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let replies = [1, 2, 11].map(|input| rig.handle.submit(input));
        let closer = rig.spawn(|rig| rig.handle.close());
        block_on(rig.handle.drain());
        assert!(replies.into_iter().all(|reply| reply.now_or_never().is_some()));
        closer.join().unwrap();
    });
}

#[test]
fn shuttle_the_last_handle_strands_nobody() {
    explore(|settings| {
        let rig = Rig::new(settings);
        let other = rig.spawn(|rig| rig.handle.submit(2));
        let reply = rig.handle.submit(1);
        drop(rig);
        assert_eq!((block_on(reply), block_on(other.join().unwrap())), (Ok(1), Ok(2)));
    });
}

#[test]
fn shuttle_readiness_returns_in_the_waiting_mode() {
    explore(|mut settings| {
        (settings.wait_when_full, settings.max_queued) = (true, 2);
        let rig = Rig::new(settings);
        let producers = [[1, 2, 3], [4, 11, 12]].map(|inputs| {
            rig.spawn(move |mut rig| {
                let replies = inputs.map(|input| {
                    block_on(poll_fn(|cx| rig.handle.poll_ready(cx)));
                    rig.handle.call(input)
                });
                assert_eq!(replies.map(block_on), inputs.map(Ok));
            })
        });
        producers.into_iter().for_each(|producer| producer.join().unwrap());
    });
}
