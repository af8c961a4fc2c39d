//! Appends racing a move that may fail, be abandoned or crash, with switches that arrive late.

use std::collections::BTreeSet;

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::fence::{Fence, Stage};

const NOT_PAST_TAIL: &str = "no append lands past the copied tail";
const ONE_HOME: &str = "there is never more than one home";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Flaw {
    #[default]
    None,
    /// An append checks the fence in one step and takes its offset in another.
    Split,
    /// The switch is sent before the source has recorded that it left.
    SwitchFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Attempt {
    Begun,
    Copying,
    Quiescing,
    Complete,
    Leaving,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Move {
    flaw: Flaw,
    source: Fence,
    on_disk: Fence,
    target: Option<Fence>,
    /// The stay and step of the running attempt. It may be stale.
    attempt: Option<(u64, Attempt)>,
    switches: BTreeSet<u64>,
    /// Appends that passed the fence, were given offsets, were synced and were copied.
    checked: u8,
    assigned: u8,
    synced: u8,
    copied: u8,
    faults: u8,
}

impl Move {
    fn has_arrived(&self) -> bool {
        self.target.is_some_and(Fence::admits)
    }

    fn go_on(&mut self, stay: u64, at: Attempt) {
        let next = match at {
            Attempt::Begun if self.source.is_current(stay) => {
                self.on_disk = self.source.durable();
                self.target = Some(Fence { stay, stage: Stage::Arriving });
                Some(Attempt::Copying)
            }
            Attempt::Begun => None,
            Attempt::Copying => self.source.raise(stay).then_some(Attempt::Quiescing),
            Attempt::Quiescing if self.synced < self.assigned => Some(at),
            Attempt::Quiescing => {
                self.copied = self.synced;
                Some(Attempt::Complete)
            }
            Attempt::Complete => self.source.leave(stay).then(|| {
                self.switches.extend((self.flaw == Flaw::SwitchFirst).then_some(stay));
                Attempt::Leaving
            }),
            Attempt::Leaving => {
                self.on_disk = self.source.durable();
                self.switches.insert(stay);
                None
            }
        };
        self.attempt = next.map(|next| (stay, next));
    }

    fn faults(&self, next: &mut Steps<Self>) {
        let mut fault = |name, fault: fn(&mut Self)| {
            next.add(name, |it: &mut Self| {
                it.faults += 1;
                fault(it);
            });
        };
        fault("crash", |it| {
            (it.source, it.attempt) = (it.on_disk, None);
            (it.checked, it.assigned) = (it.synced, it.synced);
            it.switches.extend((it.source.stage == Stage::Left).then_some(it.source.stay));
        });
        fault("abandon", |it| _ = it.source.abandon(it.source.stay));
        fault("a stale switch is sent", |it| _ = it.switches.insert(it.on_disk.stay.max(1) - 1));
        if matches!(self.attempt, Some((_, at)) if at != Attempt::Leaving) {
            fault("the attempt fails", |it| _ = it.source.lower(it.attempt.take().unwrap().0));
        }
    }
}

impl World for Move {
    fn steps(&self, next: &mut Steps<Self>) {
        if self.checked < 2 && self.source.admits() {
            next.add("append", |it| {
                it.checked += 1;
                it.assigned += u8::from(it.flaw != Flaw::Split);
            });
        }
        next.add("take an offset", |it| it.assigned = it.checked);
        next.add("flush", |it| it.synced = it.assigned);
        if self.source.stage == Stage::Fenced {
            next.add("the state is saved at the fence", |it| it.on_disk = it.source.durable());
        }
        if matches!(self.source.stage, Stage::Home | Stage::Copying) {
            next.add("begin", |it| {
                let stay = it.source.begin();
                it.attempt.get_or_insert((stay, Attempt::Begun));
            });
        }
        if let Some((stay, at)) = self.attempt {
            next.add(format!("go on from {at:?}"), |it| it.go_on(stay, at));
        }
        for &stay in &self.switches {
            next.add(format!("switch {stay} arrives"), |it| {
                it.target.iter_mut().for_each(|target| _ = target.accept(stay));
            });
        }
        if self.faults < 3 {
            self.faults(next);
        }
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(NOT_PAST_TAIL, |_, it: &Self| {
                it.source.stage != Stage::Left || it.assigned == it.copied
            }),
            Property::always(ONE_HOME, |_, it: &Self| !(it.has_arrived() && it.source.admits())),
            Property::always("the trim is held for as long as a move stands", |_, it: &Self| {
                let stay = it.source.stay;
                let has_left = it.source.stage == Stage::Left;
                it.source.holds_trim() == (has_left || { it.source }.abandon(stay))
            }),
            Property::always("only the move that stands is current", |_, it: &Self| {
                let Fence { stay, .. } = it.source;
                it.source.is_current(stay) == it.source.holds_trim()
                    && !it.source.is_current(stay + 1)
            }),
            Property::sometimes("an attempt is stale", |_, it: &Self| {
                it.attempt
                    .is_some_and(|(stay, at)| at == Attempt::Complete && stay < it.source.stay)
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.has_arrived() && self.copied == self.synced
    }
}

#[test]
fn model_move_fence() {
    check(Move::default());
}

#[test]
fn guard_move_fence_split() {
    guard(Move { flaw: Flaw::Split, ..Move::default() }, NOT_PAST_TAIL);
}

#[test]
fn guard_move_switch_before_leaving() {
    guard(Move { flaw: Flaw::SwitchFirst, ..Move::default() }, ONE_HOME);
}
