//! Holds the core under one lock, and acts on what it decides.
//!
//! Every step is: lock, tell the core, [`Engine::act`]. Tasks are woken and spawned, and inputs,
//! keys and outputs dropped, only after the lock is released, since any of those may come back to it.

mod port;

use std::cell::LazyCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, PoisonError, Weak};
use std::task::Waker;

use smallvec::SmallVec;
use tokio::sync::{Notify, Semaphore};
use tower::Service;

use super::core::{Core, Spent};
use super::crew::{Confinement, Crew, Pace, Seat};
use super::observe::{Observer, Trace};
use super::pages::{Callers, Pages, Rack, Stub};
use super::panics::discard;
use super::sync::{AtomicBool, Mutex, MutexGuard, Runtime};
use super::timer::{self, Clock, Timer};
use super::{Plan, Routing, Table, worker};
use crate::{Error, Stats};

/// The types that an engine is made of, under one name.
pub(super) trait Parts: 'static {
    type Input: Send;
    type Output: Send + 'static;
    type Error: Send + Sync + 'static;
    type Routing: Routing<Self::Input>;
    type Service: Service<Request<Self>, Response = Vec<Self::Output>, Error = Self::Error, Future: Send>
        + Clone
        + Send;
}

impl<I, O, R, S> Parts for (I, O, R, S)
where
    I: Send + 'static,
    O: Send + 'static,
    R: Routing<I>,
    S: Service<R::Request, Response = Vec<O>, Error: Send + Sync, Future: Send>,
    S: Clone + Send + 'static,
{
    type Input = I;
    type Output = O;
    type Error = S::Error;
    type Routing = R;
    type Service = S;
}

type Request<P> = <<P as Parts>::Routing as Routing<<P as Parts>::Input>>::Request;
type Rank<P> = <<P as Parts>::Routing as Routing<<P as Parts>::Input>>::Rank;
pub(super) type TableOf<P> = <<P as Parts>::Routing as Routing<<P as Parts>::Input>>::Table;
pub(super) type Locked<'a, P> = MutexGuard<'a, State<P>>;

/// One batching service.
pub(super) struct Engine<P: Parts> {
    pub(super) state: Apart<Mutex<State<P>>>,
    /// What workers clone. A stopped engine has let go of it. The user's `Clone` may be slow, and
    /// need not be thread-safe, so it runs under a lock of its own that parks.
    inner: Mutex<Option<Arc<std::sync::Mutex<P::Service>>>>,
    pub(super) observer: Observer,
    pub(super) clock: Clock,
    /// How many workers wait for the inner service to be ready. Only a hint.
    pub(super) unready: AtomicUsize,
    /// Set under the lock; workers read it without.
    stopped: AtomicBool,
    /// Closed once the engine has stopped and everyone is answered. It never has a permit.
    done: Semaphore,
    room_eased: Arc<Notify>,
    share_eased: Arc<Notify>,
    rack: &'static Rack<P::Output, P::Error>,
    plan: Plan<P::Input>,
    routing: P::Routing,
    me: Weak<Self>,
}

/// Keeps what every call writes off the cache lines of what every call only reads.
#[repr(align(128))]
pub(super) struct Apart<T>(T);

impl<T> std::ops::Deref for Apart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub(super) struct State<P: Parts> {
    pub(super) core: Core<TableOf<P>, Rank<P>, Call<P>>,
    pub(super) crew: Crew<P>,
    pub(super) timer: Timer,
    pub(super) totals: Stats,
    pub(super) pages: Pages<P::Output, P::Error>,
    /// Whether a handle waits on `room_eased`.
    room_awaited: bool,
    /// The runtime last seen, for callers who are outside any.
    home: Option<Runtime>,
    /// Whether all that waits was submitted outside a runtime and never polled. Then `home`, which
    /// may have shut down, is not tried before a reply has shown where it is awaited.
    dormant: bool,
}

/// An admitted call.
pub(super) struct Call<P: Parts> {
    pub(super) input: P::Input,
    pub(super) stub: Stub<P::Output, P::Error>,
    pub(super) trace: Option<Trace>,
}

/// Something to do once the lock is released.
enum Errand<P: Parts> {
    WakeWorker(Arc<Seat<P>>),
    SpawnWorker(Runtime, Pace),
    WakeTimer(Waker),
    SpawnTimer(Runtime, u64),
    EaseRoom,
    EaseShare,
}

/// A task was needed, and there was no runtime to spawn it on.
pub(super) struct Unstarted;

