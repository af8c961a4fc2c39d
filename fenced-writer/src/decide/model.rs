//! Explores [`Round`] and the store's commit rule under every routing, interleaving and fault.
//!
//! One action is one call to the store with the core's reaction to its answer. The reaction
//! touches only its own process, so nothing is lost by making the two one step.

use std::hash::{Hash, Hasher};
use std::time::SystemTime;

use stateright::{Model, Property};
use testkit::model::{assert_safe, assert_violates, check_liveness};

use super::{Next, Round, Rules, Stamp};
use crate::faulty::Flaw;
use crate::memory::Log;
use crate::store::{Commit, Micros, Record, StoreError};
use crate::{CommitId, Context, Entry, Error, Key, Write, codec};

const APPLIED_ONCE: &str = "no id is applied twice";
const NO_LOST_UPDATE: &str = "the state and every outcome are the fold of the log";
const TRUE_ANSWERS: &str = "every answer matches the log";

/// Two ids and a concurrent resend of the first.
const RESEND: &[(&str, u64)] = &[("a", 1), ("b", 2), ("a", 1)];
/// One id with two contents.
const MISMATCH: &[(&str, u64)] = &[("a", 1), ("a", 2)];

/// Appends a digit, so that the state tells every order apart.
fn step(state: &mut u64, digit: &u64, _: Context) -> u64 {
    *state = *state * 10 + digit;
    *state
}

