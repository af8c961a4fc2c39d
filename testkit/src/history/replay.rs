//! The sequential replay, which outcomes, states and whole-record views must all agree with.

use std::collections::BTreeMap;
use std::fmt::Debug;

use super::facts::Held;
use super::timeline::{Slot, Timeline};
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I, O>(
    timeline: &Timeline<'_, S, I, O>,
    step: impl Fn(&mut S, &I) -> O,
    findings: &mut Findings,
) where
    S: Default + PartialEq + Debug,
    I: Debug,
    O: PartialEq + Debug,
{
    let claims = claims(timeline);
    let compare = |length: u64, state: &S, findings: &mut Findings| {
        for Claim { rule, source, value } in claims.get(&length).into_iter().flatten() {
            if *value != state {
                findings.report(
                    *rule,
                    format_args!("{source} has {value:?} at length {length}, not {state:?}"),
                );
            }
        }
    };

    compare(0, &S::default(), findings);
    let (mut state, mut next) = (Some(S::default()), 0);
    for (&position, slot) in &timeline.slots {
        if position > next {
            state = None;
        }
        next = position + 1;
        match (slot, &mut state) {
            (Slot::Deletion, _) => {
                findings.totals.deletions += 1;
                state = Some(S::default());
            }
            (Slot::Entry { .. }, None) => {
                findings.totals.entries += 1;
                findings.totals.unreplayed += 1;
            }
            (Slot::Entry { input, outcome, .. }, Some(state)) => {
                findings.totals.entries += 1;
                let expected = step(state, input);
                if expected != **outcome {
                    findings.report(
                        Rule::WrongFold,
                        format_args!("{slot:?} at {position} should have {expected:?}"),
                    );
                }
            }
        }
        if let Some(state) = &state {
            compare(next, state, findings);
        }
    }
}

/// A value that must equal the state at some length.
struct Claim<'a, S> {
    rule: Rule,
    source: &'a str,
    value: &'a S,
}

fn claims<'a, S, I, O>(timeline: &Timeline<'a, S, I, O>) -> BTreeMap<u64, Vec<Claim<'a, S>>> {
    let facts = timeline.facts;
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for log in facts.all_logs().map(|log| &log.held) {
        if let Some(value) = &log.state {
            let claim = Claim { rule: Rule::WrongFold, source: "the record", value };
            claims.entry(log.length).or_default().push(claim);
        }
    }
    for (source, sightings) in &facts.views {
        for sighting in sightings {
            if let Held::Record(Some((length, value))) = &sighting.held {
                let claim = Claim { rule: Rule::WrongView, source, value };
                claims.entry(*length).or_default().push(claim);
            }
        }
    }
    claims
}
