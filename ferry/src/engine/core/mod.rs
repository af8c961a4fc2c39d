//! Every decision of the engine, with no lock, clock, task or I/O.
//!
//! Each method that takes `&mut self` is one atomic step of the shell. After any of them the shell
//! summons workers while [`Core::wants_worker`], and arms the timer for [`Core::next_deadline`].
//!
//! A worker is *coming* from when it is summoned until it calls [`Core::take`], which it does once
//! the inner service is ready. If it took a batch it is *running* until [`Core::finish`]. Workers
//! are interchangeable: none is promised a lane, so a batch is chosen and cut as late as possible.

mod lanes;
mod limits;
mod queue;
mod room;
#[cfg(test)]
mod tests;
mod turns;

use std::mem;

use smallvec::SmallVec;

use self::lanes::{Lanes, Standing};
pub(crate) use self::limits::{Limits, Load};
use self::queue::Entry;
use self::room::Room;
use super::Table;

/// With this many workers on their way, the line is growing faster than calls are ending.
const MAX_DAWDLERS: usize = 16;

/// A lane's number, which is reused once the lane has gone.
pub type LaneId = usize;
/// An input's number in admission order. None is skipped or reused.
pub(crate) type Serial = u64;
/// Nanoseconds from an arbitrary start. The greatest value never comes.
pub(crate) type Time = u64;

/// The lanes of one service: `T` finds them, `R` ranks inputs, and `P` is an input with whatever
/// the shell attaches to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Core<T: Table, R, P> {
    next_serial: Serial,
    coming: usize,
    running: usize,
    room: Room,
    lanes: Lanes<T, R, P>,
    now: Time,
    /// Inputs with lower serials do not wait for their deadlines.
    flushed: Serial,
    admitting: bool,
    limits: Limits,
    spent: Spent<T::Key>,
}

/// Keys that are no longer needed. Their `Drop` is the user's code, so it is left to the shell.
pub(crate) type Spent<K> = SmallVec<K, 1>;

/// Where an admitted input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) lane: LaneId,
    pub(crate) serial: Serial,
}

/// Why an input was not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal {
    Full,
    Closed,
}

/// Why a handle is not ready, in the waiting mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// The room is full.
    Room,
    /// The room is full only by overflow, to which this handle's last call belongs.
    Share,
}

