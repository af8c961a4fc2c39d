//! Puts the trim core's verdict into effect in memory. The keeper then makes it durable.

use super::state::State;
use crate::cores::allocator::Allocator;
use crate::cores::trim::{self, Claims, Holder};
use crate::cores::watermark::Watermark;

impl State {
    pub(super) fn trim_floor(&self) -> (u64, Option<Holder>) {
        trim::floor(Claims {
            watermark: self.watermark.point().offset,
            cursors: &self.cursors,
            ceiling: self.ceiling(),
            requested: self.trim_request,
            pinned: self.pins.floor(),
            moving: self.fence.holds_trim(),
        })
    }

    /// Where the newest segments that together hold `retention_bytes` start.
    fn ceiling(&self) -> u64 {
        let Some(mut allowed) = self.settings.retention_bytes else { return 0 };
        let mut segments = self.used_segments().rev();
        let oldest_kept = segments.find(|(_, bytes)| {
            allowed = allowed.saturating_sub(*bytes);
            allowed == 0
        });
        oldest_kept.map_or(0, |(first, _)| first)
    }

    /// The first offset and the bytes in use of each segment that has durable records.
    pub(super) fn used_segments(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        let end = self.watermark.point();
        let durable = self.segments.iter().filter(move |(number, _)| *number <= end.segment);
        durable.filter_map(move |(number, segment)| {
            Some((segment.first?, if number == end.segment { end.position } else { segment.used }))
        })
    }

    /// Deciding and raising in one step lets a new pin or cursor trust `first`.
    pub(super) fn raise_first(&mut self) {
        self.first = self.first.max(self.trim_floor().0);
    }

    /// Trims what may go, and returns the number and size of each segment that this frees.
    pub(super) fn trim(&mut self) -> Vec<(u64, u64)> {
        if self.fence.holds_trim() {
            return Vec::new();
        }
        self.raise_first();
        std::iter::from_fn(|| self.segments.pop_trimmed(self.first, self.watermark.point()))
            .collect()
    }

    /// Ends the head's segment early if all of it is trimmed, so that its space can come back.
    pub(super) fn retire_head(&mut self) -> bool {
        let head = self.allocator.head();
        let retired = head.position > 0 && head.offset == self.first && !self.fence.holds_trim();
        if retired {
            self.allocator = Allocator::new(head.next_segment());
            self.watermark = Watermark::new(head.next_segment());
            self.admit_parked();
        }
        retired
    }
}