impl<P: Parts> Engine<P> {
    pub(super) fn new(plan: Plan<P::Input>, routing: P::Routing, inner: P::Service) -> Arc<Self> {
        let rack = Rack::shared();
        Arc::new_cyclic(|me: &Weak<Self>| Self {
            state: Apart(Mutex::new(State {
                core: Core::new(plan.limits),
                crew: Crew::new(),
                timer: Timer::default(),
                totals: Stats::default(),
                pages: Pages::new(rack, me.clone()),
                room_awaited: false,
                home: Runtime::current(),
                dormant: false,
            })),
            inner: Mutex::new(Some(Arc::new(inner.into()))),
            observer: Observer::new(plan.name.clone()),
            clock: Clock::default(),
            unready: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            done: Semaphore::new(0),
            room_eased: Arc::default(),
            share_eased: Arc::default(),
            rack,
            plan,
            routing,
            me: me.clone(),
        })
    }

    /// Takes the lock and tells the core the time, if that matters.
    #[inline]
    pub(super) fn lock_now(&self) -> Locked<'_, P> {
        if self.plan.limits.delay == 0 {
            return self.state.lock();
        }
        let now = self.clock.now();
        let mut state = self.state.lock();
        state.core.tick(now);
        state
    }

    pub(super) fn clone_inner(&self) -> Option<P::Service> {
        let inner = self.inner.lock().clone()?;
        Some(inner.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Acquire)
    }

    /// Releases the lock, and does whatever the core now calls for. Tasks go to the current runtime
    /// or else the last one seen. With neither, they are left to the first poll of a reply.
    #[inline]
    pub(super) fn act(&self, state: Locked<'_, P>) {
        let runtime = if state.dormant { current } else { current_or_home };
        self.act_on(state, runtime);
    }

    #[inline(always)]
    fn act_on(&self, mut state: Locked<'_, P>, runtime: FindRuntime) -> Option<Unstarted> {
        let Plan { limits, .. } = &self.plan;
        let quiet = limits.delay == 0 && !limits.wait_when_full;
        let spent = state.core.take_spent();
        let here = || runtime(state.home.as_ref())?.confinement();
        let unstarted = if quiet && !state.wants_worker(here) && !state.core.is_drained() {
            drop(state);
            None
        } else {
            self.run_errands(state, runtime)
        };
        spent.into_iter().flatten().for_each(discard);
        unstarted
    }

    fn run_errands(&self, mut state: Locked<'_, P>, runtime: FindRuntime) -> Option<Unstarted> {
        let mut errands = SmallVec::new();
        state.ease(&mut errands);
        let staffed = state.staff(&mut errands, runtime);
        state.dormant &= staffed.is_err();
        if state.core.is_drained() {
            self.stop(state);
        } else {
            drop(state);
        }
        for errand in errands {
            match errand {
                Errand::WakeWorker(seat) => seat.waker.wake_by_ref(),
                Errand::SpawnWorker(runtime, pace) => {
                    runtime.spawn(worker::run(self.share(), runtime.confinement(), pace))
                }
                Errand::WakeTimer(waker) => waker.wake(),
                Errand::SpawnTimer(runtime, shift) => {
                    runtime.spawn(timer::run(self.share(), shift))
                }
                Errand::EaseRoom => self.room_eased.notify_waiters(),
                Errand::EaseShare => self.share_eased.notify_waiters(),
            }
        }
        staffed.err()
    }

    /// Goes on without a worker that was lost, most likely with the current runtime. If nobody is
    /// left to take what waits, or to send for help, it is abandoned.
    pub(super) fn recover(&self, state: Locked<'_, P>) {
        if let Some(Unstarted) = self.act_on(state, |_| None) {
            let state = self.state.lock();
            let untimed = state.core.next_deadline().is_some() && !state.timer.is_in_reach(|| None);
            if state.core.is_stranded() || untimed {
                self.abandon(state);
            }
        }
    }

    /// Answers all who wait, because the task that they counted on is lost. The engine stays open:
    /// it may outlive one runtime and serve another.
    pub(super) fn abandon(&self, mut state: Locked<'_, P>) {
        let evicted = state.evict(Error::NoRuntime);
        self.act(state);
        evicted.release();
    }

    /// Answers everyone, ends every task, and lets go of the inner service.
    fn stop(&self, mut state: Locked<'_, P>) {
        if self.is_stopped() {
            return;
        }
        self.stopped.store(true, Release);
        let evicted = state.evict(Error::Closed);
        let seats = state.crew.disband();
        let timer = state.timer.disturb(None);
        drop(state);
        evicted.release();
        for seat in seats {
            let mut kit = seat.kit.lock();
            let (wakers, service) = (kit.callers.fail(Error::Interrupted), kit.service.take());
            drop(kit);
            wakers.into_iter().for_each(Waker::wake);
            discard(service);
            seat.waker.wake_by_ref();
        }
        timer.into_iter().for_each(Waker::wake);
        let inner = self.inner.lock().take();
        discard(inner);
        self.room_eased.notify_waiters();
        self.share_eased.notify_waiters();
        self.done.close();
    }

    fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("the engine is only reached through an Arc")
    }
}

