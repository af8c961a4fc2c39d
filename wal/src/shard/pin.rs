//! Holding records for as long as a value lives.

use std::sync::Arc;

use super::Shared;
use crate::{Error, Result};

/// Keeps the records from its offset on from being trimmed, until it is dropped. It is not stored,
/// so it does not outlast the process.
#[derive(Debug)]
#[must_use = "a pin holds nothing once it is dropped"]
pub struct Pin {
    shared: Arc<Shared>,
    offset: u64,
}

impl Pin {
    pub(super) fn take(shared: &Arc<Shared>, offset: u64) -> Result<Self> {
        let mut state = shared.state.lock();
        let first = state.first;
        if !state.pins.take(offset, first) {
            return Err(Error::Trimmed { first });
        }
        Ok(Self { shared: shared.clone(), offset })
    }

    /// The first offset that it holds.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Lets go of the records before `offset`. A pin never moves down.
    pub fn raise(&mut self, offset: u64) {
        self.offset = self.shared.update(|state| {
            state.effects.chores = true;
            state.pins.raise(self.offset, offset)
        });
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.shared.update(|state| {
            state.effects.chores = true;
            state.pins.clear(self.offset);
        });
    }
}
