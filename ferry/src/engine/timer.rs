//! The task that tells the core when a deadline has passed. It exists only while a partial batch
//! waits for one.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::core::Time;
use super::crew::Confinement;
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
        // Long ago, since a paused runtime's clock may be far ahead of the next runtime's.
        const MARGIN: Duration = Duration::from_secs(10 * 365 * 86_400);
        *self.start.get_or_init(|| Instant::now().checked_sub(MARGIN).unwrap_or_else(Instant::now))
    }
}

/// The engine's view of its timer task.
#[derive(Default)]
pub(super) struct Timer {
    phase: Phase,
    confinement: Confinement,
    /// Numbers the tasks. One that has been replaced ends when it next runs.
    shift: u64,
}

#[derive(Default)]
enum Phase {
    #[default]
    Absent,
    /// It will look at the core soon, without being told.
    Woken,
    Sleeping {
        until: Time,
        waker: Waker,
    },
}

impl Timer {
    /// Whether there is a task that a caller on `here` can count on.
    pub(super) fn is_in_reach(&self, here: impl FnOnce() -> Confinement) -> bool {
        !matches!(self.phase, Phase::Absent)
            && (self.confinement.is_none() || self.confinement == here())
    }

    /// Counts on a new task from now on, and returns its shift.
    pub(super) fn replace(&mut self, confinement: Confinement) -> u64 {
        *self = Self { phase: Phase::Woken, confinement, shift: self.shift + 1 };
        self.shift
    }

    /// The task's waker, if it sleeps too long for `deadline`, or has nothing left to wait for.
    pub(super) fn disturb(&mut self, deadline: Option<Time>) -> Option<Waker> {
        let Phase::Sleeping { until, waker } = &self.phase else { return None };
        let waker = deadline.is_none_or(|deadline| deadline < *until).then(|| waker.clone())?;
        self.phase = Phase::Woken;
        Some(waker)
    }
}

pub(super) fn run<P: Parts>(engine: Arc<Engine<P>>, shift: u64) -> impl Future<Output = ()> + Send {
    // Made out here, so that it also covers a task that is dropped before it starts.
    let mut duty = Duty { engine: Some(engine), shift };
    async move {
        let engine = Arc::clone(duty.engine.as_ref().expect("just set"));
        let mut sleep = pin!(sleep_until(engine.clock.start()));
        let watch = poll_fn(|cx| {
            loop {
                let now = engine.clock.now();
                let mut state = engine.state.lock();
                if state.timer.shift != shift {
                    return Poll::Ready(());
                }
                state.core.tick(now);
                let deadline = state.core.next_deadline();
                state.timer.phase = deadline.map_or(Phase::Absent, |until| Phase::Sleeping {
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
struct Duty<P: Parts> {
    engine: Option<Arc<Engine<P>>>,
    shift: u64,
}

impl<P: Parts> Duty<P> {
    fn discharge(&mut self) {
        self.engine = None;
    }
}

impl<P: Parts> Drop for Duty<P> {
    fn drop(&mut self) {
        if let Some(engine) = &self.engine {
            let mut state = engine.state.lock();
            if state.timer.shift == self.shift {
                state.timer.phase = Phase::Absent;
                engine.abandon(state);
            }
        }
    }
}
