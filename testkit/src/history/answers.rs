//! The rules on what callers were told.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use super::facts::{Answer, Tick, Write};
use super::timeline::{Lengths, Slot, Timeline};
use super::verdict::{Findings, Rule};

/// The calls that carried one id, and the inputs that the log has under it.
struct Id<'a, I, O> {
    calls: Vec<&'a Write<I, O>>,
    applied: Vec<&'a I>,
}

pub(super) fn check<S, I: PartialEq + Debug, O: PartialEq + Debug>(
    timeline: &Timeline<'_, S, I, O>,
    settled: bool,
    findings: &mut Findings,
) {
    let writes = &timeline.facts.writes;
    let receipts = writes.iter().filter_map(|write| Some((write.ended, write.position()? + 1)));
    let acknowledged = Lengths::new(receipts);
    let mut ids = BTreeMap::new();
    for write in writes {
        count(&write.answer, findings);
        let new = || Id { calls: Vec::new(), applied: Vec::new() };
        ids.entry(write.id.as_str()).or_insert_with(new).calls.push(write);
    }

    let fresh = fresh_calls(writes, findings);
    for (&position, slot) in &timeline.slots {
        let Slot::Entry { id, input, .. } = slot else { continue };
        let calls = ids.get_mut(id).map_or(&[][..], |id| {
            id.applied.push(*input);
            &id.calls
        });
        let mut calls = calls.iter().filter(|call| call.input == **input).peekable();
        if calls.peek().is_none() {
            findings.report(Rule::Invented, format_args!("nobody sent {slot:?}, at {position}"));
            continue;
        }
        let Some(earliest) = calls.find(|call| call.may_have_applied()) else {
            findings.report(
                Rule::FalseAnswer,
                format_args!("{slot:?} is at {position}, but every call was told it is not"),
            );
            continue;
        };
        let length = acknowledged.before(fresh.get(&position).copied().unwrap_or(earliest.began));
        if position + 1 < length {
            findings.report(
                Rule::OutOfOrder,
                format_args!("{slot:?} is at {position}, but began after {} was told", length - 1),
            );
        } else if position + 1 == length {
            findings.report(Rule::FalseAnswer, format_args!("a replay of {slot:?} passed as new"));
        }
    }

    for id in ids.values() {
        check_mismatches(id, timeline.has_holes(), findings);
        if settled {
            check_answered(id, findings);
        }
    }
    check_deletions(timeline, &acknowledged, findings);
}

fn count<O>(answer: &Answer<O>, findings: &mut Findings) {
    let totals = &mut findings.totals;
    match answer {
        Answer::Receipt { replayed, projected, .. } => {
            totals.receipts += 1;
            totals.replays += u64::from(*replayed);
            totals.projected += u64::from(*projected);
        }
        Answer::Mismatch => totals.mismatches += 1,
        Answer::NotApplied => totals.not_applied += 1,
        Answer::Unknown => totals.unknown += 1,
    }
}

/// When the one call began that each position was reported to as new.
fn fresh_calls<I, O>(writes: &[Write<I, O>], findings: &mut Findings) -> HashMap<u64, Tick> {
    let mut fresh = HashMap::new();
    for write in writes {
        if let Answer::Receipt { position, replayed: false, .. } = write.answer
            && fresh.insert(position, write.began).is_some()
        {
            findings.report(Rule::FalseAnswer, format_args!("two calls found {position} new"));
        }
    }
    fresh
}

fn check_mismatches<I: PartialEq + Debug, O: Debug>(
    id: &Id<'_, I, O>,
    has_holes: bool,
    findings: &mut Findings,
) {
    for call in id.calls.iter().filter(|call| matches!(call.answer, Answer::Mismatch)) {
        let explained = id.calls.iter().any(|other| {
            other.input != call.input
                && other.began < call.ended
                && other.may_have_applied()
                && (has_holes || id.applied.contains(&&other.input))
        });
        if !explained {
            findings.report(Rule::FalseAnswer, format_args!("nothing differs from {call:?}"));
        }
    }
}

fn check_answered<I: PartialEq + Debug, O: Debug>(id: &Id<'_, I, O>, findings: &mut Findings) {
    let (answered, open): (Vec<&Write<I, O>>, Vec<_>) = (id.calls.iter())
        .partition(|call| matches!(call.answer, Answer::Receipt { .. } | Answer::Mismatch));
    for call in open {
        if !answered.iter().any(|other| other.input == call.input) {
            findings.report(Rule::Unanswered, format_args!("{call:?}"));
        }
    }
}

/// A confirmed deletion removes whatever was acknowledged before it began, for good.
fn check_deletions<S, I: Debug, O: Debug>(
    timeline: &Timeline<'_, S, I, O>,
    acknowledged: &Lengths,
    findings: &mut Findings,
) {
    let facts = timeline.facts;
    let done = timeline.slots.values().filter(|slot| matches!(slot, Slot::Deletion)).count();
    let asked = facts.deletions.len();
    if done > asked {
        findings.report(Rule::Invented, format_args!("{done} deletions for {asked} calls"));
    }
    let confirmed = facts.deletions.iter();
    let gone = Lengths::new(
        confirmed.filter_map(|call| Some((call.confirmed?, acknowledged.before(call.began)))),
    );
    let (origin, removed) = (facts.final_log.origin, gone.before(Tick::MAX));
    if origin < removed {
        findings.report(Rule::FalseAnswer, format_args!("{origin}..{removed} outlived a deletion"));
    }
    for write in &facts.writes {
        if write.position().is_some_and(|position| position < gone.before(write.began)) {
            findings.report(Rule::FalseAnswer, format_args!("{write:?} met a deleted entry"));
        }
    }
}
