//! One key's whole log, pieced together from every source, and the rules on the log alone.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use super::facts::{Answer, Facts, Log, Tick};
use super::verdict::{Findings, Rule};

/// All that is known of a key's positions, removed ones included.
pub(super) struct Timeline<'a, S, I, O> {
    pub(super) facts: &'a Facts<S, I, O>,
    pub(super) retention: bool,
    pub(super) slots: BTreeMap<u64, Slot<'a, I, O>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Slot<'a, I, O> {
    Entry { id: &'a str, input: &'a I, outcome: &'a O },
    Deletion,
}

impl<'a, S, I: PartialEq + Debug, O: PartialEq + Debug> Timeline<'a, S, I, O> {
    pub(super) fn assemble(
        facts: &'a Facts<S, I, O>,
        retention: bool,
        findings: &mut Findings,
    ) -> Self {
        let mut timeline = Self { facts, retention, slots: BTreeMap::new() };
        timeline.check_final_log(findings);
        for log in [&facts.final_log].into_iter().chain(&facts.logs) {
            timeline.add_log(log, findings);
        }
        for write in &facts.writes {
            if let Answer::Receipt { position, outcome, .. } = &write.answer {
                let claim = Slot::Entry { id: &write.id, input: &write.input, outcome };
                timeline.add(*position, claim, Rule::FalseAnswer, findings);
            }
        }
        timeline.check_ids(findings);
        timeline
    }

    /// Whether some position is known from no source.
    pub(super) fn has_holes(&self) -> bool {
        (self.slots.len() as u64) < self.facts.final_log.length
    }

    /// Whether a deletion may have taken effect before `tick`.
    pub(super) fn may_be_deleted_by(&self, tick: Tick) -> bool {
        self.facts.deletions.first().is_some_and(|deletion| deletion.began < tick)
    }

    fn check_final_log(&self, findings: &mut Findings) {
        let Log { origin, first, length, ref entries, .. } = self.facts.final_log;
        let positions = entries.iter().map(|entry| entry.position);
        if origin > first || first > length || !positions.clone().eq(first..length) {
            let positions: Vec<_> = positions.collect();
            findings.report(
                Rule::BrokenLog,
                format_args!("origin {origin}, positions {first}..{length}, entries {positions:?}"),
            );
        }
        if first > origin && !self.retention {
            findings.report(Rule::Lost, format_args!("{origin}..{first} went without retention"));
        }
    }

    fn add_log(&mut self, log: &'a Log<S, I, O>, findings: &mut Findings) {
        if log.length > self.facts.final_log.length {
            findings.report(Rule::Lost, format_args!("the log shrank from {}", log.length));
        }
        if let Some(position) = log.origin.checked_sub(1) {
            self.add(position, Slot::Deletion, Rule::Lost, findings);
        }
        for entry in &log.entries {
            let seen = Slot::Entry { id: &entry.id, input: &entry.input, outcome: &entry.outcome };
            self.add(entry.position, seen, Rule::Lost, findings);
        }
    }

    /// `if_altered` is the rule that breaks when the id is right and the rest is not.
    fn add(&mut self, position: u64, new: Slot<'a, I, O>, if_altered: Rule, out: &mut Findings) {
        let length = self.facts.final_log.length;
        if position >= length {
            return out.report(
                Rule::Lost,
                format_args!("{new:?} was at {position}, but the log ends at {length}"),
            );
        }
        let Some(known) = self.slots.get(&position) else {
            self.slots.insert(position, new);
            return;
        };
        let rule = match (known, &new) {
            _ if *known == new => return,
            (Slot::Entry { id, .. }, Slot::Entry { id: other, .. }) if id == other => if_altered,
            _ => Rule::Lost,
        };
        out.report(rule, format_args!("{new:?} was at {position}, which holds {known:?}"));
    }

    /// An id may come again only if its earlier entry could have been removed by then.
    fn check_ids(&self, findings: &mut Findings) {
        let logs = [&self.facts.final_log].into_iter().chain(&self.facts.logs);
        let mut floors: Vec<_> = logs.map(|log| (log.length, log.first)).collect();
        floors.sort_unstable();
        let mut latest = HashMap::new();
        let (mut maybe_origin, mut next) = (0, 0);
        for (&position, slot) in &self.slots {
            if position > next && !self.facts.deletions.is_empty() {
                maybe_origin = position;
            }
            next = position + 1;
            let Slot::Entry { id, .. } = slot else {
                maybe_origin = next;
                continue;
            };
            let Some(earlier) = latest.insert(*id, position) else { continue };
            // Floors only rise, so the first look that includes an entry bounds the floor it met.
            let (_, floor) = floors[floors.partition_point(|(length, _)| *length <= position)];
            if earlier >= floor || (earlier >= maybe_origin && !self.retention) {
                findings.report(
                    Rule::AppliedTwice,
                    format_args!("id {id:?} is at {earlier} and at {position}"),
                );
            }
        }
    }
}

/// The greatest length of a log that was vouched for before each tick.
pub(super) struct Lengths(Vec<(Tick, u64)>);

impl Lengths {
    pub(super) fn new(vouched: impl Iterator<Item = (Tick, u64)>) -> Self {
        let mut steps: Vec<_> = vouched.collect();
        steps.sort_unstable();
        let mut greatest = 0;
        for (_, length) in &mut steps {
            greatest = greatest.max(*length);
            *length = greatest;
        }
        Self(steps)
    }

    pub(super) fn before(&self, tick: Tick) -> u64 {
        let steps = self.0.partition_point(|(at, _)| *at < tick);
        steps.checked_sub(1).map_or(0, |last| self.0[last].1)
    }
}
