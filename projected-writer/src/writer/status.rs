//! What the sweepers of one process have found.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::Shared;
use crate::ViewError;

/// How far the views lag, as of the sweeper's latest pass.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepStatus {
    /// How many keys the pass found pending, before it worked on them. Under load this includes
    /// keys whose projection was simply under way.
    pub pending: u64,
    /// The age of the oldest entry that, when the pass found it, a view might have lacked.
    pub oldest: Option<Duration>,
    /// What is failing now: whole views and the catalog first, then up to 4096 keys for each view.
    pub failures: Vec<ViewError>,
    /// The views that the store lists and this process lacks. While there is one, it settles no
    /// key. If no process has the view any more, [retire](crate::ProjectedWriter::retire) it.
    pub missing_views: Vec<String>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// What the latest pass found, or those under way once they have found more.
    found: Found,
    /// The latest pass's failures that concern no single key.
    pub(super) failures: Vec<ViewError>,
    /// How many passes have begun, and the number of the latest whose visits have all ended.
    begun: u64,
    ended: u64,
}

#[derive(Clone, Copy, Default)]
struct Found {
    keys: u64,
    oldest: Option<SystemTime>,
}

impl Found {
    fn saw(&mut self, time: SystemTime) {
        self.oldest = Some(self.oldest.map_or(time, |oldest| oldest.min(time)));
    }
}

/// What one pass has found so far. Dropping it ends the pass.
pub(super) struct Tally<'a> {
    survey: &'a Mutex<Survey>,
    number: u64,
    found: Mutex<Found>,
    is_whole: AtomicBool,
}

impl<'a> Tally<'a> {
    pub(super) fn new(survey: &'a Mutex<Survey>) -> Self {
        let begun = &mut survey.lock().begun;
        *begun += 1;
        Self { survey, number: *begun, found: Mutex::default(), is_whole: false.into() }
    }

    pub(super) fn listed(&self, keys: usize, are_the_last: bool) {
        let (mut found, mut survey) = (self.found.lock(), self.survey.lock());
        found.keys += keys as u64;
        if are_the_last || found.keys > survey.found.keys {
            survey.found.keys = found.keys;
        }
        self.is_whole.store(are_the_last, Ordering::Relaxed);
    }

    /// A view lacked an entry of this time.
    pub(super) fn saw(&self, time: SystemTime) {
        self.found.lock().saw(time);
        self.survey.lock().found.saw(time);
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let mut survey = self.survey.lock();
        if *self.is_whole.get_mut() && self.number > survey.ended {
            (survey.found.oldest, survey.ended) = (self.found.get_mut().oldest, self.number);
        }
    }
}

impl<St, S, I, O> Shared<St, S, I, O> {
    pub(super) fn status(&self) -> SweepStatus {
        let (found, mut failures) = {
            let survey = self.survey.lock();
            (survey.found, survey.failures.clone())
        };
        for slot in &self.slots {
            slot.if_troubled(|troubles| {
                let faults = troubles.faults();
                failures.extend(faults.map(|(key, fault)| slot.error(Some(key), fault.clone())));
            });
        }
        let age = |time| self.fenced.now().duration_since(time).unwrap_or_default();
        let terms = self.terms.current();
        SweepStatus {
            pending: found.keys,
            oldest: found.oldest.map(age),
            failures,
            missing_views: terms.map(|(_, terms)| terms.missing.clone()).unwrap_or_default(),
        }
    }
}
