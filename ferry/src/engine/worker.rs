//! The tasks that make inner calls: one for each call in flight, reused from batch to batch.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::{iter, mem};

use tower::Service;

use super::crew::{Confinement, Pace, Seat};
use super::inner::{call, one_each, poll_guarded};
use super::observe::Trace;
use super::pages::Callers;
use super::panics::{contain, discard};
use super::shell::{Call, Engine, Locked, Parts, State, TableOf};
use super::{LaneId, Routing, Table};
use crate::Error;

/// A parked worker keeps buffers for batches up to this size.
const KEPT_CAPACITY: usize = 128;
/// The weight limit may make a batch far smaller than what waits, so no more is reserved than this.
const MAX_RESERVED: usize = 1024;

/// The task of a worker that the core already counts as coming.
pub(super) fn run<P: Parts>(
    engine: Arc<Engine<P>>,
    confinement: Confinement,
    pace: Pace,
) -> impl Future<Output = ()> + Send {
    // Made out here, so that its `Drop` also covers a task that is dropped before it starts.
    let mut worker = Worker {
        engine,
        confinement,
        seat: None,
        duty: Duty::Coming(pace),
        traces: Vec::new(),
        wakers: Vec::new(),
    };
    async move {
        let engine = Arc::clone(&worker.engine);
        // A task's waker never changes, so this one serves for parking and for stopping.
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let seat = engine.state.lock().crew.join(waker, confinement);
        worker.seat = Some(Arc::clone(&seat));
        // Dropped before `worker`: an interrupted call is gone before its lane is freed.
        let mut work = pin!(worker.work(&engine, &seat));
        poll_fn(|cx| if engine.is_stopped() { Poll::Ready(()) } else { work.as_mut().poll(cx) })
            .await;
    }
}

struct Worker<P: Parts> {
    engine: Arc<Engine<P>>,
    confinement: Confinement,
    seat: Option<Arc<Seat<P>>>,
    duty: Duty,
    // Empty between batches, and kept for their capacity.
    traces: Vec<Trace>,
    wakers: Vec<Waker>,
}

/// What the engine believes the worker to be doing.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Coming(Pace),
    Running(LaneId),
    /// Or summoned since, and not yet awake.
    Parked,
    Retired,
}

/// A batch that has been cut.
struct Cut<P: Parts> {
    lane: LaneId,
    key: Result<<TableOf<P> as Table>::Key, Arc<str>>,
    inputs: Vec<P::Input>,
}

impl<P: Parts> Worker<P> {
    async fn work(&mut self, engine: &Engine<P>, seat: &Arc<Seat<P>>) {
        loop {
            match self.duty {
                Duty::Coming(Pace::AtOnce) => self.serve(engine, seat).await,
                Duty::Coming(Pace::AfterOthers) => {
                    yield_once().await;
                    self.reconsider(engine, seat);
                }
                Duty::Parked => {
                    if self.wakers.capacity().max(self.traces.capacity()) > KEPT_CAPACITY {
                        (self.wakers, self.traces) = Default::default();
                        seat.kit.lock().callers = Callers::default();
                    }
                    let summons = poll_fn(|_| seat.summons().map_or(Poll::Pending, Poll::Ready));
                    self.duty = Duty::Coming(summons.await);
                }
                Duty::Retired => return,
                Duty::Running(_) => unreachable!("serving ends with the lane freed"),
            }
        }
    }

    /// Parks if there is no batch after all. A service that was readied in vain would be lost.
    fn reconsider(&mut self, engine: &Engine<P>, seat: &Arc<Seat<P>>) {
        let mut state = engine.state.lock();
        state.core.dismiss();
        state.crew.arrive(self.confinement);
        let again = self.next_batch(engine, &state).map(|_| Pace::AtOnce);
        self.carry_on(engine, seat, state, again);
    }

    /// The batch that this worker could come for, even if another is coming, since that one costs a
    /// task switch. But not past one that waits for readiness, or this would only wait behind it.
    #[inline]
    fn next_batch(&self, engine: &Engine<P>, state: &State<P>) -> Option<(usize, bool)> {
        let mine = || engine.unready.load(Relaxed) == 0 || state.wants_worker(|| self.confinement);
        state.core.next_batch().filter(|_| mine())
    }

    /// Readies the inner service, and only then cuts a batch, so that it grows meanwhile.
    async fn serve(&mut self, engine: &Engine<P>, seat: &Arc<Seat<P>>) {
        let mut service = seat.kit.lock().service.take();
        let mut wait = None;
        let ready = poll_fn(|cx| {
            let polled = poll_guarded(|| {
                if service.is_none() {
                    service = engine.clone_inner();
                }
                // Without one the engine has stopped, and is about to wake this task to end it.
                service.as_mut().map_or(Poll::Pending, |service| service.poll_ready(cx))
            });
            if polled.is_pending() {
                wait.get_or_insert_with(|| Tally::among(&engine.unready));
            }
            polled
        });
        let ready = ready.await;
        drop(wait);
        let Some(Cut { lane, key, inputs }) = self.take(engine, seat) else {
            // Being ready, it may hold capacity that others need.
            return discard(service);
        };

        let size = inputs.len();
        let span = engine.observer.sent(size, &mut self.traces);
        let mut suspended = false;
        let outcome = match (ready, key.map_err(Error::Panicked)) {
            (Ok(()), Ok(key)) if !engine.is_stopped() => {
                let service = service.as_mut().expect("it is ready");
                let request = P::Routing::request(key, inputs);
                let outputs = call(service, request, span, &mut suspended).await;
                outputs.and_then(|outputs| one_each(size, outputs))
            }
            (ready, key) => {
                discard(inputs);
                // With no error, a `close` since the cut has answered the callers.
                ready.and(key.map(discard)).and(Err(Error::Interrupted))
            }
        };
        // A service that failed may be broken for good, so the next batch gets a fresh clone.
        if outcome.is_err() {
            discard(service.take());
        }
        self.answer(engine, seat, service, outcome);
        self.finish(engine, seat, lane, size, suspended);
    }

