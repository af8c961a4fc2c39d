//! Deadlines that share timers.
//!
//! A tokio timer takes a runtime-wide lock when it is set and again when it is dropped, which costs
//! more than folding a write. Nearly every call ends long before its deadline, so a thread's
//! consecutive calls share one alarm, and only a call that outlasts it gets a timer of its own.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// A call that hangs keeps the wakers of all who share its alarm, so they are few.
const CALLS_AN_ALARM: usize = 128;

/// As tokio's `timeout_at`, but gives `None` once `deadline` has passed.
pub fn timeout_at<F: Future>(deadline: Instant, call: F) -> Timeout<F> {
    Timeout { call, deadline, watch: Watch::Unset }
}

pin_project_lite::pin_project! {
    /// The future of [`timeout_at`].
    #[derive(Debug)]
    #[must_use]
    pub struct Timeout<F> {
        #[pin]
        call: F,
        deadline: Instant,
        watch: Watch,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Option<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.call.poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => this.watch.poll(*this.deadline, cx.waker()).map(|()| None),
        }
    }
}

#[derive(Debug)]
enum Watch {
    Unset,
    Shared { alarm: Arc<Alarm>, place: usize },
    Own(Pin<Box<Sleep>>),
}

impl Watch {
    fn poll(&mut self, deadline: Instant, waker: &Waker) -> Poll<()> {
        match self {
            Self::Own(timer) => return poll_timer(timer.as_mut(), waker),
            Self::Shared { alarm, place } if alarm.bell.update(*place, waker) => {
                return Poll::Pending;
            }
            Self::Shared { .. } => {}
            Self::Unset => {
                if let Some((alarm, place)) = Alarm::share(deadline, waker) {
                    *self = Self::Shared { alarm, place };
                    return Poll::Pending;
                }
            }
        }
        *self = Self::Own(Box::pin(sleep_until(deadline)));
        self.poll(deadline, waker)
    }
}

/// A call that spends the task's whole budget on each poll must still meet its deadline.
fn poll_timer(timer: Pin<&mut Sleep>, waker: &Waker) -> Poll<()> {
    pin!(unconstrained(timer)).poll(&mut Context::from_waker(waker))
}

/// A timer that is due no later than any of the calls that hold it.
#[derive(Debug)]
struct Alarm {
    timer: Pin<Box<Sleep>>,
    /// Another runtime on this thread has its own clock, and may not be running.
    runtime: runtime::Id,
    bell: Arc<Bell>,
}

impl Alarm {
    /// Joins the thread's latest alarm or sets a new one, unless `deadline` has passed.
    fn share(deadline: Instant, waker: &Waker) -> Option<(Arc<Self>, usize)> {
        thread_local!(static LATEST: RefCell<Weak<Alarm>> = const { RefCell::new(Weak::new()) });
        let runtime = Handle::current().id();
        if let Some(alarm) = LATEST.with_borrow(Weak::upgrade)
            && alarm.runtime == runtime
            && alarm.timer.deadline() <= deadline
            && let Some(place) = alarm.bell.add(waker)
        {
            return Some((alarm, place));
        }
        let bell = Arc::new(Bell(Mutex::new(Some(vec![waker.clone()]))));
        let mut timer = Box::pin(sleep_until(deadline));
        if poll_timer(timer.as_mut(), &bell.clone().into()).is_ready() {
            return None;
        }
        let alarm = Arc::new(Self { timer, runtime, bell });
        LATEST.set(Arc::downgrade(&alarm));
        Some((alarm, 0))
    }
}

/// Whom an alarm wakes, until it has rung. Calls that end stay listed: a needless wake is harmless.
#[derive(Debug)]
struct Bell(Mutex<Option<Vec<Waker>>>);

impl Bell {
    fn add(&self, waker: &Waker) -> Option<usize> {
        let mut wakers = self.0.lock();
        let wakers = wakers.as_mut().filter(|wakers| wakers.len() < CALLS_AN_ALARM)?;
        wakers.push(waker.clone());
        Some(wakers.len() - 1)
    }

    /// Says whether the bell has yet to ring.
    fn update(&self, place: usize, waker: &Waker) -> bool {
        self.0.lock().as_mut().map(|wakers| wakers[place].clone_from(waker)).is_some()
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let wakers = self.0.lock().take();
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::runtime::Builder;
    use tokio::task::coop::consume_budget;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Hangs until the deadline, and returns when it was cut off.
    async fn hang(deadline: Instant) -> Instant {
        assert_eq!(timeout_at(deadline, pending::<()>()).await, None);
        Instant::now()
    }

    #[tokio::test(start_paused = true)]
    async fn each_call_is_cut_off_at_its_own_deadline() {
        let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
        let rising = (0..300).map(|n| n / 3);
        let seconds = rising.chain((0..300).map(|_| random.u32(..100)));
        let deadlines = seconds.map(|seconds| start + seconds * SECOND);
        let calls: Vec<_> = deadlines.map(|due| (due, tokio::spawn(hang(due)))).collect();
        for (deadline, call) in calls {
            assert_eq!(call.await.unwrap(), deadline);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_changes_tasks_wakes_the_new_one() {
        let deadline = Instant::now() + SECOND;
        let mut call = Box::pin(hang(deadline));
        assert_eq!(call.as_mut().now_or_never(), None);
        assert_eq!(tokio::spawn(call).await.unwrap(), deadline);
    }

    #[tokio::test]
    async fn a_call_that_spends_every_budget_is_cut_off() {
        let busy = async {
            loop {
                consume_budget().await;
            }
        };
        assert_eq!(timeout_at(Instant::now() + SECOND / 1000, busy).await, None::<()>);
    }

    #[test]
    fn a_call_does_not_rely_on_an_idle_runtimes_alarm() {
        let runtime = || Builder::new_current_thread().enable_time().start_paused(true).build();
        let (idle, running) = (runtime().unwrap(), runtime().unwrap());
        let mut left = Box::pin(hang(Instant::now() + SECOND));
        assert_eq!(idle.block_on(async { left.as_mut().now_or_never() }), None);
        running.block_on(async {
            let deadline = Instant::now() + 60 * SECOND;
            let ended = tokio::time::timeout(120 * SECOND, hang(deadline)).await;
            assert!(ended.unwrap() < deadline + SECOND);
        });
    }
}
