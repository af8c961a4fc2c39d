//! The log and the view, as the models see them.

use std::ops::Range;

use fenced_writer::{CommitId, Extent, Fence};

use crate::decide::Miss;

pub(super) const POSITIONS: u64 = 3;

/// The log has one history, so a length names its fence.
pub(crate) fn fence(length: u64) -> Fence {
    Fence { length, commit: CommitId(length) }
}

/// The positions that a read of `log` returns.
pub(crate) fn page(log: Extent, from: u64, limit: u64) -> Range<u64> {
    let end = if from < log.floor.length { from } else { log.fence.length.min(from + limit) };
    from..end.max(from)
}

/// A call that changes the view, and may arrive late.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Call {
    Apply { expected: Fence, positions: Range<u64> },
    Reset { expected: Option<Fence>, to: Fence },
    Insert { positions: Range<u64>, refused: Option<u64> },
    Save { to: Fence },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct View {
    /// A whole-record view's fence, or a row view's saved one.
    pub(super) fence: Fence,
    /// Where the latest reset left it.
    pub(super) floor: u64,
    /// How often each position was applied, so that a repeated write shows.
    pub(super) applications: [u8; POSITIONS as usize],
}

impl View {
    /// Whether the view reflects `position`: it has the entry, or a deletion that came after it.
    pub(super) fn reflects(&self, position: u64) -> bool {
        position < self.floor || self.applications[position as usize] > 0
    }

    /// Returns one verdict, or for an insert one for each row.
    pub(super) fn take(&mut self, call: &Call, conditional: bool) -> Vec<Result<(), Miss>> {
        match *call {
            Call::Apply { expected, .. } | Call::Reset { expected: Some(expected), .. }
                if conditional && expected != self.fence =>
            {
                return vec![Err(Miss::Refused)];
            }
            Call::Apply { ref positions, .. } => {
                positions.clone().for_each(|position| self.applications[position as usize] += 1);
                self.fence = fence(positions.end);
            }
            Call::Reset { to, .. } => {
                self.applications[..to.length as usize].fill(0);
                (self.floor, self.fence) = (self.floor.max(to.length), self.fence.max(to));
            }
            Call::Save { to } => self.fence = self.fence.max(to),
            Call::Insert { ref positions, refused } => {
                let insert = |position: u64| {
                    if position < self.floor || refused == Some(position) {
                        return Err(Miss::Refused);
                    }
                    let count = &mut self.applications[position as usize];
                    *count = if conditional { 1 } else { *count + 1 };
                    Ok(())
                };
                return positions.clone().map(insert).collect();
            }
        }
        vec![Ok(())]
    }
}
