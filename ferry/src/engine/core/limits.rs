//! Amounts of work, and the limits on them.

use super::Time;

/// The settings that decisions depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limits {
    pub(crate) batch: Load,
    pub(crate) room: Load,
    /// How much of the room one lane may take.
    pub(crate) share: Load,
    pub(crate) delay: Time,
    pub(crate) in_flight: usize,
    pub(crate) wait_when_full: bool,
    pub(crate) one_call_per_lane: bool,
    pub(crate) direct_calls: bool,
}

/// Some inputs and their total weight, or a limit on both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Load {
    pub(crate) count: usize,
    /// Wide enough that no sum of `usize` weights overflows.
    pub(crate) weight: u128,
}

impl Load {
    #[inline]
    pub(super) fn one(weight: usize) -> Self {
        Self { count: 1, weight: weight as u128 }
    }

    /// Whether one more input keeps within `limit`. The first always does, or an input heavier than
    /// the limit could never be sent.
    #[inline]
    pub(super) fn has_space(self, weight: usize, limit: Self) -> bool {
        self.count == 0
            || (self.count < limit.count && self.weight + weight as u128 <= limit.weight)
    }

    #[inline]
    pub(super) fn reaches(self, limit: Self) -> bool {
        self.count >= limit.count || self.weight >= limit.weight
    }

    #[inline]
    pub(super) fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, weight: self.weight + other.weight }
    }

    /// What is left without `other`, or nothing.
    #[inline]
    pub(super) fn minus(self, other: Self) -> Self {
        let count = self.count.saturating_sub(other.count);
        Self { count, weight: self.weight.saturating_sub(other.weight) }
    }
}
