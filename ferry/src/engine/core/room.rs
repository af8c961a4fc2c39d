//! What the waiting room holds, over all lanes.

use super::{Limits, Load};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Room {
    pub(super) total: Load,
    /// The part of the total that lanes hold beyond their shares, which the waiting mode allows.
    overflow: Load,
    /// Whether a lane at or beyond its share has shrunk since this was last cleared.
    pub(super) share_eased: bool,
}

impl Room {
    /// Whether an input may join a lane that holds `lane`.
    #[inline]
    pub(super) fn admits(&self, lane: Load, weight: usize, limits: &Limits) -> bool {
        limits.wait_when_full
            || (self.total.has_space(weight, limits.room) && lane.has_space(weight, limits.share))
    }

    /// Whether the room is full, not counting overflow: a stalled key must not hold back the rest.
    #[inline]
    pub(super) fn is_full(&self, limits: &Limits) -> bool {
        self.total.reaches(limits.room) && self.total.minus(self.overflow).reaches(limits.room)
    }

    /// Accounts for one lane's change of load.
    #[inline]
    pub(super) fn update(&mut self, before: Load, after: Load, limits: &Limits) {
        self.total.count = self.total.count + after.count - before.count;
        self.total.weight = self.total.weight + after.weight - before.weight;
        if limits.wait_when_full {
            let share = limits.share;
            self.overflow = self.overflow.plus(after.minus(share)).minus(before.minus(share));
            self.share_eased |= after.count < before.count && before.reaches(share);
        }
    }
}
