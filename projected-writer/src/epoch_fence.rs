//! A row view's fence, as caches hold it.

use fenced_writer::Fence;
use fenced_writer::plumbing::Weigh;

/// A prefix of a log with no row missing, and the epoch in which that holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EpochFence {
    pub(crate) epoch: u64,
    pub(crate) fence: Fence,
}

impl EpochFence {
    /// The fence, unless it is of another epoch.
    pub(crate) fn under(self, epoch: u64) -> Option<Fence> {
        (self.epoch == epoch).then_some(self.fence)
    }
}

impl Weigh for EpochFence {
    fn heap_bytes(&self) -> usize {
        0
    }
}
