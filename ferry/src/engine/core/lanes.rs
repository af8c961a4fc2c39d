//! The lanes that exist now, and where each one stands.

use std::collections::BTreeSet;

use super::queue::Queue;
use super::turns::Turns;
use super::{LaneId, Serial, Time};
use crate::engine::Table;

/// Once every lane has gone, storage for more than this many is given back.
const KEPT_LANES: usize = 4096;
/// The largest buffer that a vacant lane keeps.
const KEPT_BYTES: usize = 256 << 10;

/// Every lane with an input waiting or a call running.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lanes<T, R, P> {
    pub(super) table: T,
    pub(super) all: Vec<Lane<R, P>>,
    vacant: Vec<LaneId>,
    /// The lanes that are [`Standing::Due`].
    pub(super) turns: Turns,
    /// The lanes that are [`Standing::Gathering`], earliest first.
    pub(super) gathering: BTreeSet<(Time, Serial, LaneId)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lane<R, P> {
    pub(super) queue: Queue<R, P>,
    /// A direct call: already cut, so it is outside the room and cannot be withdrawn.
    pub(super) direct: Option<P>,
    pub(super) running: usize,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Standing {
    /// Nothing waits, or what waits is behind the lane's own call.
    Resting,
    /// A partial batch waits for the deadline of its oldest input, which has this serial.
    Gathering(Time, Serial),
    /// A batch may leave.
    Due,
}

impl<T: Table, R: Ord, P> Lanes<T, R, P> {
    pub(super) fn new() -> Self {
        let (all, vacant, gathering) = Default::default();
        Self { table: T::default(), all, vacant, turns: Turns::default(), gathering }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len() - self.vacant.len()
    }

    pub(super) fn open(&mut self, key: T::Key) -> LaneId {
        let lane = self.vacant.pop().unwrap_or_else(|| {
            let standing = Standing::Resting;
            self.all.push(Lane { queue: Queue::new(), direct: None, running: 0, standing });
            self.all.len() - 1
        });
        self.table.insert(key, lane);
        lane
    }

    /// Removes a lane that is resting and empty, and returns its key.
    pub(super) fn remove(&mut self, lane: LaneId) -> T::Key {
        let key = self.table.remove(lane);
        self.vacant.push(lane);
        // Low numbers are the ones in use when a few keys are hot, and those would regrow their
        // buffers for every batch. Kept in this proportion, all the buffers together stay small.
        self.all[lane].queue.shrink_to((KEPT_BYTES / (lane + 1)).max(256));
        if self.len() == 0 && self.all.len() > KEPT_LANES {
            *self = Self::new();
        }
        key
    }

    /// Moves a lane. One that is already due keeps its turn.
    #[inline(always)]
    pub(super) fn stand(&mut self, lane: LaneId, standing: Standing) {
        if self.all[lane].standing != standing {
            self.change(lane, standing);
        }
    }

    #[inline(always)]
    fn change(&mut self, lane: LaneId, standing: Standing) {
        match std::mem::replace(&mut self.all[lane].standing, standing) {
            Standing::Resting => {}
            Standing::Gathering(deadline, serial) => self.stop_gathering((deadline, serial, lane)),
            Standing::Due => self.turns.leave(lane),
        }
        match standing {
            Standing::Resting => {}
            Standing::Gathering(deadline, serial) => self.start_gathering((deadline, serial, lane)),
            Standing::Due => self.turns.join(lane),
        }
    }

    // Out of line, so that what is inlined for zero delay stays small.
    #[inline(never)]
    fn start_gathering(&mut self, entry: (Time, Serial, LaneId)) {
        self.gathering.insert(entry);
    }

    #[inline(never)]
    fn stop_gathering(&mut self, entry: (Time, Serial, LaneId)) {
        self.gathering.remove(&entry);
    }
}
