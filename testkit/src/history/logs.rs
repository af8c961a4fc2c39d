//! The rules on the log alone.

use std::collections::HashMap;

use super::extents::Extents;
use super::facts::{Allowed, Log, Sighting, Tick};
use super::timeline::{Slot, Timeline};
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I, O>(
    timeline: &Timeline<'_, S, I, O>,
    extents: &Extents,
    allowed: Allowed,
    findings: &mut Findings,
) {
    for log in timeline.facts.all_logs() {
        check_shape(log, allowed, findings);
        check_growth(log, extents, findings);
    }
    // A final look may have begun before the last of the others ended.
    let longest = extents.least_length.at(Tick::MAX);
    if longest > timeline.facts.final_log.held.length {
        findings.report(Rule::Lost, format_args!("the log shrank from {longest}"));
    }
    check_ids(timeline, allowed, findings);
}

fn check_shape<S, I, O>(log: &Sighting<Log<S, I, O>>, allowed: Allowed, findings: &mut Findings) {
    let Log { origin, first, length, ref entries, ref state } = log.held;
    let positions = entries.iter().map(|entry| entry.position);
    if origin > first || first > length || log.is_final && !positions.clone().eq(first..length) {
        let positions: Vec<_> = positions.collect();
        findings.report(
            Rule::BrokenLog,
            format_args!("origin {origin}, positions {first}..{length}, entries {positions:?}"),
        );
    }
    if first > origin && !allowed.retention {
        findings.report(Rule::Lost, format_args!("{origin}..{first} went without retention"));
    }
    if state.is_some() != (origin < length) {
        let has = if state.is_some() { "a" } else { "no" };
        findings.report(Rule::WrongFold, format_args!("{origin}..{length} has {has} state"));
    }
}

/// Neither end of a log ever moves back.
fn check_growth<S, I, O>(log: &Sighting<Log<S, I, O>>, extents: &Extents, findings: &mut Findings) {
    let Log { origin, first, length, .. } = log.held;
    let parts = [
        (Rule::Lost, "length", length, &extents.least_length),
        (Rule::Revived, "first position", first, &extents.least_floor),
        (Rule::Revived, "origin", origin, &extents.least_origin),
    ];
    for (rule, part, now, least) in parts {
        let before = least.at(log.began);
        if now < before {
            findings.report(rule, format_args!("the log's {part} fell from {before} to {now}"));
        }
    }
}

/// An id may come again only if its earlier entry could have been removed by then.
fn check_ids<S, I, O>(timeline: &Timeline<'_, S, I, O>, allowed: Allowed, findings: &mut Findings) {
    let facts = timeline.facts;
    let mut floors: Vec<_> =
        facts.all_logs().map(|log| (log.held.length, log.held.first)).collect();
    floors.sort_unstable();
    let mut latest = HashMap::new();
    let (mut maybe_origin, mut next) = (0, 0);
    for (&position, slot) in &timeline.slots {
        if position > next && !facts.deletions.is_empty() {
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
        if earlier >= floor || (earlier >= maybe_origin && !allowed.retention) {
            findings.report(
                Rule::AppliedTwice,
                format_args!("id {id:?} is at {earlier} and at {position}"),
            );
        }
    }
}
