//! Keeps enough of the disk free for the store to work its way back from a full one.

use std::time::Duration;

use super::Shard;
use crate::embedded::error::{Error, Result};
use crate::embedded::settings::Budget;

/// The disk is measured again after this many bytes, since others may be filling it too.
const MEASURED_EVERY: u64 = 32 << 20;

/// And after this time, while there are writes or they are being refused.
pub(super) const MEASUREMENT_LIFE: Duration = Duration::from_secs(1);

/// A written byte may be in the log, in the index and in a merge's output all at once.
const COPIES: u64 = 3;

/// What a write is for, which decides how near the end of the disk it is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// New entries stop first.
    Entries,
    /// Views go on a little longer, since retention waits for them.
    Rows,
    /// What frees space is never refused.
    Freeing,
}

/// How much more may be written, as of the last measurement.
#[derive(Debug, Default)]
pub(super) struct Space {
    /// The bytes that writes may still use up, of which the last `margin` are not for entries.
    spare: u64,
    margin: u64,
    /// The bytes that may be written before the next measurement.
    trusted: u64,
    measurements: u64,
    /// The `spare` that a refused write needed, until there is that much or an entry is let in.
    lacked: Option<u64>,
}

/// What a measurement found.
#[derive(Clone, Copy, Debug)]
struct Measurement {
    /// Free for the index, within the budget.
    room: u64,
    /// Free for the log, which may be on another disk.
    log_room: u64,
    largest_tree: u64,
    /// What the index has yet to take in.
    backlog: u64,
    margin: u64,
}

impl Space {
    /// Sets aside room for a write, or says that there is none as far as is known. `measured`
    /// says that the disk was measured for this very write.
    #[inline]
    pub(super) fn take(&mut self, need: Need, bytes: u64, measured: bool) -> bool {
        let cost = bytes * COPIES;
        let needed = match need {
            Need::Entries => cost + self.margin,
            Need::Rows => cost,
            Need::Freeing => 0,
        };
        let fits = needed <= self.spare;
        if !measured && need != Need::Freeing && (!fits || bytes > self.trusted) {
            return false;
        }
        if need == Need::Entries || !fits {
            self.lacked = (!fits).then_some(needed.max(self.margin));
        }
        if fits {
            self.spare = self.spare.saturating_sub(cost);
            self.trusted = self.trusted.saturating_sub(bytes);
        }
        fits
    }

    /// Whether writes are being refused.
    pub(super) fn is_short(&self) -> bool {
        self.lacked.is_some()
    }

    pub(super) fn distrust(&mut self) {
        self.trusted = 0;
    }

    fn record(&mut self, found: Measurement) {
        // Freeing a tree's garbage writes the rest of it anew, backlog included.
        let reserve = found.largest_tree + 2 * found.backlog;
        let usable = found.room.saturating_sub(reserve).min(found.log_room);
        (self.spare, self.margin) = (usable.saturating_sub(found.margin), found.margin);
        self.lacked.take_if(|needed| *needed <= self.spare);
        self.trusted = MEASURED_EVERY;
        self.measurements += 1;
    }
}

impl Shard {
    /// Measures the disk, unless somebody else does so after this call began.
    pub(super) async fn measure(&self) -> Result<()> {
        let known = self.state.lock().space.measurements;
        let _only_one = self.measuring.lock().await;
        // The next measurement may have begun before this call; the one after it has not.
        let space_is_known = |space: &Space| {
            space.measurements > known + 1 || (space.measurements > known && !space.is_short())
        };
        if space_is_known(&self.state.lock().space) {
            return Ok(());
        }
        let log_room = self.log.free_space().await.map_err(Error::log)?;
        let index = self.index()?;
        let free = self.common.offload.brief(move || index.free_space()).await??;
        let log_bytes = self.log.status().disk_bytes;

        let (budget, state) = (&self.common.budget, &mut *self.state.lock());
        let allowed = budget.disk.saturating_sub(log_bytes + state.index.bytes());
        let staged = state.open.record.len() + state.flying.record.len();
        let held: usize = state.memory.generations().map(|generation| generation.size()).sum();
        let room = (free / budget.shards).min(allowed);
        state.space.record(Measurement {
            room,
            log_room: log_room / budget.shards,
            largest_tree: state.index.usage.iter().map(|usage| usage.bytes).max().unwrap_or(0),
            backlog: (held + 2 * staged) as u64,
            margin: Budget::margin(room + log_bytes + state.index.bytes()),
        });
        Ok(())
    }
}
