//! The shell as a model: one action for each step that it takes under the lock.

use stateright::{Model, Property};

use super::world::{self, Caller, HalfDone, Input, Stage, Worker, World};
use crate::engine::core::{Core, Limits, Refusal};

/// Some callers, who call in order, on one configuration of the core.
#[derive(Clone)]
pub(super) struct Shell {
    pub(super) limits: Limits,
    pub(super) per_key: bool,
    pub(super) inputs: Vec<Input>,
    /// How many times a caller may leave, a worker be lost, or the layer be flushed or shut.
    pub(super) faults: u8,
    pub(super) flaw: Option<Flaw>,
}

/// A mechanism that a guard takes out of the shell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    /// `close` empties the room, and only in a later step stops admission.
    UnserialisedAdmission,
    /// A lost worker neither answers its callers nor frees its slot.
    NoCleanupOnInterrupt,
    /// A worker sees that there is nothing to take, and only in a later step stops being counted.
    NonAtomicTake,
    /// A caller sees whether a worker is needed, and only in a later step joins the lane.
    NonAtomicAdmission,
    /// The core is not told the ranks.
    Unsorted,
    /// A direct call is not recorded under its key.
    NoDirectGuard,
    /// A lane is freed when its caller leaves, and not when the call ends.
    NoAwaitCall,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Admit,
    /// The next step of this worker. One that has answered several callers may linger.
    Work {
        worker: usize,
        linger: bool,
    },
    Tick,
    Leave(usize),
    /// No worker can be spawned in its place, but one may be parked.
    Lose {
        worker: usize,
        parked: bool,
    },
    Flush,
    Drain,
    Close,
    /// Gives up the remaining faults, so that none of them can rescue a run that is stuck.
    Calm,
}

impl Model for Shell {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World {
            core: Core::new(self.limits),
            callers: Vec::new(),
            workers: Vec::new(),
            now: 0,
            draining: false,
            closed: false,
            faults_left: self.faults,
            half_done: None,
            broken: None,
        }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        actions.extend((world.callers.len() < self.inputs.len()).then_some(Action::Admit));
        actions.extend(world.core.next_deadline().map(|_| Action::Tick));
        for (worker, state) in world.workers.iter().enumerate() {
            actions.push(Action::Work { worker, linger: false });
            if matches!(state, Worker::Answered { size: 2.., .. }) {
                actions.push(Action::Work { worker, linger: true });
            }
        }
        if world.half_done == Some(HalfDone::Close) {
            actions.push(Action::Close);
        } else if world.faults_left > 0 && !world.closed {
            actions.extend([Action::Calm, Action::Drain, Action::Close]);
            actions.extend((self.limits.delay > 0).then_some(Action::Flush));
            actions.extend((0..world.callers.len()).map(Action::Leave));
            for worker in 0..world.workers.len() {
                actions.extend([false, true].map(|parked| Action::Lose { worker, parked }));
            }
        }
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        let mut world = world.clone();
        if !matches!(action, Action::Admit | Action::Work { .. } | Action::Tick) {
            world.faults_left = world.faults_left.saturating_sub(1);
        }
        match action {
            Action::Admit => self.admit(&mut world),
            Action::Work { worker, linger } => self.work(&mut world, worker, linger),
            Action::Tick => {
                world.now = world.core.next_deadline()?;
                world.core.tick(world.now);
                staff(&mut world);
            }
            Action::Leave(caller) => self.leave(&mut world, caller)?,
            Action::Lose { worker, parked } => self.lose(&mut world, worker, parked),
            Action::Flush | Action::Drain => flush(&mut world, action == Action::Drain),
            Action::Close => self.close(&mut world),
            Action::Calm => world.faults_left = 0,
        }
        world.workers.sort();
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        macro_rules! always {
            ($($name:ident)*) => {
                vec![$(Property::always(world::$name, |_, it: &World| it.broken != Some(world::$name))),*]
            };
        }
        let mut properties = always!(ONE_ANSWER SENT_ONCE JUST_REFUSAL BATCH_LIMITS NOT_EARLY IN_FLIGHT
            SILENT_WHEN_CLOSED ONE_CALL_PER_KEY IN_ORDER DIRECT_ALONE);
        properties.extend([
            Property::sometimes("an open layer refuses", |_, it: &World| {
                !it.draining && it.callers.iter().any(|caller| caller.stage == Stage::Refused)
            }),
            Property::sometimes("an input is withdrawn", |_, it: &World| {
                it.callers.iter().any(|caller| caller.stage == Stage::Withdrawn)
            }),
            Property::sometimes("inputs share a batch", |_, it: &World| {
                it.workers.iter().any(|worker| matches!(worker, Worker::Answered { size: 2.., .. }))
            }),
            Property::sometimes("every slot is taken", |shell: &Self, it: &World| {
                it.core.census().1 == shell.limits.in_flight
            }),
        ]);
        properties
    }
}

