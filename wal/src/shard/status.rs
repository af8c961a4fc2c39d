//! A snapshot of a shard, for operators.

use std::ops::Range;

use super::state::State;
use crate::{Error, Holder, Role};

/// A shard at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// From the first retained offset to the watermark.
    pub offsets: Range<u64>,
    /// Appends acknowledged since the log was opened; a group counts once.
    pub appends: u64,
    /// Syncs of appended records since the log was opened.
    pub syncs: u64,
    /// The size of its segment files, with the space secured ahead and the files kept for reuse.
    pub disk_bytes: u64,
    /// How much of that is written and not yet freed. Trimming frees whole segments.
    pub retained_bytes: u64,
    /// Bytes that have their offsets and are not yet durable.
    pub waiting_bytes: u64,
    /// Appends that wait for an offset.
    pub parked: usize,
    /// Every cursor, by name.
    pub cursors: Vec<CursorStatus>,
    /// Who holds the trim back, unless everything may go.
    pub held_by: Option<Holder>,
    /// The move that has begun and not ended, running or not.
    pub moving: Option<MoveStatus>,
    /// Why the shard has stopped, if it has.
    pub failure: Option<Error>,
}

/// Where a [`Cursor`](crate::Cursor) stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CursorStatus {
    /// Its name; empty for the stable frontier.
    pub name: String,
    /// What it stands for.
    pub role: Role,
    /// The first offset that it has not acknowledged.
    pub position: u64,
    /// How many durable records it has not acknowledged.
    pub lag: u64,
}

/// How far a move has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MoveStatus {
    /// The directory, or the [`Target`](crate::Target)'s name.
    pub to: String,
    /// The retained records before this offset are copied. After a restart it is the first retained
    /// one until the move is resumed.
    pub copied: u64,
    /// Whether appends are waiting at the fence.
    pub fenced: bool,
}

impl Status {
    pub(crate) fn of(state: &State) -> Self {
        let offsets = state.offsets();
        let cursors = state.cursors.iter().map(|(name, role, position)| {
            let lag = offsets.end.saturating_sub(position);
            CursorStatus { name: name.into(), role, position, lag }
        });
        let live_bytes: u64 = state.segments.iter().map(|(_, segment)| segment.size).sum();
        Self {
            appends: state.appends,
            syncs: state.syncs,
            disk_bytes: live_bytes + state.spare_bytes,
            retained_bytes: state.used_segments().map(|(_, bytes)| bytes).sum(),
            waiting_bytes: state.admission.admitted_bytes(),
            parked: state.admission.parked_sizes().len(),
            cursors: cursors.collect(),
            held_by: state.trim_floor().1.filter(|_| !offsets.is_empty()),
            moving: state.fence.holds_trim().then(|| MoveStatus {
                to: state.destination.to_string(),
                copied: state.copied.max(state.first),
                fenced: !state.fence.admits(),
            }),
            failure: state.failure.as_deref().cloned(),
            offsets,
        }
    }
}
