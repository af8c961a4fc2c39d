//! When to try the store again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

use crate::store::StoreError;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const CONTENTION_JITTER_MICROS: u64 = 8000;

/// One refusal is a stale cache or a resend. After this many the key is contended.
const REFUSALS_BEFORE_A_TURN: u32 = 2;

/// The retries of one call. Costs nothing until something fails.
#[derive(Debug, Default)]
pub(crate) struct Retry {
    refusals: u32,
    /// When the first pause began, and the pauses to come.
    pauses: Option<(Instant, Box<ExponentialBackoff>)>,
}

impl Retry {
    /// How long to pause after `error`, or `None` to give up. The last pause ends with the budget.
    pub(crate) fn after(
        &mut self,
        error: &StoreError,
        now: Instant,
        budget: Duration,
        seed: u64,
    ) -> Option<Duration> {
        match error {
            StoreError::Permanent(_) => return None,
            StoreError::Refused => {
                self.refusals += 1;
                if self.refusals <= REFUSALS_BEFORE_A_TURN {
                    return Some(Duration::ZERO);
                }
            }
            StoreError::Later(_) | StoreError::Unknown(_) => {}
        }
        let (since, pauses) = self.pauses.get_or_insert_with(|| {
            let pauses = ExponentialBuilder::new().with_jitter().with_jitter_seed(seed);
            let pauses = pauses.with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
            (now, Box::new(pauses.without_max_times().build()))
        });
        let left = budget.checked_sub(now - *since).filter(|left| !left.is_zero())?;
        let pause = match error {
            // The winner never pauses, so a loser that backed off ever further would starve.
            StoreError::Refused => {
                FIRST_PAUSE + Duration::from_micros(seed % CONTENTION_JITTER_MICROS)
            }
            _ => pauses.next()?,
        };
        Some(pause.min(left))
    }

    /// Whether the call keeps losing the key to other writers.
    pub(crate) fn wants_a_turn(&self) -> bool {
        self.refusals >= REFUSALS_BEFORE_A_TURN
    }
}

/// How often others have lately written a key between this writer's batches. While they do, a
/// guess would be wasted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contention(u8);

impl Contention {
    /// Writers that share a key still write it twice in a row at times, and a wrong guess then
    /// costs far more than a needless turn.
    const MAX: u8 = 4;

    pub(crate) fn note(&mut self, others_wrote: bool) {
        self.0 = if others_wrote { Self::MAX.min(self.0 + 1) } else { self.0.saturating_sub(1) };
    }

    pub(crate) fn wants_a_turn(self) -> bool {
        self.0 > 0
    }
}