struct Fleet {
    rules: Rules<u64, u64, u64>,
    requests: &'static [(&'static str, u64)],
    processes: usize,
    faults: u8,
    flaw: Option<Flaw>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    log: Log,
    processes: Vec<Process>,
    requests: Vec<Request>,
    /// Commits whose callers gave up on them, still on their way.
    late: Vec<Commit>,
    faults_left: u8,
    commits_made: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Process {
    cache: Option<Record>,
    batch: Option<Batch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Batch {
    requests: Vec<usize>,
    round: Compared,
    next: Next,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Request {
    status: Status,
    /// Whether an earlier send ended without a "not applied".
    in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Status {
    #[default]
    ToSend,
    Sent,
    Receipt {
        position: u64,
        outcome: u64,
        replayed: bool,
    },
    Mismatch {
        position: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// Gives a process the waiting requests in this bit set.
    Route {
        process: usize,
        requests: u8,
    },
    Call {
        process: usize,
    },
    FailCall {
        process: usize,
        fault: Fault,
        give_up: bool,
    },
    Crash {
        process: usize,
    },
    LandLate(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Throttled,
    /// The request is delayed past its deadline. A lost one is one that lands after all the rest.
    Late,
    AnswerLost,
    Echoed,
}

impl Fleet {
    fn new(requests: &'static [(&'static str, u64)], processes: usize, faults: u8) -> Self {
        let rules = Rules { step: Box::new(step), schema: Default::default() };
        Self { rules, requests, processes, faults, flaw: None }
    }

    fn route(&self, world: &mut World, process: usize, set: u8) {
        let requests: Vec<usize> = (0..self.requests.len()).filter(|n| set >> n & 1 == 1).collect();
        let write = |n: &usize| Write::new("", self.requests[*n].0, self.requests[*n].1);
        let mut round = Round::new(Key::default(), requests.iter().map(write).collect());
        requests.iter().for_each(|n| world.requests[*n].status = Status::Sent);
        let next = match world.processes[process].cache.clone() {
            Some(record) => round.guess(&self.rules, &record, world.stamp()),
            None => round.start(),
        };
        world.proceed(process, requests, round, next);
    }

    fn call(&self, world: &mut World, process: usize, fault: Option<Fault>, give_up: bool) {
        let Batch { requests, round: Compared(mut round), next } =
            world.processes[process].batch.take().expect("only busy processes call");
        let result = match next {
            Next::Load if fault.is_some() => Err(StoreError::later("")),
            Next::Load => {
                let loaded = world.log.load(&round.ids());
                let next = round.loaded(&self.rules, &loaded, world.stamp());
                if next == Next::Done {
                    world.processes[process].cache = Some(loaded.record);
                }
                Ok(next)
            }
            Next::Commit(commit) => {
                let sent = self.send(world, &commit, fault);
                world.processes[process].cache = Some(commit.record);
                sent.inspect_err(|error| round.commit_failed(error)).map(|()| round.committed())
            }
            Next::Done => unreachable!("a finished batch is gone"),
        };
        let next = result.unwrap_or_else(|error| {
            if !give_up {
                return Next::Load;
            }
            round.give_up(&Error::not_done(error));
            Next::Done
        });
        world.proceed(process, requests, round, next);
    }

    fn send(
        &self,
        world: &mut World,
        commit: &Commit,
        fault: Option<Fault>,
    ) -> Result<(), StoreError> {
        match fault {
            None => return self.land(&mut world.log, commit.clone()),
            Some(Fault::Throttled) => return Err(StoreError::later("")),
            Some(Fault::Late) => world.late.push(commit.clone()),
            Some(Fault::AnswerLost) => drop(self.land(&mut world.log, commit.clone())),
            Some(Fault::Echoed) => {
                let _ = self.land(&mut world.log, commit.clone());
                return self.land(&mut world.log, commit.clone());
            }
        }
        Err(StoreError::unknown(""))
    }

    fn land(&self, log: &mut Log, mut commit: Commit) -> Result<(), StoreError> {
        if let Some(flaw) = self.flaw {
            commit = flaw.weaken(commit, log.load(&[]).record.extent.fence);
        }
        log.check(&commit)?;
        log.apply(commit);
        Ok(())
    }

    fn entries(&self, world: &World) -> Vec<Entry<u64, u64>> {
        let mut stored = world.log.read(0, usize::MAX);
        if let Some(flaw) = self.flaw {
            stored = flaw.restore(stored);
        }
        stored.entries.iter().map(|entry| entry.try_into().unwrap()).collect()
    }

    fn applied_once(&self, world: &World) -> bool {
        let entries = self.entries(world);
        entries.iter().all(|entry| entries.iter().filter(|other| other.id == entry.id).count() == 1)
    }

    fn no_lost_update(&self, world: &World) -> bool {
        let (mut state, at) = (0, Context::new(0, SystemTime::UNIX_EPOCH));
        let record = world.log.load(&[]).record;
        self.entries(world).iter().all(|entry| step(&mut state, &entry.input, at) == entry.outcome)
            && (!record.extent.exists() || codec::decode::<u64>(&record.state).unwrap() == state)
    }

    fn true_answers(&self, world: &World) -> bool {
        let entries = self.entries(world);
        let requests = || world.requests.iter().zip(self.requests);
        let answers_hold = requests().all(|(request, (id, input))| {
            let at = |position| entries.get(position as usize).filter(|e| e.id == (*id).into());
            match request.status {
                Status::Receipt { position, outcome, .. } => {
                    at(position).is_some_and(|e| (e.input, e.outcome) == (*input, outcome))
                }
                Status::Mismatch { position } => at(position).is_some_and(|e| e.input != *input),
                Status::ToSend | Status::Sent => true,
            }
        });
        // Each entry has at most one sender who was told it is new, and one who could have made it.
        let entries_are_explained = entries.iter().all(|entry| {
            let senders = || {
                requests()
                    .filter(|(_, sent)| (entry.id.as_str(), entry.input) == (Some(sent.0), sent.1))
            };
            let is_new = |request: &Request| {
                matches!(request.status, Status::Receipt { replayed: false, .. })
            };
            senders().filter(|(request, _)| is_new(request)).count() <= 1
                && senders().any(|(r, _)| is_new(r) || r.in_doubt || r.status == Status::Sent)
        });
        answers_hold && entries_are_explained
    }
}

impl World {
    fn stamp(&mut self) -> Stamp {
        self.commits_made += 1;
        Stamp { commit: CommitId(self.commits_made), now: Micros(0) }
    }

    fn proceed(
        &mut self,
        process: usize,
        requests: Vec<usize>,
        round: Round<u64, u64>,
        next: Next,
    ) {
        if next != Next::Done {
            self.processes[process].batch = Some(Batch { requests, round: Compared(round), next });
            return;
        }
        for (n, answer) in requests.into_iter().zip(round.finish().answers) {
            let request = &mut self.requests[n];
            request.in_doubt |= matches!(answer, Err(Error::Unknown(_)));
            request.status = match answer {
                Ok(r) => Status::Receipt {
                    position: r.position,
                    outcome: r.outcome,
                    replayed: r.replayed,
                },
                Err(Error::Mismatch { position }) => Status::Mismatch { position },
                Err(_) => Status::ToSend,
            };
        }
    }

    fn is_answered(&self) -> bool {
        self.requests.iter().all(|request| !matches!(request.status, Status::ToSend | Status::Sent))
    }
}

impl Model for Fleet {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World {
            log: Log::default(),
            processes: vec![Process::default(); self.processes],
            requests: vec![Request::default(); self.requests.len()],
            late: Vec::new(),
            faults_left: self.faults,
            commits_made: 0,
        }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        let to_send = |n: &usize| world.requests[*n].status == Status::ToSend;
        let waiting: u8 = (0..self.requests.len()).filter(to_send).map(|n| 1 << n).sum();
        actions.extend((0..world.late.len()).map(Action::LandLate));
        for (process, Process { batch, .. }) in world.processes.iter().enumerate() {
            let Some(batch) = batch else {
                let subsets = (1..=waiting).filter(|set| set & !waiting == 0);
                actions.extend(subsets.map(|requests| Action::Route { process, requests }));
                continue;
            };
            actions.push(Action::Call { process });
            if world.faults_left > 0 {
                actions.push(Action::Crash { process });
                let faults: &[Fault] = match batch.next {
                    Next::Load => &[Fault::Throttled],
                    _ => &[Fault::Throttled, Fault::Late, Fault::AnswerLost, Fault::Echoed],
                };
                for (&fault, give_up) in faults.iter().flat_map(|f| [(f, false), (f, true)]) {
                    actions.push(Action::FailCall { process, fault, give_up });
                }
            }
        }
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        let mut world = world.clone();
        match action {
            Action::Route { process, requests } => self.route(&mut world, process, requests),
            Action::Call { process } => self.call(&mut world, process, None, false),
            Action::FailCall { process, fault, give_up } => {
                world.faults_left -= 1;
                self.call(&mut world, process, Some(fault), give_up);
            }
            Action::Crash { process } => {
                world.faults_left -= 1;
                let batch = std::mem::take(&mut world.processes[process]).batch?;
                if let Next::Commit(commit) = batch.next {
                    world.late.push(commit);
                }
                for n in batch.requests {
                    world.requests[n] = Request { status: Status::ToSend, in_doubt: true };
                }
            }
            Action::LandLate(index) => {
                let commit = world.late.remove(index);
                let _ = self.land(&mut world.log, commit);
            }
        }
        // Processes are interchangeable, so one order of them stands for all.
        world.processes.sort_by_key(|process| {
            let batch = process.batch.as_ref().map(|batch| batch.requests[0]);
            (batch, process.cache.as_ref().map(|record| record.extent))
        });
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(APPLIED_ONCE, Self::applied_once),
            Property::always(NO_LOST_UPDATE, Self::no_lost_update),
            Property::always(TRUE_ANSWERS, Self::true_answers),
            Property::sometimes(
                "a commit lands after its caller gave up",
                |fleet: &Self, world: &World| {
                    let all_left = world.requests.iter().all(|r| r.status == Status::ToSend);
                    all_left && !fleet.entries(world).is_empty()
                },
            ),
        ]
    }
}

/// A round holds errors, which cannot be compared, so the checker compares how it prints.
#[derive(Clone, Debug)]
struct Compared(Round<u64, u64>);

impl PartialEq for Compared {
    fn eq(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
    }
}

impl Eq for Compared {}

impl Hash for Compared {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        format!("{self:?}").hash(hasher);
    }
}

#[test]
fn resends_are_safe() {
    assert_safe(Fleet::new(RESEND, 3, 1));
}

#[test]
fn mismatches_are_safe_under_repeated_faults() {
    assert_safe(Fleet::new(MISMATCH, 2, 2));
}

#[test]
fn every_request_is_answered_in_the_end() {
    check_liveness(&Fleet::new(RESEND, 2, 1), World::is_answered).unwrap();
}

#[test]
fn guard_fenced_writer_unfenced() {
    let unfenced = || Fleet { flaw: Some(Flaw::Unfenced), ..Fleet::new(RESEND, 2, 1) };
    assert_violates(unfenced(), NO_LOST_UPDATE);
    assert_violates(unfenced(), TRUE_ANSWERS);
}

#[test]
fn guard_fenced_writer_no_dedup() {
    assert_violates(Fleet { flaw: Some(Flaw::NoDedup), ..Fleet::new(RESEND, 2, 1) }, APPLIED_ONCE);
}
