//! What the sweepers of one process have found.

use std::time::{Duration, SystemTime};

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

/// A count of pending keys.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) keys: u64,
    pub(super) oldest: Option<SystemTime>,
}

impl Tally {
    pub(super) fn saw(&mut self, time: Option<SystemTime>) {
        self.oldest = self.oldest.into_iter().chain(time).min();
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// What the latest pass counted, or the one under way once that has counted more.
    pub(super) tally: Tally,
    /// The latest pass's failures that concern no single key.
    pub(super) failures: Vec<ViewError>,
}

impl<St, S, I, O> Shared<St, S, I, O> {
    pub(super) fn status(&self) -> SweepStatus {
        let (tally, mut failures) = {
            let survey = self.survey.lock();
            (survey.tally, survey.failures.clone())
        };
        for slot in &self.slots {
            slot.if_troubled(|troubles| {
                let faults = troubles.faults();
                failures.extend(faults.map(|(key, fault)| slot.error(Some(key), fault.clone())));
            });
        }
        let age = |time| self.fenced.now().duration_since(time).unwrap_or_default();
        SweepStatus {
            pending: tally.keys,
            oldest: tally.oldest.map(age),
            failures,
            missing_views: self
                .known_terms()
                .map(|terms| terms.missing.clone())
                .unwrap_or_default(),
        }
    }
}
