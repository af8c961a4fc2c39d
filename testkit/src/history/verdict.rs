//! What the checker concludes.

use std::collections::BTreeMap;
use std::fmt;

/// A way in which a history can be wrong. Causes come before what follows from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// A log's bounds are out of order, or a final log's positions are not dense between them.
    BrokenLog,
    /// An id was applied again while its first entry was retained, or one call was applied twice.
    AppliedTwice,
    /// An entry that was acknowledged or seen is gone, or another has its position.
    Lost,
    /// A stored outcome or state differs from a sequential replay of the log, or is missing.
    WrongFold,
    /// A receipt, replay flag, mismatch, "not applied" or confirmed deletion contradicts the log.
    FalseAnswer,
    /// The log has an entry or a deletion that nobody had asked for.
    Invented,
    /// A write or deletion that was acknowledged or seen before another began comes after it.
    OutOfOrder,
    /// What was pruned or deleted is back in a log or a view.
    Revived,
    /// A view is no projection of its log, or has lost what it once showed.
    WrongView,
    /// A view lacks an input that was already answered as projected.
    ProjectedButAbsent,
    /// A view lacks an entry that retention removed, or in the end is short of its log.
    ViewBehind,
    /// Liveness: in the end an input has had neither a receipt nor a mismatch.
    Unanswered,
}

/// The first broken rule of a history, with one example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    /// The key it broke on.
    pub key: String,
    /// What was found.
    pub detail: String,
    /// The later rules that broke as well.
    pub also: Vec<Rule>,
}

impl Violation {
    /// Whether `rule` broke, first or not.
    pub fn breaks(&self, rule: Rule) -> bool {
        self.rule == rule || self.also.contains(&rule)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on key {:?}: {}", self.rule, self.key, self.detail)?;
        if !self.also.is_empty() {
            write!(f, " (also {:?})", self.also)?;
        }
        Ok(())
    }
}

impl std::error::Error for Violation {}

/// How much a sound history held, so that a test can assert that its situation arose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Entries that are known, retained or not.
    pub entries: u64,
    /// Those of them whose outcome could not be replayed, for lack of an earlier position.
    pub unreplayed: u64,
    /// Deletions whose position is known.
    pub deletions: u64,
    /// Calls answered with a receipt.
    pub receipts: u64,
    /// Receipts marked as replays.
    pub replays: u64,
    /// Receipts marked as projected.
    pub projected: u64,
    /// Calls answered with a mismatch.
    pub mismatches: u64,
    /// Calls answered as not applied.
    pub not_applied: u64,
    /// Calls answered as unknown, or never.
    pub unknown: u64,
    /// Observations of views.
    pub sightings: u64,
}

/// Collects the first example of each broken rule.
#[derive(Debug, Default)]
pub(super) struct Findings {
    key: String,
    broken: BTreeMap<Rule, (String, String)>,
    pub(super) totals: Totals,
}

impl Findings {
    pub(super) fn turn_to(&mut self, key: &str) {
        key.clone_into(&mut self.key);
    }

    pub(super) fn report(&mut self, rule: Rule, detail: fmt::Arguments<'_>) {
        self.broken.entry(rule).or_insert_with(|| (self.key.clone(), detail.to_string()));
    }

    pub(super) fn verdict(mut self) -> Result<Totals, Violation> {
        match self.broken.pop_first() {
            None => Ok(self.totals),
            Some((rule, (key, detail))) => {
                Err(Violation { rule, key, detail, also: self.broken.into_keys().collect() })
            }
        }
    }
}
