//! The engine's view of its workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use super::pages::Callers;
use super::shell::Parts;
use super::sync::{AtomicU8, Mutex, RuntimeId};

/// Waking a parked worker is several times cheaper than spawning one. Past this many, a worker with
/// nothing to do ends instead, so that a burst leaves little behind.
const MAX_PARKED: usize = 1024;

/// The runtime that a task is on, if that runs tasks only while someone blocks on it. Callers on
/// other runtimes cannot count on such a task.
pub(super) type Confinement = Option<RuntimeId>;

/// The workers that have been summoned and not ended.
pub(super) struct Crew<P: Parts> {
    /// The most recently parked is last, and is the first to be woken, as its memory is warm.
    parked: Vec<(Confinement, Arc<Seat<P>>)>,
    seats: BTreeMap<u64, Arc<Seat<P>>>,
    hired: u64,
    /// How many confined workers are coming, for each runtime that has any.
    confined: Vec<(RuntimeId, usize)>,
}

/// What a worker shares with the engine.
pub(super) struct Seat<P: Parts> {
    number: u64,
    confinement: Confinement,
    pub(super) waker: Waker,
    /// A [`Pace`] that ends the worker's parking, or zero.
    summons: AtomicU8,
    pub(super) kit: Mutex<Kit<P>>,
}

/// When a summoned worker comes for its batch. Tokio runs a task straight after the one that woke
/// it, ahead of callers who are about to call and workers who are about to finish.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    AtOnce = 1,
    /// After the tasks that are already runnable.
    AfterOthers,
}

impl<P: Parts> Seat<P> {
    /// Takes the summons, if one has come.
    pub(super) fn summons(&self) -> Option<Pace> {
        let code = self.summons.load(Acquire);
        let pace =
            [Pace::AtOnce, Pace::AfterOthers].into_iter().find(|&pace| pace as u8 == code)?;
        self.summons.store(0, Relaxed);
        Some(pace)
    }
}

/// What a stopping engine takes from a worker without waiting for its task to run.
pub(super) struct Kit<P: Parts> {
    /// The callers of the batch in flight. Whoever takes these answers them.
    pub(super) callers: Callers<P::Output, P::Error>,
    /// The worker's clone of the inner service, between calls.
    pub(super) service: Option<P::Service>,
}

impl<P: Parts> Crew<P> {
    pub(super) fn new() -> Self {
        Self { parked: Vec::new(), seats: BTreeMap::new(), hired: 0, confined: Vec::new() }
    }

    pub(super) fn join(&mut self, waker: Waker, confinement: Confinement) -> Arc<Seat<P>> {
        self.hired += 1;
        let seat = Arc::new(Seat {
            number: self.hired,
            confinement,
            waker,
            summons: AtomicU8::new(0),
            kit: Mutex::new(Kit { callers: Callers::default(), service: None }),
        });
        self.seats.insert(seat.number, Arc::clone(&seat));
        seat
    }

    /// Notes that the core counts a worker as coming.
    #[inline]
    pub(super) fn expect(&mut self, confinement: Confinement) {
        let Some(runtime) = confinement else { return };
        match self.confined.iter_mut().find(|(to, _)| *to == runtime) {
            Some((_, coming)) => *coming += 1,
            None => self.confined.push((runtime, 1)),
        }
    }

    /// Notes that it no longer does.
    #[inline]
    pub(super) fn arrive(&mut self, confinement: Confinement) {
        let Some(runtime) = confinement else { return };
        self.confined.retain_mut(|(to, coming)| {
            *coming -= usize::from(*to == runtime);
            *coming > 0
        });
    }

    /// How many coming workers are confined to some other runtime than `here`.
    #[inline]
    pub(super) fn out_of_reach(&self, here: impl FnOnce() -> Confinement) -> usize {
        if self.confined.is_empty() {
            return 0;
        }
        let here = here();
        self.confined.iter().filter(|(to, _)| Some(*to) != here).map(|(_, coming)| coming).sum()
    }

    pub(super) fn is_full(&self) -> bool {
        self.parked.len() >= MAX_PARKED
    }

    /// Parks a worker, unless enough are parked.
    pub(super) fn park(&mut self, seat: &Arc<Seat<P>>) -> bool {
        let wanted = !self.is_full();
        if wanted {
            self.parked.push((seat.confinement, Arc::clone(seat)));
        }
        wanted
    }

    /// Summons a parked worker, which must then be woken. One on another current-thread runtime is
    /// passed over, since nothing may be driving it.
    pub(super) fn unpark(
        &mut self,
        here: impl Fn() -> Confinement,
        pace: Pace,
    ) -> Option<Arc<Seat<P>>> {
        let index = self.parked.iter().rposition(|(to, _)| to.is_none() || *to == here())?;
        let (confinement, seat) = self.parked.remove(index);
        self.expect(confinement);
        seat.summons.store(pace as u8, Release);
        Some(seat)
    }

    /// Forgets a parked worker, or says that it has been summoned.
    pub(super) fn leave_parking(&mut self, seat: &Seat<P>) -> bool {
        let index = self.parked.iter().position(|(_, parked)| parked.number == seat.number);
        index.map(|index| self.parked.remove(index)).is_some()
    }

    pub(super) fn leave(&mut self, seat: &Seat<P>) {
        self.seats.remove(&seat.number);
    }

    /// Forgets every worker, and returns them in the order they joined.
    pub(super) fn disband(&mut self) -> impl Iterator<Item = Arc<Seat<P>>> + use<P> {
        self.parked = Vec::new();
        std::mem::take(&mut self.seats).into_values()
    }
}
