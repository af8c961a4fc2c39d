//! The rules on which positions a view holds. The replay judges whole-record values.

use std::collections::HashSet;
use std::fmt::Debug;

use super::facts::{Answer, Entry, Log, Sighting, Tick};
use super::timeline::{Lengths, Slot, Timeline};
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I: PartialEq + Debug, O: PartialEq + Debug>(
    timeline: &Timeline<'_, S, I, O>,
    findings: &mut Findings,
) {
    let facts = timeline.facts;
    findings.totals.sightings += (facts.records.len() + facts.rows.len()) as u64;

    let promise = |ended, answer: &Answer<O>| match *answer {
        Answer::Receipt { position, projected: true, .. } => Some((ended, position)),
        _ => None,
    };
    let mut promised: Vec<_> =
        facts.writes.iter().filter_map(|write| promise(write.ended, &write.answer)).collect();
    promised.sort_unstable();
    let mut seen = HashSet::new();
    promised.retain(|(_, position)| seen.insert(*position));

    let lengths = Lengths::new(promised.iter().map(|(tick, position)| (*tick, position + 1)));
    for sighting in &facts.records {
        check_record(timeline, sighting, lengths.before(sighting.began), findings);
    }

    // Two lists, so that the work for a sighting stays in proportion to its rows.
    let mut retained = promised.clone();
    retained.retain(|(_, position)| *position >= facts.final_log.first);
    for sighting in &facts.rows {
        let may_have_shrunk = timeline.retention || timeline.may_be_deleted_by(sighting.ended);
        let promised = if may_have_shrunk { &retained } else { &promised };
        check_rows(timeline, sighting, promised, findings);
    }
}

fn check_record<S, I: PartialEq + Debug, O: PartialEq + Debug>(
    timeline: &Timeline<'_, S, I, O>,
    sighting: &Sighting<Option<(u64, S)>>,
    promised: u64,
    findings: &mut Findings,
) {
    let Log { origin, length, .. } = timeline.facts.final_log;
    let view = &sighting.view;
    // An empty view has either seen nothing, or everything up to a deletion.
    let held = match sighting.held {
        Some((held, _)) => held,
        None if timeline.may_be_deleted_by(sighting.ended) => origin,
        None => 0,
    };
    if held > length {
        findings.report(Rule::WrongView, format_args!("{view} is at {held}, its log at {length}"));
    }
    if held < promised {
        findings.report(
            Rule::ProjectedButAbsent,
            format_args!("{view} is at {held} after {} was answered projected", promised - 1),
        );
    }
    if sighting.is_final && held < length {
        findings.report(Rule::ViewBehind, format_args!("{view} ends at {held} of {length}"));
    }
}

fn check_rows<S, I: PartialEq + Debug, O: PartialEq + Debug>(
    timeline: &Timeline<'_, S, I, O>,
    sighting: &Sighting<Vec<Entry<I, O>>>,
    promised: &[(Tick, u64)],
    findings: &mut Findings,
) {
    let Log { origin, first, length, .. } = timeline.facts.final_log;
    let view = &sighting.view;
    let mut held = HashSet::new();
    for row in &sighting.held {
        if !held.insert(row.position) {
            findings.report(Rule::WrongView, format_args!("{view} has {row:?} twice"));
        }
        let shown = Slot::Entry { id: &row.id, input: &row.input, outcome: &row.outcome };
        let known = timeline.slots.get(&row.position);
        if row.position >= length || known.is_some_and(|known| *known != shown) {
            findings.report(Rule::WrongView, format_args!("{view} has {row:?}, its log {known:?}"));
        }
        if sighting.is_final && row.position < origin {
            findings.report(Rule::ViewBehind, format_args!("{view} kept the deleted {row:?}"));
        }
    }
    let due = promised.iter().take_while(|(tick, _)| *tick < sighting.began);
    if let Some(absent) = due.map(|(_, position)| position).find(|due| !held.contains(due)) {
        findings.report(
            Rule::ProjectedButAbsent,
            format_args!("{view} lacks row {absent}, which was answered projected"),
        );
    }
    if sighting.is_final
        && let Some(absent) = (first..length).find(|position| !held.contains(position))
    {
        findings.report(Rule::ViewBehind, format_args!("{view} never got row {absent}"));
    }
}
