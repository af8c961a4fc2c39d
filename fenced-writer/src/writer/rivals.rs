//! What contention for some keys says of those that the writer has not met yet.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::decide::Contention;

/// Without routing, every key is contended, and finding that out for each costs refused commits.
/// So each sign of a rival makes the next few unknown keys start with a turn.
#[derive(Default)]
pub(super) struct Rivals {
    turns_due: AtomicU32,
}

impl Rivals {
    const TURNS_FOR_A_SIGN: u32 = 4;
    const MAX_TURNS_DUE: u32 = 1024;

    pub(super) fn note_sign(&self) {
        let more = |due| Self::MAX_TURNS_DUE.min(due + Self::TURNS_FOR_A_SIGN);
        self.turns_due.update(Relaxed, Relaxed, more);
    }

    pub(super) fn for_unknown_key(&self) -> Contention {
        let mut contention = Contention::default();
        contention
            .note(self.turns_due.try_update(Relaxed, Relaxed, |due| due.checked_sub(1)).is_ok());
        contention
    }
}
