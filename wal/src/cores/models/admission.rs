//! Callers who arrive, park and leave while the shard is fenced and drained, on a disk that may hang.

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::admission::{Admission, Verdict};

const LIMIT: u64 = 2;
const SIZES: [u64; 4] = [1, 1, 2, 3];
const NOT_PARKED: &str = "no caller stays parked";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Caller {
    #[default]
    Coming,
    /// Only in the guard: told to park, and about to.
    Sampled,
    Parked(u64),
    Admitted,
    Answered,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: the lock is released between the verdict and parking.
    sampled_before_park: bool,
    core: Admission<usize>,
    callers: [Caller; 4],
    has_space: bool,
    fenced: bool,
}

impl Shard {
    fn new(sampled_before_park: bool) -> Self {
        let (core, callers) = (Admission::new(LIMIT), Default::default());
        Self { sampled_before_park, core, callers, has_space: false, fenced: false }
    }

    fn can_place(&self) -> bool {
        self.has_space && !self.fenced
    }

    fn admitted_sizes(&self) -> impl Iterator<Item = u64> {
        (0..SIZES.len()).filter(|who| self.callers[*who] == Caller::Admitted).map(|who| SIZES[who])
    }

    fn admitted_bytes(&self) -> u64 {
        self.admitted_sizes().sum()
    }

    fn admit(&mut self, who: usize) {
        self.core.admit(SIZES[who]);
        self.callers[who] = Caller::Admitted;
    }

    fn park(&mut self, who: usize) {
        self.callers[who] = Caller::Parked(self.core.park(SIZES[who], who));
    }

    fn admit_parked(&mut self) {
        while let Some((id, ..)) = self.core.next_up().filter(|_| self.can_place()) {
            let who = self.core.unpark(id).unwrap();
            self.admit(who);
        }
    }

    fn step_caller(&mut self, who: usize) {
        match self.callers[who] {
            Caller::Coming => match self.core.arrive(SIZES[who]) {
                Verdict::Refuse => self.callers[who] = Caller::Answered,
                Verdict::Admit if self.can_place() => self.admit(who),
                _ if self.sampled_before_park => self.callers[who] = Caller::Sampled,
                _ => self.park(who),
            },
            Caller::Sampled => self.park(who),
            Caller::Admitted => {
                self.core.release(SIZES[who]);
                self.callers[who] = Caller::Answered;
                self.admit_parked();
            }
            Caller::Parked(id) if who == 0 => {
                self.core.unpark(id);
                self.callers[who] = Caller::Answered;
                self.admit_parked();
            }
            Caller::Parked(_) | Caller::Answered => {}
        }
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        for (who, caller) in self.callers.iter().enumerate() {
            next.add(format!("{who} goes on from {caller:?}"), |it| it.step_caller(who));
        }
        next.add("space is secured", |it| {
            it.has_space = true;
            it.admit_parked();
        });
        next.add("the disk is full", |it| {
            it.core.evict_all().into_iter().for_each(|who| it.callers[who] = Caller::Answered);
            assert!(!it.callers.iter().any(|caller| matches!(caller, Caller::Parked(_))));
        });
        // The move hangs, so only a drain frees those at the fence.
        next.add("fence", |it| it.fenced |= !it.core.is_draining());
        next.add("drain", |it| {
            it.core.drain(it.fenced).into_iter().for_each(|who| it.callers[who] = Caller::Answered);
        });
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            // After a drain a caller may wait for a file to be made, and for nothing else.
            Property::always(NOT_PARKED, |_, it: &Self| {
                let parked = it.callers.iter().any(|caller| matches!(caller, Caller::Parked(_)));
                !(it.core.is_draining() && parked && (it.has_space || it.fenced))
            }),
            Property::always("the budget holds, or one append goes alone", |_, it: &Self| {
                it.admitted_sizes().count() == 1 || it.admitted_bytes() <= LIMIT
            }),
            Property::always("nobody waits while the budget has room for them", |_, it: &Self| {
                let admitted = it.admitted_bytes();
                let has_room = |size| admitted == 0 || admitted + size <= LIMIT;
                !(it.can_place() && it.core.parked_sizes().next().is_some_and(has_room))
            }),
            Property::always("drained means that everyone has an answer", |_, it: &Self| {
                let waits =
                    |caller: &Caller| matches!(caller, Caller::Parked(_) | Caller::Admitted);
                it.core.admitted_bytes() == it.admitted_bytes()
                    && it.core.is_drained()
                        == (it.core.is_draining() && !it.callers.iter().any(waits))
            }),
            Property::sometimes("backpressure parks two", |_, it: &Self| {
                it.can_place() && it.core.parked_sizes().len() == 2
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.callers == [Caller::Answered; 4] && self.core.is_drained()
    }
}

#[test]
fn model_admission() {
    check(Shard::new(false));
}

#[test]
fn guard_drain_sampled_before_park() {
    guard(Shard::new(true), NOT_PARKED);
}
