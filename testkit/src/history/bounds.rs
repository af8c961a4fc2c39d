//! Bounds over time on a number that never falls, such as a log's length.

use super::facts::Tick;

/// Made of pairs that each say: by this tick, the number had reached this value.
pub(super) struct AtLeast(Vec<(Tick, u64)>);

impl AtLeast {
    pub(super) fn new(pairs: impl IntoIterator<Item = (Tick, u64)>) -> Self {
        let mut steps = Vec::from_iter(pairs);
        steps.sort_unstable();
        let mut greatest = 0;
        for (_, value) in &mut steps {
            greatest = greatest.max(*value);
            *value = greatest;
        }
        Self(steps)
    }

    pub(super) fn at(&self, tick: Tick) -> u64 {
        let earlier = &self.0[..self.0.partition_point(|(at, _)| *at < tick)];
        earlier.last().map_or(0, |(_, value)| *value)
    }
}

/// Made of pairs that each say: until this tick, the number had not passed this value.
pub(super) struct AtMost(AtLeast);

impl AtMost {
    /// With time and values both turned round, an upper bound is a lower one.
    pub(super) fn new(pairs: impl IntoIterator<Item = (Tick, u64)>) -> Self {
        Self(AtLeast::new(pairs.into_iter().map(|(tick, value)| (!tick, !value))))
    }

    pub(super) fn at(&self, tick: Tick) -> u64 {
        !self.0.at(!tick)
    }
}
