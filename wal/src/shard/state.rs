//! Everything about a shard that changes, under its one lock.

use std::ops::Range;
use std::sync::Arc;

use super::Segments;
use super::pace::Pace;
use super::queue::{Parked, Queue, Waiters};
use super::shared::Effects;
use crate::builder::Settings;
use crate::cores::admission::Admission;
use crate::cores::allocator::Allocator;
use crate::cores::cursors::Cursors;
use crate::cores::fence::Fence;
use crate::cores::pins::Pins;
use crate::cores::watermark::Watermark;
use crate::disk::Folder;
use crate::format::stored::{Address, ShardState};
use crate::format::{Identity, Point};
use crate::read::scan::Limit;
use crate::ticket::{Ticket, Wait};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) admission: Admission<Parked>,
    pub(crate) allocator: Allocator,
    pub(crate) watermark: Watermark<Waiters>,
    pub(crate) cursors: Cursors,
    pub(crate) pins: Pins,
    pub(crate) fence: Fence,
    pub(crate) destination: Address,
    /// The offset up to which the present move has copied.
    pub(crate) copied: u64,
    pub(crate) home: Address,
    pub(crate) owner: String,

    pub(crate) settings: Settings,
    pub(crate) folder: Folder,
    pub(crate) segments: Segments,
    pub(crate) life: u32,
    /// The first retained offset.
    pub(crate) first: u64,
    pub(crate) trim_request: u64,
    pub(crate) phase: Phase,
    pub(crate) failure: Option<Arc<Error>>,

    pub(super) queue: Queue,
    pub(super) pace: Pace,
    /// Those who wait for the next write of the state file.
    pub(super) save: Option<Arc<Ticket>>,
    /// The keeper has no timer set, so the next flush must wake it.
    pub(super) keeper_asleep: bool,
    pub(super) spare_bytes: u64,
    pub(super) appends: u64,
    pub(super) syncs: u64,
    pub(crate) effects: Effects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Open,
    Closing,
    Closed,
}

/// Where to read on the way to an offset.
#[derive(Debug)]
pub(crate) struct Extent {
    pub(crate) folder: Folder,
    pub(crate) start: Point,
    pub(crate) limit: Limit,
}

impl State {
    pub(crate) fn new(
        folder: Folder,
        home: Address,
        stored: ShardState,
        segments: Segments,
        settings: Settings,
    ) -> Self {
        Self {
            admission: Admission::new(settings.max_waiting_bytes as u64),
            allocator: Allocator::new(stored.synced),
            watermark: Watermark::new(stored.synced),
            cursors: stored.cursors,
            pins: Pins::default(),
            fence: stored.fence,
            destination: stored.destination,
            copied: 0,
            owner: stored.owner,
            home,
            settings,
            folder,
            segments,
            life: stored.life,
            first: stored.first,
            trim_request: 0,
            phase: Phase::Open,
            failure: None,
            queue: Queue::default(),
            pace: Pace::default(),
            save: None,
            keeper_asleep: false,
            spare_bytes: 0,
            appends: 0,
            syncs: 0,
            effects: Effects::default(),
        }
    }

    /// What the state file would say if it were written now.
    pub(crate) fn stored(&self, identity: Identity) -> ShardState {
        ShardState {
            identity,
            life: self.life,
            closed: self.phase == Phase::Closed,
            first: self.first,
            live: self.segments.live(),
            synced: self.watermark.point(),
            fence: self.fence.durable(),
            destination: self.destination.clone(),
            cursors: self.cursors.clone(),
            owner: self.owner.clone(),
        }
    }

    pub(crate) fn offsets(&self) -> Range<u64> {
        self.first..self.watermark.point().offset
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(Error::Stopped(cause.clone())))
    }

    /// Whether the state file may still change.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.check_running()?;
        if self.phase == Phase::Open { Ok(()) } else { Err(Error::Closed) }
    }

    /// Gives the first retained offset once all changes so far are durable.
    pub(crate) fn request_save(&mut self) -> Wait {
        if let Err(error) = self.check_writable() {
            return Ticket::resolved(Err(error)).wait();
        }
        self.effects.chores = true;
        self.save.get_or_insert_default().clone().wait()
    }

    /// Whether `offset` can be read; false at the watermark.
    pub(crate) fn has_record(&self, offset: u64) -> Result<bool> {
        let Range { start: first, end: watermark } = self.offsets();
        if self.phase == Phase::Closed {
            Err(Error::Closed)
        } else if offset < first {
            Err(Error::Trimmed { first })
        } else if offset > watermark {
            Err(Error::BeyondWatermark { watermark })
        } else {
            Ok(offset < watermark)
        }
    }

    pub(crate) fn locate(&self, offset: u64, hint: Option<Point>) -> Result<Option<Extent>> {
        Ok(self.has_record(offset)?.then(|| {
            let start = self.segments.seek(offset, hint);
            let limit = self.limit(start.segment, self.watermark.point());
            Extent { folder: self.folder.clone(), start, limit }
        }))
    }

    pub(crate) fn limit(&self, segment: u64, end: Point) -> Limit {
        Limit { retained: self.first, ..self.segments.limit(segment, end) }
    }

    pub(super) fn drain(&mut self) {
        let refused = self.admission.drain(!self.fence.admits());
        self.refuse(refused, &Error::Closed);
        self.effects.progress = true;
        self.effects.chores = true;
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.admission.is_drained()
    }

    /// Ends all writing for good, and tells everyone who waits. Returns the first cause.
    pub(crate) fn stop(&mut self, cause: Error) -> Arc<Error> {
        let cause = self.failure.get_or_insert_with(|| Arc::new(cause)).clone();
        for waiters in self.watermark.fail() {
            self.answer(waiters, Err(Error::Unknown(cause.clone())));
        }
        let stopped = Error::Stopped(cause.clone());
        for waiters in self.queue.abandon() {
            self.answer(waiters, Err(stopped.clone()));
        }
        let parked = self.admission.evict_all();
        self.refuse(parked, &stopped);
        if let Some(save) = self.save.take() {
            self.effects.answers.push((save, Err(stopped)));
        }
        self.effects.progress = true;
        self.effects.chores = true;
        cause
    }
}
