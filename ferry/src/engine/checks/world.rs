//! The state of a model: the production core, and a record of what callers and the inner service
//! saw. Properties are judged from that record, never by asking the core.

use super::SmallTable;
use crate::engine::LaneId;
use crate::engine::core::{Core, Limits, Place, Time};

pub(super) const ONE_ANSWER: &str = "no caller is answered twice";
pub(super) const SENT_ONCE: &str = "only waiting inputs are sent, once";
pub(super) const JUST_REFUSAL: &str = "only a full room or a closed layer refuses";
pub(super) const BATCH_LIMITS: &str = "a batch has one key and keeps to its limits";
pub(super) const NOT_EARLY: &str = "a partial batch waits for its deadline";
pub(super) const IN_FLIGHT: &str = "calls in flight keep to their limit";
pub(super) const SILENT_WHEN_CLOSED: &str =
    "nothing is admitted after a drain or sent after a close";
pub(super) const ONE_CALL_PER_KEY: &str = "a key has one call in flight";
pub(super) const IN_ORDER: &str = "inputs go by rank, then by admission";
pub(super) const DIRECT_ALONE: &str = "a direct call carries only its caller's input";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Input {
    pub(super) key: u8,
    pub(super) weight: usize,
    pub(super) rank: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct World {
    /// Payloads are indices into `callers`.
    pub(super) core: Core<SmallTable, u8, usize>,
    /// In admission order.
    pub(super) callers: Vec<Caller>,
    /// Sorted, since workers are interchangeable. Parked ones are left out.
    pub(super) workers: Vec<Worker>,
    pub(super) now: Time,
    pub(super) draining: bool,
    pub(super) closed: bool,
    pub(super) faults_left: u8,
    /// The first half of a step that a guard has split in two.
    pub(super) half_done: Option<HalfDone>,
    pub(super) broken: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Caller {
    pub(super) input: Input,
    pub(super) stage: Stage,
    pub(super) left: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// A flush sets the deadline to zero.
    Waiting {
        place: Place,
        deadline: Time,
    },
    Direct(Place),
    Sent,
    Answered,
    Refused,
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Worker {
    /// At whatever pace: one that lets others go first takes no step until it comes.
    Coming,
    /// The lane is `None` only when a guard has freed it early.
    Calling {
        lane: Option<LaneId>,
        key: u8,
        batch: Vec<usize>,
    },
    Answered {
        lane: LaneId,
        size: usize,
    },
    /// Only in a guard: it has seen nothing to take, and is still counted as coming.
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum HalfDone {
    Admission { summons: bool },
    Close,
}

impl World {
    pub(super) fn require(&mut self, property: &'static str, holds: bool) {
        self.broken = self.broken.or((!holds).then_some(property));
    }

    pub(super) fn answer(&mut self, callers: &[usize]) {
        for &caller in callers {
            let before = std::mem::replace(&mut self.callers[caller].stage, Stage::Answered);
            self.require(
                ONE_ANSWER,
                matches!(before, Stage::Waiting { .. } | Stage::Direct(_) | Stage::Sent),
            );
        }
    }

    /// A refusal shows that the room is full, so what waits now may leave early.
    pub(super) fn excuse_deadlines(&mut self) {
        for caller in &mut self.callers {
            if let Stage::Waiting { deadline, .. } = &mut caller.stage {
                *deadline = 0;
            }
        }
    }

    /// Whether every caller who stayed has an answer, and nothing is left behind.
    pub(super) fn is_settled(&self) -> bool {
        let done = |caller: &Caller| {
            matches!(caller.stage, Stage::Answered | Stage::Refused | Stage::Withdrawn)
        };
        self.callers.iter().all(done)
            && self.core.census() == (0, 0, 0)
            && self.core.is_drained() == self.draining
    }

    /// The waiting inputs of one key or of all, in admission order.
    fn waiting(&self, key: Option<u8>) -> Vec<usize> {
        let waits = |caller: &Caller| {
            matches!(caller.stage, Stage::Waiting { .. })
                && key.is_none_or(|key| key == caller.input.key)
        };
        (0..self.callers.len()).filter(|&caller| waits(&self.callers[caller])).collect()
    }

    fn weight(&self, callers: &[usize]) -> u128 {
        callers.iter().map(|&caller| self.callers[caller].input.weight as u128).sum()
    }

    /// Whether the room or the key's share would be reached with `more` weight on top.
    pub(super) fn is_full(&self, key: u8, more: u128, limits: &Limits) -> bool {
        [(self.waiting(None), limits.room), (self.waiting(Some(key)), limits.share)].iter().any(
            |(held, limit)| {
                !held.is_empty()
                    && (held.len() >= limit.count || self.weight(held) + more > limit.weight)
            },
        )
    }

    /// Judges a batch as it reaches the inner service, and marks it sent.
    pub(super) fn send(&mut self, key: u8, batch: &[usize], limits: &Limits, per_key: bool) {
        let keys = self.workers.iter().filter_map(|worker| match worker {
            Worker::Calling { key, .. } => Some(*key),
            _ => None,
        });
        let in_flight: Vec<u8> = keys.collect();
        self.require(IN_FLIGHT, in_flight.len() < limits.in_flight);
        self.require(ONE_CALL_PER_KEY, !per_key || !in_flight.contains(&key));
        self.require(SILENT_WHEN_CLOSED, !self.closed);
        let fits = batch.len() <= limits.batch.count && self.weight(batch) <= limits.batch.weight;
        let one_key = batch.iter().all(|&caller| self.callers[caller].input.key == key);
        self.require(BATCH_LIMITS, one_key && !batch.is_empty() && (fits || batch.len() == 1));

        if batch.iter().any(|&caller| matches!(self.callers[caller].stage, Stage::Direct(_))) {
            self.require(DIRECT_ALONE, batch.len() == 1 && limits.delay == 0);
        } else {
            let mut waiting = self.waiting(Some(key));
            self.require(SENT_ONCE, batch.iter().all(|caller| waiting.contains(caller)));
            let full =
                waiting.len() >= limits.batch.count || self.weight(&waiting) >= limits.batch.weight;
            let due = |&caller: &usize| matches!(self.callers[caller].stage, Stage::Waiting { deadline, .. } if deadline <= self.now);
            self.require(
                NOT_EARLY,
                full || waiting.iter().any(due) || self.is_full(key, 1, limits),
            );
            waiting.sort_by_key(|&caller| self.callers[caller].input.rank);
            self.require(IN_ORDER, waiting.starts_with(batch));
        }
        batch.iter().for_each(|&caller| self.callers[caller].stage = Stage::Sent);
    }
}
