//! One key's whole log, pieced together from every source.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::ops::Range;

use super::facts::{Answer, Entry, Facts, Held, Log, Write};
use super::verdict::{Findings, Rule};

/// All that is known of a key's positions, removed ones included.
pub(super) struct Timeline<'a, S, I, O> {
    pub(super) facts: &'a Facts<S, I, O>,
    pub(super) slots: BTreeMap<u64, Slot<'a, I, O>>,
    /// The positions that no source shows.
    pub(super) holes: Positions,
    /// The positions of the known deletions, ascending.
    pub(super) deletions: Vec<u64>,
    pub(super) ids: BTreeMap<&'a str, BTreeMap<&'a I, Input<'a, I, O>>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Slot<'a, I, O> {
    Entry { id: &'a str, input: &'a I, outcome: &'a O },
    Deletion,
}

impl<'a, I, O> From<&'a Entry<I, O>> for Slot<'a, I, O> {
    fn from(entry: &'a Entry<I, O>) -> Self {
        Self::Entry { id: &entry.id, input: &entry.input, outcome: &entry.outcome }
    }
}

/// One input under one id.
pub(super) struct Input<'a, I, O> {
    /// In the order in which they began.
    pub(super) calls: Vec<&'a Write<I, O>>,
    /// The positions of its entries, ascending.
    pub(super) applied: Vec<u64>,
    /// Those of them that no call was told of as new.
    pub(super) unclaimed: Vec<u64>,
}

impl<I, O> Input<'_, I, O> {
    /// The calls that may have made an unclaimed entry. A replay counts, since it can be the echo
    /// of the call's own commit.
    pub(super) fn suspects(&self) -> impl Iterator<Item = &Write<I, O>> {
        self.calls.iter().copied().filter(|call| {
            matches!(call.answer, Answer::Receipt { replayed: true, .. } | Answer::Unknown)
        })
    }
}

impl<I, O> Default for Input<'_, I, O> {
    fn default() -> Self {
        Self { calls: Vec::new(), applied: Vec::new(), unclaimed: Vec::new() }
    }
}

impl<'a, S, I: Ord + Debug, O: PartialEq + Debug> Timeline<'a, S, I, O> {
    pub(super) fn assemble(facts: &'a Facts<S, I, O>, findings: &mut Findings) -> Self {
        let (slots, holes, deletions, ids) = Default::default();
        let mut timeline = Self { facts, slots, holes, deletions, ids };
        for log in facts.all_logs() {
            timeline.add_log(&log.held, findings);
        }
        for write in &facts.writes {
            let inputs = timeline.ids.entry(&write.id).or_default();
            inputs.entry(&write.input).or_default().calls.push(write);
            if let Answer::Receipt { position, outcome, .. } = &write.answer {
                let claim = Slot::Entry { id: &write.id, input: &write.input, outcome };
                timeline.add(*position, claim, Rule::FalseAnswer, findings);
            }
        }
        // Rows only fill holes: where one differs from another source, the view is to blame.
        for sighting in facts.views.values().flatten() {
            let Held::Rows(rows) = &sighting.held else { continue };
            for row in rows.iter().filter(|row| row.position < facts.final_log.held.length) {
                timeline.slots.entry(row.position).or_insert(row.into());
            }
        }
        timeline.index();
        timeline
    }

    fn add_log(&mut self, log: &'a Log<S, I, O>, findings: &mut Findings) {
        if let Some(position) = log.origin.checked_sub(1) {
            self.add(position, Slot::Deletion, Rule::Lost, findings);
        }
        for entry in &log.entries {
            self.add(entry.position, entry.into(), Rule::Lost, findings);
        }
    }

    /// `if_altered` is the rule that breaks when the id is right and the rest is not.
    fn add(&mut self, position: u64, new: Slot<'a, I, O>, if_altered: Rule, out: &mut Findings) {
        let length = self.facts.final_log.held.length;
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

    fn index(&mut self) {
        let claimed: HashSet<_> =
            self.facts.writes.iter().filter_map(Write::new_position).collect();
        let (mut holes, mut next) = (Vec::new(), 0);
        for (&position, slot) in &self.slots {
            holes.push(next..position);
            next = position + 1;
            let Slot::Entry { id, input, .. } = *slot else {
                self.deletions.push(position);
                continue;
            };
            let input = self.ids.entry(id).or_default().entry(input).or_default();
            input.applied.push(position);
            if !claimed.contains(&position) {
                input.unclaimed.push(position);
            }
        }
        holes.push(next..self.facts.final_log.held.length);
        self.holes = Positions::new(holes);
    }
}

/// A set of positions, as disjoint ranges.
#[derive(Default)]
pub(super) struct Positions(Vec<Range<u64>>);

impl Positions {
    pub(super) fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges)
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// One more than the greatest of them below `bound`, or 0.
    pub(super) fn end_below(&self, bound: u64) -> u64 {
        let below = &self.0[..self.0.partition_point(|range| range.start < bound)];
        below.last().map_or(0, |range| range.end.min(bound))
    }
}
