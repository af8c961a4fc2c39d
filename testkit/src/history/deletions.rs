//! The rules on deletions and the calls that asked for them.

use super::extents::Extents;
use super::matching::first_unmatched;
use super::timeline::Timeline;
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I, O>(
    timeline: &Timeline<'_, S, I, O>,
    extents: &Extents,
    findings: &mut Findings,
) {
    let calls = &timeline.facts.deletions;
    let reaches = calls.iter().map(|call| extents.reach_of(call));
    if let Some(position) = first_unmatched(&timeline.deletions, reaches) {
        findings.report(
            Rule::Invented,
            format_args!("no call that was under way is left for the deletion at {position}"),
        );
    }
    for call in calls {
        let Some(confirmed) = call.confirmed else { continue };
        let (origin, known) = (extents.most_origin(confirmed), extents.least_length.at(call.began));
        if origin < known {
            findings.report(Rule::FalseAnswer, format_args!("{origin}..{known} outlived {call:?}"));
        }
    }
}