impl Shell {
    fn admit(&self, world: &mut World) {
        let (caller, input) = (world.callers.len(), self.inputs[world.callers.len()]);
        let rank = (self.per_key && self.flaw != Some(Flaw::Unsorted)).then_some(input.rank);
        let admit = |core: &mut Core<_, _, _>, key| core.admit(key, input.weight, rank, |_| caller);
        let queued = world.core.census().0;
        let mut key = input.key;
        if self.flaw == Some(Flaw::NonAtomicAdmission) && world.half_done.is_none() {
            let mut seen = world.core.clone();
            let summons = admit(&mut seen, key).is_ok() && seen.wants_worker(0);
            world.half_done = Some(HalfDone::Admission { summons });
            return;
        }
        if self.flaw == Some(Flaw::NoDirectGuard) {
            let mut seen = world.core.clone();
            if admit(&mut seen, key).is_ok() && seen.census().0 == queued {
                key = 100 + caller as u8;
            }
        }

        let verdict = admit(&mut world.core, key);
        let stage = match verdict {
            Ok(place) if world.core.census().0 == queued => Stage::Direct(place),
            Ok(place) => Stage::Waiting { place, deadline: world.now + self.limits.delay },
            Err(_) => Stage::Refused,
        };
        world.require(
            world::SILENT_WHEN_CLOSED,
            world.draining == (verdict == Err(Refusal::Closed)),
        );
        let full = world.is_full(input.key, input.weight as u128, &self.limits);
        world.require(world::JUST_REFUSAL, verdict != Err(Refusal::Full) || full);
        if verdict == Err(Refusal::Full) {
            world.excuse_deadlines();
        }
        world.callers.push(Caller { input, stage, left: false });
        let stale = world.half_done.take_if(|half| *half != HalfDone::Close);
        if stale != Some(HalfDone::Admission { summons: false }) {
            staff(world);
        }
    }

    fn work(&self, world: &mut World, worker: usize, linger: bool) {
        let next = match world.workers.remove(worker) {
            Worker::Coming
                if self.flaw == Some(Flaw::NonAtomicTake) && world.core.next_batch().is_none() =>
            {
                return world.workers.push(Worker::Leaving);
            }
            Worker::Leaving => return world.core.dismiss(),
            Worker::Coming => {
                let mut batch = Vec::new();
                world.core.take(|caller| batch.push(caller)).map(|lane| {
                    let key = world.callers[batch[0]].input.key;
                    world.send(key, &batch, &self.limits, self.per_key);
                    Worker::Calling { lane: Some(lane), key, batch }
                })
            }
            Worker::Calling { lane, batch, .. } => {
                // No lock is taken here, so nobody is summoned.
                world.answer(&batch);
                return world
                    .workers
                    .extend(lane.map(|lane| Worker::Answered { lane, size: batch.len() }));
            }
            Worker::Answered { lane, .. } => {
                world.core.finish(lane);
                let again = linger || world.core.next_batch().is_some();
                again.then(|| world.core.summon()).map(|()| Worker::Coming)
            }
        };
        world.workers.extend(next);
        staff(world);
    }

    fn leave(&self, world: &mut World, index: usize) -> Option<()> {
        let caller = world.callers.get_mut(index).filter(|caller| !caller.left)?;
        caller.left = true;
        match caller.stage {
            Stage::Waiting { place, .. } => {
                caller.stage = Stage::Withdrawn;
                let withdrawn = world.core.withdraw(place);
                world.require(world::SENT_ONCE, withdrawn == Some(index));
            }
            Stage::Direct(place) => {
                let withdrawn = world.core.withdraw(place);
                world.require(world::DIRECT_ALONE, withdrawn.is_none());
            }
            Stage::Sent if self.flaw == Some(Flaw::NoAwaitCall) => {
                let lane = world.workers.iter_mut().find_map(|worker| match worker {
                    Worker::Calling { lane, batch, .. } if *batch == [index] => lane.take(),
                    _ => None,
                });
                world.core.finish(lane?);
            }
            _ => return None,
        }
        staff(world);
        Some(())
    }

    fn lose(&self, world: &mut World, worker: usize, parked: bool) {
        let worker = world.workers.remove(worker);
        if self.flaw != Some(Flaw::NoCleanupOnInterrupt) {
            interrupt(world, worker);
            if parked && !world.closed && world.core.wants_worker(0) {
                world.core.summon();
                world.workers.push(Worker::Coming);
            }
            if world.core.is_stranded() {
                evict(world);
            }
        }
    }

    fn close(&self, world: &mut World) {
        if world.half_done.take_if(|half| *half == HalfDone::Close).is_none() {
            evict(world);
            if self.flaw == Some(Flaw::UnserialisedAdmission) {
                world.half_done = Some(HalfDone::Close);
                return;
            }
        }
        world.core.drain();
        (world.draining, world.closed) = (true, true);
        // A worker that is coming may still reach `take` before it sees that the engine stopped.
        let goes_on = |worker: &Worker| *worker == Worker::Coming && self.flaw.is_none();
        for worker in std::mem::take(&mut world.workers) {
            if goes_on(&worker) { world.workers.push(worker) } else { interrupt(world, worker) }
        }
    }
}

/// What `Engine::act` does at the end of every step.
fn staff(world: &mut World) {
    while !world.closed && world.core.wants_worker(0) {
        world.core.summon();
        world.workers.push(Worker::Coming);
    }
}

fn flush(world: &mut World, drain: bool) {
    if drain {
        world.core.drain()
    } else {
        world.core.flush()
    }
    world.draining |= drain;
    for caller in &mut world.callers {
        if let Stage::Waiting { deadline, .. } = &mut caller.stage {
            *deadline = 0;
        }
    }
    staff(world);
}

fn evict(world: &mut World) {
    let evicted = world.core.evict();
    world.answer(&evicted);
}

/// What a worker's `Drop` does.
fn interrupt(world: &mut World, worker: Worker) {
    match worker {
        Worker::Coming | Worker::Leaving => world.core.dismiss(),
        Worker::Answered { lane, .. } => world.core.finish(lane),
        Worker::Calling { lane, batch, .. } => {
            world.answer(&batch);
            lane.into_iter().for_each(|lane| world.core.finish(lane));
        }
    }
}
