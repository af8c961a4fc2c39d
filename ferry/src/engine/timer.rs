//! The task that tells the core when a deadline has passed. It exists only while a partial batch
//! waits for one.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::core::Time;
use super::shell::{Engine, Parts};

/// Tokio's time, as the core counts it.
#[derive(Default)]
pub(super) struct Clock {
    /// Set at first use, since a layer may be built outside the runtime whose clock it will follow.
    start: OnceLock<Instant>,
}

impl Clock {
    pub(super) fn now(&self) -> Time {
        let elapsed = self.start().elapsed();
        elapsed.as_nanos().try_into().unwrap_or(Time::MAX - 1)
    }

    fn start(&self) -> Instant {
        *self.start.get_or_init(Instant::now)
    }
}

/// What the timer task is doing.
pub(super) enum Timer {
    Absent,
    /// It will look at the core soon, without being told.
    Woken,
    Sleeping {
        until: Time,
        waker: Waker,
    },
}

impl Timer {
    /// The task's waker, if it sleeps too long for `deadline`, or has nothing left to wait for.
    pub(super) fn disturb(&mut self, deadline: Option<Time>) -> Option<Waker> {
        let Self::Sleeping { until, waker } = self else { return None };
        let waker = deadline.is_none_or(|deadline| deadline < *until).then(|| waker.clone())?;
        *self = Self::Woken;
        Some(waker)
    }
}

pub(super) fn run<P: Parts>(engine: Arc<Engine<P>>) -> impl Future<Output = ()> + Send {
    // Made out here, so that it also covers a task that is dropped before it starts.
    let mut duty = Duty(Some(engine));
    async move {
        let engine = Arc::clone(duty.0.as_ref().expect("just set"));
        let mut sleep = pin!(sleep_until(engine.clock.start()));
        let watch = poll_fn(|cx| {
            loop {
                let mut state = engine.lock_now();
                let deadline = state.core.next_deadline();
                state.timer = deadline.map_or(Timer::Absent, |until| Timer::Sleeping {
                    until,
                    waker: cx.waker().clone(),
                });
                engine.act(state);
                let Some(deadline) = deadline else { return Poll::Ready(()) };
                sleep.as_mut().reset(engine.clock.start() + Duration::from_nanos(deadline));
                std::task::ready!(sleep.as_mut().poll(cx));
            }
        });
        watch.await;
        duty.discharge();
    }
}

/// Answers those who wait if the task is lost: its runtime shut down, or has no time driver.
struct Duty<P: Parts>(Option<Arc<Engine<P>>>);

impl<P: Parts> Duty<P> {
    fn discharge(&mut self) {
        self.0 = None;
    }
}

impl<P: Parts> Drop for Duty<P> {
    fn drop(&mut self) {
        if let Some(engine) = &self.0 {
            let mut state = engine.state.lock();
            state.timer = Timer::Absent;
            engine.abandon(state);
        }
    }
}
