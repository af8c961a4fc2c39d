//! The rules on which positions a view holds. The replay judges whole-record values.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;

use super::bounds::AtLeast;
use super::extents::Extents;
use super::facts::{Allowed, Answer, Held, Log, Tick, ViewSighting};
use super::timeline::{Slot, Timeline};
use super::verdict::{Findings, Rule};

pub(super) fn check<S, I: PartialEq + Debug, O: PartialEq + Debug>(
    timeline: &Timeline<'_, S, I, O>,
    extents: &Extents,
    allowed: Allowed,
    findings: &mut Findings,
) {
    for (name, sightings) in &timeline.facts.views {
        findings.totals.sightings += sightings.len() as u64;
        let view = View { name, sightings, timeline, extents, trimming: allowed.trimming };
        for sighting in sightings {
            view.check_content(sighting, findings);
            if sighting.is_final {
                view.check_end(sighting, findings);
            }
        }
        if !allowed.rebuilds {
            let removals = view.check_absences(findings);
            view.check_revivals(removals, findings);
        }
    }
}

struct View<'a, S, I, O> {
    name: &'a str,
    sightings: &'a [ViewSighting<S, I, O>],
    timeline: &'a Timeline<'a, S, I, O>,
    extents: &'a Extents,
    trimming: bool,
}

/// How it is known that a view has held a position, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Pruned,
    Shown,
    Promised,
}

impl<S, I: PartialEq + Debug, O: PartialEq + Debug> View<'_, S, I, O> {
    fn check_content(&self, sighting: &ViewSighting<S, I, O>, findings: &mut Findings) {
        let (view, length) = (self.name, self.timeline.facts.final_log.held.length);
        if let Some(position) = sighting.held.positions().find(|position| *position >= length) {
            findings.report(Rule::WrongView, format_args!("{view} has {position} of {length}"));
        }
        let Held::Rows(rows) = &sighting.held else { return };
        let mut held = HashSet::new();
        for row in rows {
            if !held.insert(row.position) {
                findings.report(Rule::WrongView, format_args!("{view} has {row:?} twice"));
            }
            let known = self.timeline.slots.get(&row.position);
            if let Some(known) = known.filter(|known| **known != Slot::from(row)) {
                findings.report(Rule::WrongView, format_args!("{view} has {row:?}, not {known:?}"));
            }
        }
    }

    fn check_end(&self, sighting: &ViewSighting<S, I, O>, findings: &mut Findings) {
        let (view, Log { origin, length, .. }) = (self.name, &self.timeline.facts.final_log.held);
        if let Some(position) = sighting.held.positions().find(|position| position < origin) {
            findings.report(Rule::ViewBehind, format_args!("{view} kept the deleted {position}"));
        }
        if let Some(position) = last_absent(&sighting.held, 0..*length)
            && position >= self.kept_from(sighting)
        {
            findings.report(Rule::ViewBehind, format_args!("{view} never got {position}"));
        }
    }

    /// What a view has held, it holds until that can have been removed. Returns the removals that
    /// the looks prove, each as a tick and the position below which all was gone by then.
    fn check_absences(&self, findings: &mut Findings) -> Vec<(Tick, u64)> {
        let mut sightings: Vec<_> = self.sightings.iter().collect();
        sightings.sort_by_key(|sighting| sighting.began);
        let (mut coming, mut due) = (self.dues().into_iter().peekable(), BTreeMap::new());
        let mut removals = Vec::new();
        for sighting in sightings {
            while let Some((_, position, why)) = coming.next_if(|due| due.0 < sighting.began) {
                let strongest = due.entry(position).or_insert(why);
                *strongest = why.max(*strongest);
            }
            let Some(position) = last_absent(&sighting.held, due.keys().copied()) else { continue };
            if position < self.kept_from(sighting) {
                removals.push((sighting.ended, position + 1));
                continue;
            }
            let (rule, why) = match due[&position] {
                Due::Pruned => (Rule::ViewBehind, "retention has removed"),
                Due::Shown => (Rule::WrongView, "it showed before"),
                Due::Promised => (Rule::ProjectedButAbsent, "was answered projected"),
            };
            findings.report(rule, format_args!("{} lacks {position}, which {why}", self.name));
        }
        removals
    }

    fn check_revivals(&self, removals: Vec<(Tick, u64)>, findings: &mut Findings) {
        let told = (self.timeline.facts.deletions.iter().filter(|call| call.projected))
            .filter_map(|call| Some((call.confirmed?, self.extents.least_length.at(call.began))));
        let removed = AtLeast::new(told.chain(removals));
        for sighting in self.sightings {
            let floor = removed.at(sighting.began);
            if let Some(position) = sighting.held.positions().find(|position| *position < floor) {
                findings.report(
                    Rule::Revived,
                    format_args!("{} has {position}, after all below {floor} had gone", self.name),
                );
            }
        }
    }

    /// Each position that the view must have held by some tick, in the order of those ticks.
    fn dues(&self) -> Vec<(Tick, u64, Due)> {
        let (facts, mut dues) = (self.timeline.facts, Vec::new());
        for call in &facts.writes {
            if let Answer::Receipt { position, projected: true, .. } = call.answer {
                dues.push((call.ended, position, Due::Promised));
            }
        }
        for sighting in self.sightings {
            dues.extend(sighting.held.positions().map(|shown| (sighting.ended, shown, Due::Shown)));
        }
        let mut listed = 0;
        for log in &facts.logs {
            let pruned = log.held.origin.max(listed)..log.held.first;
            dues.extend(pruned.map(|position| (log.ended, position, Due::Pruned)));
            listed = listed.max(log.held.first);
        }
        dues.sort_unstable();
        dues
    }

    /// From this position on, nothing can have been removed from the view when it was seen.
    fn kept_from(&self, sighting: &ViewSighting<S, I, O>) -> u64 {
        let (extents, tick) = (self.extents, sighting.ended);
        match sighting.held {
            Held::Record(Some(_)) => 0,
            Held::Rows(_) if self.trimming => {
                extents.most_floor.at(tick).min(extents.most_length.at(tick))
            }
            Held::Record(None) | Held::Rows(_) => extents.most_origin(tick),
        }
    }
}

/// The last of the ascending `positions` that a view lacks, in about as many steps as it has rows.
fn last_absent<S, I, O>(
    held: &Held<S, I, O>,
    mut positions: impl DoubleEndedIterator<Item = u64>,
) -> Option<u64> {
    match held {
        Held::Record(_) => {
            positions.next_back().filter(|last| held.positions().all(|at| at < *last))
        }
        Held::Rows(_) => {
            let rows: HashSet<_> = held.positions().collect();
            positions.rfind(|position| !rows.contains(position))
        }
    }
}
