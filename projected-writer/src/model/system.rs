//! The actions and properties that both models share.

use std::ops::Range;

use fenced_writer::{Extent, Fence};
use stateright::{Model, Property};

use super::world::{Call, POSITIONS, View, fence, page};
use crate::decide::{Batch, CatchUp, Kind, Miss, Step, shared_prefix};

pub(super) const ONCE: &str = "no entry is projected twice";
pub(super) const FAITHFUL: &str = "the view is a projection of its log";
pub(super) const CONFIRMED: &str = "an input answered Projected is in the view";
pub(super) const MARKER: &str = "the marker never runs ahead of the view";

#[derive(Clone, Copy)]
pub(super) struct System {
    pub(super) kind: Kind,
    pub(super) script: &'static [Change],
    pub(super) faults: u8,
    pub(super) resends: u8,
    pub(super) weakening: Option<Weakening>,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Write(u64),
    Delete,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weakening {
    /// The view checks neither its fence nor whether a row exists.
    Unconditional,
    /// Inputs are answered Projected as soon as they are committed.
    EarlyAnswer,
    /// There is no sweeper.
    NoResume,
    /// A batch asks for the marker whatever became of its rows.
    EarlyClear,
    /// An advance sets the marker to the log's current length.
    UnfencedClear,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct State {
    log: Extent,
    changes: usize,
    view: View,
    marker: u64,
    /// The sweeper's, a resend's, then one for each change.
    tasks: [Option<Task>; 5],
    /// A row view's fence, as the writers remember it.
    remembered: Option<Fence>,
    /// The highest mark that the store has not been told of.
    mark: Option<Fence>,
    late: Vec<Call>,
    answered_projected: [bool; POSITIONS as usize],
    faults: u8,
    resends: u8,
}

const SWEEP: usize = 0;
const RESEND: usize = 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Task {
    core: CatchUp,
    /// The positions that it answers for.
    own: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Commit,
    Resend,
    Sweep,
    Step(usize, Option<Fault>),
    Arrive(usize),
    Advance,
    LoseMark,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Crash,
    Fails,
    AnswerLost,
    Late,
    RowRefused(u64),
}

impl System {
    pub(super) fn view_is_whole(&self, state: &State) -> bool {
        (0..state.log.fence.length).all(|position| state.view.reflects(position))
    }

    pub(super) fn has_caught_up(&self, state: &State) -> bool {
        self.view_is_whole(state) && state.marker == state.log.fence.length
    }

    fn is(&self, weakening: Weakening) -> bool {
        self.weakening == Some(weakening)
    }

    fn task(&self, state: &State, batch: Batch, own: Range<u64>) -> Option<Task> {
        Some(Task { core: CatchUp::sweep(self.kind, false).after(batch, state.remembered), own })
    }

    fn commit(&self, state: &mut State) {
        let before = state.log.fence;
        if let Change::Write(entries) = self.script[state.changes] {
            let after = fence(before.length + entries);
            state.log.fence = after;
            let (batch, own) = (Batch { before: Some(before), after }, before.length..after.length);
            state.tasks[2 + state.changes] = self.task(state, batch, own.clone());
            for position in own.filter(|_| self.is(Weakening::EarlyAnswer)) {
                state.answered_projected[position as usize] = true;
            }
        } else {
            let after = fence(before.length + 1);
            state.log = Extent { origin: after.length, floor: after, fence: after };
        }
        state.changes += 1;
    }

    /// The call that a task's next step makes, unless it only reads.
    fn call(&self, task: &Task, refused: Option<u64>) -> Option<Call> {
        let is_record = self.kind == Kind::Record;
        let (expected, positions) = match task.core.step().clone() {
            Step::WriteBatch { expected, from } => {
                (expected, task.own.start.max(from)..task.own.end)
            }
            Step::WritePage { expected, positions } => (expected, positions),
            Step::Reset { expected, to } => {
                return Some(Call::Reset { expected: is_record.then_some(expected), to });
            }
            Step::SaveFence { to } => return Some(Call::Save { to }),
            _ => return None,
        };
        Some(if is_record {
            Call::Apply { expected, positions }
        } else {
            Call::Insert { positions, refused }
        })
    }

    fn step(&self, state: &mut State, task: &mut Task, fault: Option<Fault>) {
        let refused = if let Some(Fault::RowRefused(row)) = fault { Some(row) } else { None };
        let call = self.call(task, refused);
        let (core, conditional) = (&mut task.core, !self.is(Weakening::Unconditional));
        match (call, fault) {
            (call, Some(fault @ (Fault::Fails | Fault::AnswerLost | Fault::Late))) => {
                match (call, fault) {
                    (Some(call), Fault::AnswerLost) => drop(state.view.take(&call, conditional)),
                    (Some(call), Fault::Late) => state.late.push(call),
                    _ => {}
                }
                core.missed(Miss::Unavailable);
            }
            (Some(call), _) => {
                let verdicts = state.view.take(&call, conditional);
                match (call, verdicts.first().copied()) {
                    (Call::Insert { positions, .. }, _) => {
                        core.inserted(positions.map(|row| fence(row + 1)).zip(verdicts));
                    }
                    (_, Some(Err(miss))) => core.missed(miss),
                    (Call::Apply { positions, .. }, _) => core.moved_to(fence(positions.end)),
                    (Call::Reset { to, .. }, _) => core.moved_to(to),
                    (Call::Save { .. }, _) => core.saved_fence(),
                }
            }
            (None, _) => match *core.step() {
                Step::ReadLog { from, limit } => {
                    let page = page(state.log, from, limit);
                    let first = page.clone().next().map(|position| fence(position + 1));
                    core.read_log(state.log, first, page.end - page.start);
                }
                _ => core.read_fence(state.view.fence),
            },
        }
    }

    fn answer(&self, state: &mut State, task: &Task) {
        for position in task.own.clone().filter(|position| task.core.holds(*position)) {
            state.answered_projected[position as usize] = true;
        }
        let mut prefix = task.core.prefix();
        state.remembered = prefix.filter(|_| self.kind == Kind::Rows);
        if self.is(Weakening::EarlyClear) {
            prefix = prefix.max(Some(fence(task.own.end)));
        }
        state.mark = state.mark.max(shared_prefix([prefix].into_iter()));
    }

    fn faults_of(&self, task: &Task) -> Vec<Fault> {
        let mut faults = vec![Fault::Crash, Fault::Fails];
        let Some(call) = self.call(task, None) else { return faults };
        faults.extend([Fault::AnswerLost, Fault::Late]);
        if let Call::Insert { positions, .. } = call {
            faults.extend(positions.map(Fault::RowRefused));
        }
        faults
    }
}

impl Model for System {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State { faults: self.faults, resends: self.resends, ..State::default() }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let is_pending = state.marker < state.log.fence.length && state.mark.is_none();
        let sweeps = is_pending && state.tasks[SWEEP].is_none() && !self.is(Weakening::NoResume);
        let offered = [
            (Action::Commit, state.changes < self.script.len()),
            (Action::Resend, state.resends > 0 && state.changes > 0),
            (Action::Sweep, sweeps),
            (Action::Advance, state.mark.is_some()),
            (Action::LoseMark, state.mark.is_some() && state.faults > 0),
        ];
        actions.extend(offered.into_iter().filter_map(|(action, on)| on.then_some(action)));
        actions.extend((0..state.late.len()).map(Action::Arrive));
        for (index, task) in state.tasks.iter().enumerate() {
            let Some(task) = task else { continue };
            actions.push(Action::Step(index, None));
            if state.faults > 0 {
                let faults = self.faults_of(task).into_iter();
                actions.extend(faults.map(|fault| Action::Step(index, Some(fault))));
            }
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut state = state.clone();
        match action {
            Action::Commit => self.commit(&mut state),
            Action::Resend => {
                let batch = Batch { before: Some(state.log.fence), after: state.log.fence };
                (state.tasks[RESEND], state.resends) = (self.task(&state, batch, 0..1), 0);
            }
            Action::Sweep => {
                let core = CatchUp::sweep(self.kind, false);
                state.tasks[SWEEP] = Some(Task { core, own: 0..0 });
            }
            Action::Step(index, fault) => {
                let mut task = state.tasks[index].take()?;
                state.faults -= u8::from(fault.is_some());
                if fault != Some(Fault::Crash) {
                    self.step(&mut state, &mut task, fault);
                    match task.core.step() {
                        Step::Done(_) => self.answer(&mut state, &task),
                        _ => state.tasks[index] = Some(task),
                    }
                }
            }
            Action::Arrive(index) => {
                let call = state.late.remove(index);
                state.view.take(&call, !self.is(Weakening::Unconditional));
            }
            Action::Advance => {
                let mark = state.mark.take()?;
                state.view.fence = state.view.fence.max(mark);
                let to = if self.is(Weakening::UnfencedClear) { state.log.fence } else { mark };
                state.marker = state.marker.max(to.length);
            }
            Action::LoseMark => (state.mark, state.faults) = (None, state.faults - 1),
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(ONCE, |_, state: &State| {
                state.view.applications.iter().all(|count| *count <= 1)
            }),
            Property::always(FAITHFUL, |system: &Self, State { view, log, .. }| {
                let is_record = system.kind == Kind::Record;
                let end = if is_record { view.fence.length } else { log.fence.length };
                let may_have = |position| (view.floor..end).contains(&position);
                (0..view.fence.length).all(|position| view.reflects(position))
                    && (0..).zip(view.applications).all(|(at, count)| count == 0 || may_have(at))
            }),
            Property::always(CONFIRMED, |_, state: &State| {
                let mut answers = (0..).zip(state.answered_projected);
                answers.all(|(position, projected)| !projected || state.view.reflects(position))
            }),
            Property::always(MARKER, |_, state: &State| {
                (0..state.marker).all(|position| state.view.reflects(position))
            }),
            Property::sometimes("a write is answered Projected", |_, state: &State| {
                state.answered_projected[POSITIONS as usize - 1]
            }),
        ]
    }
}
