//! The rules on writes and what their callers were told.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;

use super::extents::Extents;
use super::facts::{Answer, Write};
use super::matching::first_unmatched;
use super::timeline::{Input, Positions, Timeline};
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I: Ord + Debug, O: Debug>(
    timeline: &Timeline<'_, S, I, O>,
    extents: &Extents,
    settled: bool,
    findings: &mut Findings,
) {
    let mut claimed = HashSet::new();
    for call in &timeline.facts.writes {
        count(&call.answer, findings);
        if call.new_position().is_some_and(|position| !claimed.insert(position)) {
            findings.report(Rule::FalseAnswer, format_args!("{call:?} is not the first to be new"));
        }
        if call.position().is_some_and(|position| position < extents.least_floor.at(call.began)) {
            findings.report(Rule::FalseAnswer, format_args!("{call:?} met a removed entry"));
        }
        if matches!(call.answer, Answer::Mismatch)
            && !may_mismatch(call, &timeline.ids[&*call.id], &timeline.holes, extents)
        {
            findings.report(Rule::FalseAnswer, format_args!("nothing differs from {call:?}"));
        }
    }
    for (id, inputs) in &timeline.ids {
        for (value, input) in inputs {
            if let Some((rule, position, why)) =
                unexplained_entry(input, &timeline.deletions, extents)
            {
                findings
                    .report(rule, format_args!("{value:?} under {id:?} is at {position}, {why}"));
            }
            let is_answered = |call: &&Write<I, O>| {
                matches!(call.answer, Answer::Receipt { .. } | Answer::Mismatch)
            };
            if settled && !input.calls.is_empty() && !input.calls.iter().any(is_answered) {
                findings.report(Rule::Unanswered, format_args!("{value:?} under {id:?}"));
            }
        }
    }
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

/// Each entry needs a call of its own, which began before the log was known to have reached it.
fn unexplained_entry<I, O>(
    input: &Input<'_, I, O>,
    deletions: &[u64],
    extents: &Extents,
) -> Option<(Rule, u64, &'static str)> {
    let known = |call: &Write<I, O>| extents.least_length.at(call.began);
    let too_late = |call: &Write<I, O>, position: u64, if_only_just| match known(call) {
        length if length > position + 1 => {
            Some((Rule::OutOfOrder, position, "but began after a later position was known"))
        }
        length if length > position => Some((if_only_just, position, "and was before it was sent")),
        _ => None,
    };

    let first = *input.applied.first()?;
    let Some(earliest) = input.calls.first() else {
        return Some((Rule::Invented, first, "but nobody sent it"));
    };
    let not_new = |call: &&Write<I, O>| too_late(call, call.new_position()?, Rule::FalseAnswer);
    // A call that was told of a replay may have a commit on its way still. That can land once
    // retention has freed the id, but not after a deletion, which moves the fence.
    let next_deletion = |told| deletions.get(deletions.partition_point(|at| *at < told)).copied();
    let reach = |call| known(call)..call.position().and_then(next_deletion).unwrap_or(u64::MAX);
    let unmatched = || {
        let position = first_unmatched(&input.unclaimed, input.suspects().map(reach))?;
        Some(match input.applied.len() {
            1 => (Rule::FalseAnswer, position, "but every call until then was told it is not"),
            _ => (Rule::AppliedTwice, position, "and elsewhere, with too few calls for all"),
        })
    };
    too_late(earliest, first, Rule::Invented)
        .or_else(|| input.calls.iter().find_map(not_new))
        .or_else(unmatched)
}

/// Whether the log can have retained another input under the call's id at some time during it.
fn may_mismatch<I: Ord, O>(
    call: &Write<I, O>,
    inputs: &BTreeMap<&I, Input<'_, I, O>>,
    holes: &Positions,
    extents: &Extents,
) -> bool {
    let (floor, length) = (extents.least_floor.at(call.began), extents.most_length.at(call.ended));
    let may_be_unseen = holes.end_below(length) > floor;
    inputs.iter().filter(|(value, _)| ***value != call.input).any(|(_, other)| {
        let retained =
            &other.applied[other.applied.partition_point(|position| *position < floor)..];
        retained.first().is_some_and(|position| *position < length)
            || may_be_unseen && other.suspects().next().is_some_and(|it| it.began < call.ended)
    })
}
