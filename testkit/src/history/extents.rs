//! Where a key's log can have begun and ended at each tick, by all the evidence.

use std::iter::zip;
use std::ops::Range;

use super::bounds::{AtLeast, AtMost};
use super::facts::{DeletionCall, Log, Tick};
use super::timeline::{Positions, Timeline};

pub(super) struct Extents {
    pub(super) least_length: AtLeast,
    pub(super) most_length: AtMost,
    /// Of the first retained position.
    pub(super) least_floor: AtLeast,
    pub(super) most_floor: AtMost,
    pub(super) least_origin: AtLeast,
    seen_origin: AtMost,
    /// How far the deletions that were asked for so far can reach.
    asked_origin: AtLeast,
    maybe_deletions: Positions,
}

impl Extents {
    pub(super) fn new<S, I, O>(timeline: &Timeline<'_, S, I, O>) -> Self {
        let facts = timeline.facts;
        let (least_length, most_length) = (least_length(timeline), most_length(timeline));

        type Part<S, I, O> = fn(&Log<S, I, O>) -> u64;
        // A confirmed deletion removed all that was known when it began.
        let deleted = (facts.deletions.iter())
            .filter_map(|call| Some((call.confirmed?, least_length.at(call.began))));
        let least = |part: Part<S, I, O>| {
            let seen = facts.all_logs().map(|log| (log.ended, part(&log.held)));
            AtLeast::new(seen.chain(deleted.clone()))
        };
        // A receipt's entry was not yet removed when its call began.
        let retained = facts.writes.iter().filter_map(|call| Some((call.began, call.position()?)));
        let most = |part: Part<S, I, O>| {
            let seen = facts.all_logs().map(|log| (log.began, part(&log.held)));
            AtMost::new(seen.chain(retained.clone()))
        };

        let last = &facts.final_log.held;
        let asked = facts.deletions.iter();
        let asked = asked.map(|call| (call.began, end_of(call, &most_length).min(last.origin)));
        let deletions = timeline.deletions.iter().map(|position| *position..position + 1);
        Self {
            least_floor: least(|log| log.first),
            most_floor: most(|log| log.first),
            least_origin: least(|log| log.origin),
            seen_origin: most(|log| log.origin),
            asked_origin: AtLeast::new(asked),
            maybe_deletions: Positions::new(deletions.chain(timeline.holes.ranges())),
            least_length,
            most_length,
        }
    }

    /// No position from here on can have been deleted by `tick`.
    pub(super) fn most_origin(&self, tick: Tick) -> u64 {
        let bound = self.most_length.at(tick).min(self.seen_origin.at(tick));
        self.maybe_deletions.end_below(bound.min(self.asked_origin.at(tick)))
    }

    /// The positions that a call's deletion can have taken.
    pub(super) fn reach_of(&self, call: &DeletionCall) -> Range<u64> {
        self.least_length.at(call.began)..end_of(call, &self.most_length)
    }
}

fn end_of(call: &DeletionCall, most_length: &AtMost) -> u64 {
    call.confirmed.map_or(u64::MAX, |tick| most_length.at(tick))
}

/// Whatever shows a position, a receipt or a look, proves that the log had reached it.
fn least_length<S, I, O>(timeline: &Timeline<'_, S, I, O>) -> AtLeast {
    let facts = timeline.facts;
    let receipts = facts.writes.iter().filter_map(|call| Some((call.ended, call.position()? + 1)));
    let logs = facts.all_logs().map(|log| (log.ended, log.held.length));
    let shown = facts.views.values().flatten().flat_map(|sighting| {
        sighting.held.positions().map(|position| (sighting.ended, position + 1))
    });
    // A view beyond the end of the log is the view's fault.
    let shown = shown.filter(|(_, length)| *length <= facts.final_log.held.length);
    AtLeast::new(receipts.chain(logs).chain(shown))
}

/// A position stays free until its call begins. Of the positions that several calls may have
/// filled, the nth needs n of them.
fn most_length<S, I, O>(timeline: &Timeline<'_, S, I, O>) -> AtMost {
    let facts = timeline.facts;
    let logs = facts.all_logs().map(|log| (log.began, log.held.length));
    let new = facts.writes.iter().filter_map(|call| Some((call.began, call.new_position()?)));
    let unclaimed = timeline.ids.values().flat_map(|inputs| inputs.values()).flat_map(|input| {
        zip(input.suspects().map(|call| call.began), input.unclaimed.iter().copied())
    });
    let asked = facts.deletions.iter().map(|call| call.began);
    let deletions = zip(asked, timeline.deletions.iter().copied());
    AtMost::new(logs.chain(new).chain(unclaimed).chain(deletions))
}