/// Chooses where to spawn, given the runtime last seen.
type FindRuntime = fn(Option<&Runtime>) -> Option<Runtime>;
type Errands<P> = SmallVec<Errand<P>, 2>;

fn current(_: Option<&Runtime>) -> Option<Runtime> {
    Runtime::current()
}

fn current_or_home(home: Option<&Runtime>) -> Option<Runtime> {
    Runtime::current().or_else(|| home.cloned())
}

impl<P: Parts> State<P> {
    /// Whether a worker is wanted, as seen from the runtime `here`.
    #[inline]
    pub(super) fn wants_worker(&self, here: impl FnOnce() -> Confinement) -> bool {
        self.core.wants_worker(self.crew.out_of_reach(here))
    }

    /// Answers all who wait. Under the lock, so that nobody sees an empty engine with answers due.
    fn evict(&mut self, error: Error<P::Error>) -> Evicted<P> {
        let mut callers = Callers::default();
        let calls = self.core.evict().into_iter().map(|Call { input, stub, trace }| {
            callers.add(stub);
            (input, trace)
        });
        let calls = calls.collect();
        Evicted { calls, keys: self.core.take_spent(), wakers: callers.fail(error) }
    }

    /// Sees that the workers and the timer which the core wants are on their way.
    fn staff(&mut self, errands: &mut Errands<P>, runtime: FindRuntime) -> Result<(), Unstarted> {
        let found = LazyCell::new(|| runtime(self.home.as_ref()));
        let here = || found.as_ref()?.confinement();
        let mut spawns_on = None;
        while self.core.wants_worker(self.crew.out_of_reach(here)) {
            let pace = if self.core.is_crowded() { Pace::AfterOthers } else { Pace::AtOnce };
            errands.push(match self.crew.unpark(here, pace) {
                Some(seat) => Errand::WakeWorker(seat),
                None => {
                    let runtime = spawns_on.insert(found.clone().ok_or(Unstarted)?);
                    self.crew.expect(runtime.confinement());
                    Errand::SpawnWorker(runtime.clone(), pace)
                }
            });
            self.core.summon();
        }
        let deadline = self.core.next_deadline();
        if deadline.is_some() && !self.timer.is_in_reach(here) {
            let runtime = spawns_on.insert(found.clone().ok_or(Unstarted)?);
            errands.extend(self.timer.disturb(None).map(Errand::WakeTimer));
            let shift = self.timer.replace(runtime.confinement());
            errands.push(Errand::SpawnTimer(runtime.clone(), shift));
        }
        if spawns_on.is_some() {
            self.home = spawns_on;
        }
        if let Some(timer) = self.timer.disturb(deadline) {
            errands.push(Errand::WakeTimer(timer));
        }
        Ok(())
    }

    /// Tells handles that wait for readiness to look again.
    fn ease(&mut self, errands: &mut Errands<P>) {
        if self.room_awaited && self.core.hold(None).is_none() {
            self.room_awaited = false;
            errands.push(Errand::EaseRoom);
        }
        if self.core.share_eased() {
            errands.push(Errand::EaseShare);
        }
    }
}

impl<P: Parts> Drop for State<P> {
    /// A direct call that never found a runtime is still here after its caller has left, and its
    /// page would never be freed.
    fn drop(&mut self) {
        self.evict(Error::Closed).release();
    }
}

/// Calls that were removed from the core unsent.
struct Evicted<P: Parts> {
    calls: Vec<(P::Input, Option<Trace>)>,
    keys: Option<Spent<<TableOf<P> as Table>::Key>>,
    wakers: Vec<Waker>,
}

impl<P: Parts> Evicted<P> {
    fn release(self) {
        self.calls.into_iter().for_each(discard);
        self.keys.into_iter().flatten().for_each(discard);
        self.wakers.into_iter().for_each(Waker::wake);
    }
}