    #[inline(always)]
    fn take(&mut self, engine: &Engine<P>, seat: &Arc<Seat<P>>) -> Option<Cut<P>> {
        let mut state = engine.lock_now();
        let size = state.core.next_batch().map_or(0, |(size, _)| size);
        let mut inputs = Vec::with_capacity(size.min(MAX_RESERVED));
        // Under the engine's lock, so that `close` finds every caller in the core or in a seat.
        let mut kit = seat.kit.lock();
        let lane = state.core.take(
            #[inline(always)]
            |Call { input, stub, trace }| {
                inputs.push(input);
                kit.callers.add(stub);
                if let Some(trace) = trace {
                    self.traces.push(trace);
                }
            },
        );
        state.crew.arrive(self.confinement);
        drop(kit);
        let Some(lane) = lane else {
            self.carry_on(engine, seat, state, None);
            return None;
        };
        self.duty = Duty::Running(lane);
        state.totals.batches += 1;
        state.totals.inputs += inputs.len() as u64;
        let key = contain(|| state.core.key(lane).clone());
        engine.act(state);
        Some(Cut { lane, key, inputs })
    }

    /// Leaves each caller its answer, unless `close` got there first. Under the seat's lock, so
    /// that `close` does not return while an answer is on its way.
    #[inline(always)]
    fn answer(
        &mut self,
        engine: &Engine<P>,
        seat: &Seat<P>,
        mut service: Option<P::Service>,
        outcome: Result<Vec<P::Output>, Error<P::Error>>,
    ) {
        let (mut outputs, error) = match outcome {
            Ok(outputs) => (outputs.into_iter(), None),
            Err(error) => (Vec::new().into_iter(), Some(error)),
        };
        let mut kit = seat.kit.lock();
        kit.service = service.take_if(|_| !engine.is_stopped());
        let unwanted = match &error {
            None => kit.callers.answer(&mut outputs, Ok, &mut self.wakers),
            Some(error) => kit.callers.answer(iter::repeat(error).cloned(), Err, &mut self.wakers),
        };
        drop(kit);
        unwanted.into_iter().for_each(discard);
        discard((outputs, error, service));
    }

    /// Frees the slot and the lane, and then wakes the callers, so that they find both free.
    fn finish(
        &mut self,
        engine: &Engine<P>,
        seat: &Arc<Seat<P>>,
        lane: LaneId,
        size: usize,
        suspended: bool,
    ) {
        engine.observer.finished();
        let mut state = engine.lock_now();
        state.core.finish(lane);
        let next = self.next_batch(engine, &state);
        // Callers just answered often call again at once. Letting them makes one batch of what
        // would be several small ones, and costs no timer.
        let gather = size > 1 && next.is_none_or(|(_, can_grow)| can_grow);
        // For the same reason, one who would have to retire first sees whether they do.
        let gather = gather || (next.is_none() && state.crew.is_full());
        // A backend that never suspends must not keep the thread for ever.
        let pace = if gather || !suspended { Pace::AfterOthers } else { Pace::AtOnce };
        self.carry_on(engine, seat, state, (gather || next.is_some()).then_some(pace));
        self.wakers.drain(..).for_each(Waker::wake);
    }

    /// Ends a step by which the core stopped counting this worker: it comes again, parks or retires.
    fn carry_on(
        &mut self,
        engine: &Engine<P>,
        seat: &Arc<Seat<P>>,
        mut state: Locked<'_, P>,
        again: Option<Pace>,
    ) {
        self.duty = if let Some(pace) = again {
            state.core.summon();
            state.crew.expect(self.confinement);
            Duty::Coming(pace)
        } else if !engine.is_stopped() && state.crew.park(seat) {
            Duty::Parked
        } else {
            Duty::Retired
        };
        engine.act(state);
    }
}

impl<P: Parts> Drop for Worker<P> {
    /// Unless it retired, the worker was stopped or its runtime shut down.
    fn drop(&mut self) {
        if let (Duty::Running(_), Some(seat)) = (self.duty, &self.seat) {
            self.engine.observer.finished();
            self.wakers.extend(seat.kit.lock().callers.fail(Error::Interrupted));
        }
        self.wakers.drain(..).for_each(Waker::wake);
        let mut state = self.engine.state.lock();
        let mut parked = false;
        if let Some(seat) = &self.seat {
            state.crew.leave(seat);
            parked = self.duty == Duty::Parked && state.crew.leave_parking(seat);
        }
        match self.duty {
            Duty::Running(lane) => state.core.finish(lane),
            Duty::Coming(_) | Duty::Parked if !parked && !self.engine.is_stopped() => {
                state.core.dismiss();
                state.crew.arrive(self.confinement);
            }
            Duty::Coming(_) | Duty::Parked | Duty::Retired => return,
        }
        self.engine.recover(state);
    }
}

/// Adds one to a count while it lives.
struct Tally<'a>(&'a AtomicUsize);

impl<'a> Tally<'a> {
    fn among(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Goes to the back of the run queue. Tokio's `yield_now` would also wait for the I/O driver.
fn yield_once() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |cx| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
