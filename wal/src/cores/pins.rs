//! The blocked floor: the lowest offset that someone has pinned.

use std::collections::BTreeMap;

/// How many pins stand at each offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pins(BTreeMap<u64, usize>);

impl Pins {
    /// Takes a pin, unless `offset` is below `first`, the first retained one.
    pub(crate) fn take(&mut self, offset: u64, first: u64) -> bool {
        if offset >= first {
            *self.0.entry(offset).or_default() += 1;
        }
        offset >= first
    }

    /// Moves a pin up, never down, and returns where it stands.
    pub(crate) fn raise(&mut self, from: u64, to: u64) -> u64 {
        if !self.take(to, from) {
            return from;
        }
        self.clear(from);
        to
    }

    pub(crate) fn clear(&mut self, offset: u64) {
        let count = self.0.get_mut(&offset).expect("only a live pin is cleared");
        *count -= 1;
        if *count == 0 {
            self.0.remove(&offset);
        }
    }

    pub(crate) fn floor(&self) -> Option<u64> {
        self.0.keys().next().copied()
    }
}
