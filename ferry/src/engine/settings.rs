//! Settings as given, and as checked.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::core::{Limits, Load, Time};
use crate::BuildError;

pub(super) type Weigh<I> = Arc<dyn Fn(&I) -> usize + Send + Sync>;

/// What a builder has been told. The builders document each field.
#[allow(missing_docs)]
pub struct Settings<I> {
    pub name: Arc<str>,
    pub weigh: Option<Weigh<I>>,
    pub max_batch_size: usize,
    pub max_batch_weight: Option<usize>,
    pub max_delay: Duration,
    pub max_in_flight: usize,
    pub max_queued: usize,
    pub max_queued_weight: Option<usize>,
    pub max_queued_per_key: Option<usize>,
    pub max_queued_weight_per_key: Option<usize>,
    pub wait_when_full: bool,
    pub direct_calls: bool,
    per_key: bool,
}

impl<I> Settings<I> {
    pub(crate) fn one_lane() -> Self {
        Self {
            name: "ferry".into(),
            weigh: None,
            max_batch_size: 1024,
            max_batch_weight: None,
            max_delay: Duration::ZERO,
            max_in_flight: 4,
            max_queued: 65_536,
            max_queued_weight: None,
            max_queued_per_key: None,
            max_queued_weight_per_key: None,
            wait_when_full: false,
            direct_calls: false,
            per_key: false,
        }
    }

    /// The defaults for a lane for each key.
    pub fn per_key() -> Self {
        Self { max_in_flight: 4096, direct_calls: true, per_key: true, ..Self::one_lane() }
    }

    /// Refuses the first bad setting, by name.
    pub fn check(self) -> Result<Plan<I>, BuildError> {
        let counts = [
            ("max_batch_size", Some(self.max_batch_size)),
            ("max_in_flight", Some(self.max_in_flight)),
            ("max_queued", Some(self.max_queued)),
            ("max_queued_per_key", self.max_queued_per_key),
        ];
        let weights = [
            ("max_batch_weight", self.max_batch_weight),
            ("max_queued_weight", self.max_queued_weight),
            ("max_queued_weight_per_key", self.max_queued_weight_per_key),
        ];
        if let Some(&(setting, _)) = counts.iter().chain(&weights).find(|it| it.1 == Some(0)) {
            return Err(BuildError { setting, problem: "must be at least 1" });
        }
        if let (None, Some(&(setting, _))) = (&self.weigh, weights.iter().find(|it| it.1.is_some()))
        {
            let problem = "needs the closure given to max_batch_weight, to weigh inputs with";
            return Err(BuildError { setting, problem });
        }
        Ok(Plan { limits: self.limits(), name: self.name, weigh: self.weigh })
    }

    fn limits(&self) -> Limits {
        let load = |count, weight: Option<usize>| Load {
            count,
            weight: weight.map_or(u128::MAX, |weight| weight as u128),
        };
        let half = |limit: usize| limit.div_ceil(2);
        let share = self.per_key.then(|| {
            let weight = self.max_queued_weight_per_key.or(self.max_queued_weight.map(half));
            load(self.max_queued_per_key.unwrap_or(half(self.max_queued)), weight)
        });
        Limits {
            batch: load(self.max_batch_size, self.max_batch_weight),
            room: load(self.max_queued, self.max_queued_weight),
            share: share.unwrap_or(load(usize::MAX, None)),
            delay: self.max_delay.as_nanos().try_into().unwrap_or(Time::MAX),
            in_flight: self.max_in_flight,
            wait_when_full: self.wait_when_full,
            one_call_per_lane: self.per_key,
            direct_calls: self.direct_calls && self.max_delay.is_zero(),
        }
    }
}

impl<I> Clone for Settings<I> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), weigh: self.weigh.clone(), ..*self }
    }
}

impl<I> fmt::Debug for Settings<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {:?}", self.name, self.limits())
    }
}

/// Settings that passed the check.
pub struct Plan<I> {
    pub(super) name: Arc<str>,
    pub(super) weigh: Option<Weigh<I>>,
    pub(super) limits: Limits,
}

impl<I> Clone for Plan<I> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), weigh: self.weigh.clone(), limits: self.limits }
    }
}

impl<I> fmt::Debug for Plan<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {:?}", self.name, self.limits)
    }
}