impl<T: Table, R: Ord, P> Core<T, R, P> {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            next_serial: 0,
            coming: 0,
            running: 0,
            room: Room::default(),
            lanes: Lanes::new(),
            now: 0,
            flushed: 0,
            admitting: true,
            limits,
            spent: Spent::new(),
        }
    }

    /// Admits an input, or refuses it without calling `payload`. Nothing has changed if the user's
    /// `Eq` or `Ord` panics.
    #[inline]
    pub(crate) fn admit(
        &mut self,
        key: T::Key,
        weight: usize,
        rank: Option<R>,
        payload: impl FnOnce(Place) -> P,
    ) -> Result<Place, Refusal> {
        if !self.admitting {
            self.spend(key);
            return Err(Refusal::Closed);
        }
        let found = self.lanes.table.find(&key);
        // Lanes already in line have first call on the free slots.
        let direct = found.is_none()
            && self.limits.direct_calls
            && self.lanes.turns.len() < self.limits.in_flight - self.running;
        let held = found.map_or(Load::default(), |lane| self.lanes.all[lane].queue.load());
        if !direct && !self.room.admits(held, weight, &self.limits) {
            self.spend(key);
            self.make_way(found.filter(|_| !held.has_space(weight, self.limits.share)));
            return Err(Refusal::Full);
        }
        let lane = match found {
            Some(lane) => {
                self.spend(key);
                lane
            }
            None => self.lanes.open(key),
        };
        let serial = self.next_serial;
        if let Some(rank) = rank.filter(|_| !direct) {
            self.lanes.all[lane].queue.rank(serial, rank);
        }
        self.next_serial += 1;
        let payload = Some(payload(Place { lane, serial }));
        if direct {
            self.lanes.all[lane].direct = payload;
        } else {
            let deadline = self.now.saturating_add(self.limits.delay);
            self.lanes.all[lane].queue.push(Entry { serial, deadline, weight, payload });
        }
        self.settle(lane, held);
        Ok(Place { lane, serial })
    }

    /// Takes back an input whose caller left, unless it has been cut into a batch.
    pub(crate) fn withdraw(&mut self, place: Place) -> Option<P> {
        let queue = &mut self.lanes.all.get_mut(place.lane)?.queue;
        let held = queue.load();
        let payload = queue.remove(place.serial)?;
        self.settle(place.lane, held);
        Some(payload)
    }

    /// Whether there is a batch, and a slot for it, that no coming worker will take. Of those, the
    /// shell does not count on `out_of_reach`.
    #[inline]
    pub(crate) fn wants_worker(&self, out_of_reach: usize) -> bool {
        let coming = self.coming - out_of_reach;
        if coming >= self.limits.in_flight.saturating_sub(self.running) {
            return false;
        }
        if coming == 0 {
            return self.next_lane().is_some();
        }
        // A lane that may have several calls has work for a worker for each full batch.
        let full_batches = self.limits.batch.count.saturating_mul(coming + 1);
        coming < self.lanes.turns.len()
            || (!self.limits.one_call_per_lane && self.room.total.count >= full_batches)
    }

    /// Whether a batch could leave, and no worker at all is coming.
    pub(crate) fn is_stranded(&self) -> bool {
        self.coming == 0 && self.next_to_take().is_some()
    }

    /// Counts one more worker as coming. That is always safe, wanted or not.
    pub(crate) fn summon(&mut self) {
        self.coming += 1;
    }

    /// Stops counting a worker that was coming.
    pub(crate) fn dismiss(&mut self) {
        self.coming -= 1;
    }

    /// Cuts the next batch for a coming worker, handing its inputs to `each` in order. With no batch
    /// to send, or no slot for it, the worker is dismissed.
    #[inline(always)]
    pub(crate) fn take(&mut self, mut each: impl FnMut(P)) -> Option<LaneId> {
        self.dismiss();
        let id = self.next_to_take()?;
        // Whatever the lane still holds goes to the back of the line.
        self.lanes.stand(id, Standing::Resting);
        let lane = &mut self.lanes.all[id];
        let held = lane.queue.load();
        match lane.direct.take() {
            Some(payload) => each(payload),
            None => lane.queue.cut(self.limits.batch, each),
        }
        lane.running += 1;
        self.running += 1;
        self.settle(id, held);
        Some(id)
    }

    /// Frees the slot and the lane of a call that has ended, in whatever way.
    pub(crate) fn finish(&mut self, lane: LaneId) {
        self.running -= 1;
        self.lanes.all[lane].running -= 1;
        self.settle(lane, self.lanes.all[lane].queue.load());
    }

    /// Sets the time. It goes back only while no deadline is held: another runtime has another clock.
    pub(crate) fn tick(&mut self, now: Time) {
        self.now = if self.room.total.count == 0 { now } else { self.now.max(now) };
        self.promote(self.now);
    }

    /// Lets all that waits leave before its deadline.
    pub(crate) fn flush(&mut self) {
        self.flushed = self.next_serial;
        self.promote(Time::MAX);
    }

    /// Admits nothing more, and flushes.
    pub(crate) fn drain(&mut self) {
        self.admitting = false;
        self.flush();
    }

    /// Removes every input that no worker has taken.
    pub(crate) fn evict(&mut self) -> Vec<P> {
        let mut evicted = Vec::new();
        let mut id = 0;
        // Every lost worker comes here, and all but the first must find at once that nothing is left.
        while self.room.total.count > 0 || self.lanes.turns.len() > 0 {
            let lane = &mut self.lanes.all[id];
            let (held, before) = (lane.queue.load(), evicted.len());
            evicted.extend(lane.direct.take());
            let everything = Load { count: usize::MAX, weight: u128::MAX };
            lane.queue.cut(everything, |payload| evicted.push(payload));
            if evicted.len() > before {
                self.settle(id, held);
            }
            id += 1;
        }
        evicted
    }

    /// When [`tick`](Self::tick) will next change something.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.lanes.gathering.first().map(|first| first.0).filter(|&deadline| deadline < Time::MAX)
    }

    /// How many inputs [`take`](Self::take) would hand over at most, and whether waiting could add
    /// to them.
    #[inline]
    pub(crate) fn next_batch(&self) -> Option<(usize, bool)> {
        let lane = &self.lanes.all[self.next_to_take()?];
        let load = lane.queue.load();
        Some(match lane.direct {
            Some(_) => (1, false),
            None => (load.count.min(self.limits.batch.count), !load.reaches(self.limits.batch)),
        })
    }

    /// Whether a worker that is summoned now had better let others go first. With one lane, callers
    /// would fill its batch. With many, a worker that finishes would take it without being woken.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.running > 0
            && match self.limits.one_call_per_lane {
                true => self.coming < MAX_DAWDLERS,
                false => !self.room.total.reaches(self.limits.batch),
            }
    }

    /// What keeps a handle from being ready in the waiting mode, given the last call it made.
    pub(crate) fn hold(&self, last: Option<Place>) -> Option<Hold> {
        if !self.admitting || !self.room.total.reaches(self.limits.room) {
            return None;
        }
        if self.room.is_full(&self.limits) {
            return Some(Hold::Room);
        }
        let last = last?;
        let queue = &self.lanes.all.get(last.lane)?.queue;
        (queue.load().reaches(self.limits.share) && queue.contains(last.serial))
            .then_some(Hold::Share)
    }

    /// Whether a [`Hold::Share`] may have ended since this was last asked.
    pub(crate) fn share_eased(&mut self) -> bool {
        mem::take(&mut self.room.share_eased) || !self.admitting
    }

    /// Whether nothing more will be admitted, and all that was has finished.
    #[inline]
    pub(crate) fn is_drained(&self) -> bool {
        !self.admitting && self.lanes.len() == 0
    }

    pub(crate) fn key(&self, lane: LaneId) -> &T::Key {
        self.lanes.table.key(lane)
    }

    /// Hands over the keys that the last steps had no more use for.
    #[inline]
    pub(crate) fn take_spent(&mut self) -> Option<Spent<T::Key>> {
        mem::needs_drop::<T::Key>().then(|| mem::take(&mut self.spent))
    }

    /// How many inputs wait, calls run and lanes exist.
    pub(crate) fn census(&self) -> (usize, usize, usize) {
        (self.room.total.count, self.running, self.lanes.len())
    }

    #[inline]
    fn next_to_take(&self) -> Option<LaneId> {
        self.next_lane().filter(|_| self.running < self.limits.in_flight)
    }

    /// The lane whose batch leaves next. In a full room no batch can grow, so none waits.
    #[inline]
    fn next_lane(&self) -> Option<LaneId> {
        self.lanes.turns.first().or_else(|| {
            let &(_, _, lane) = self.lanes.gathering.first()?;
            self.room.is_full(&self.limits).then_some(lane)
        })
    }

    #[inline]
    fn spend(&mut self, key: T::Key) {
        if mem::needs_drop::<T::Key>() {
            self.spent.push(key);
        }
    }

    /// After a refusal, sends on the lane whose share was full, or else the oldest that gathers.
    /// Weights seldom meet a limit exactly, so a room can refuse calls without having reached it.
    #[cold]
    fn make_way(&mut self, over_share: Option<LaneId>) {
        if let Some(id) = over_share.or(self.lanes.gathering.first().map(|first| first.2)) {
            self.lanes.all[id].queue.hurry();
            self.settle(id, self.lanes.all[id].queue.load());
        }
    }

    fn promote(&mut self, until: Time) {
        while let Some(&(_, _, lane)) = self.lanes.gathering.first().filter(|it| it.0 <= until) {
            self.lanes.stand(lane, Standing::Due);
        }
    }

    /// Puts a lane where it belongs after a change, before which its queue held `held`.
    #[inline(always)]
    fn settle(&mut self, id: LaneId, held: Load) {
        let (lane, limits) = (&self.lanes.all[id], &self.limits);
        let load = lane.queue.load();
        self.room.update(held, load, limits);
        let standing = if lane.direct.is_some() {
            Standing::Due
        } else if load.count == 0 || (limits.one_call_per_lane && lane.running > 0) {
            Standing::Resting
        } else if limits.delay == 0 || load.reaches(limits.batch) || load.reaches(limits.share) {
            Standing::Due
        } else {
            let early =
                |oldest: &&Entry<P>| oldest.deadline > self.now && oldest.serial >= self.flushed;
            let oldest = lane.queue.oldest().filter(early);
            oldest
                .map_or(Standing::Due, |oldest| Standing::Gathering(oldest.deadline, oldest.serial))
        };
        let idle = standing == Standing::Resting && lane.running == 0;
        self.lanes.stand(id, standing);
        if idle {
            let key = self.lanes.remove(id);
            self.spend(key);
        }
    }
}
