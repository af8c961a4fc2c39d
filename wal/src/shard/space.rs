//! Secures space ahead of the head, by reusing a trimmed segment's file or writing zeros.
//!
//! Overwriting blocks that exist cannot run out of space, and its sync has no metadata to write.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::keeper::Keeper;
use super::segments::open_writers;
use super::state::State;
use super::{Segment, Shared};
use crate::disk::{Folder, Handle};
use crate::format::frame::HEADER_BYTES;
use crate::format::segment_name;
use crate::{Access, Error, Result};

const BLOCK_BYTES: u64 = 4 << 10;
const FIRST_SEGMENT_BYTES: u64 = 64 << 10;
/// Zeros are synced this many at a time, so that no flush or acknowledgement waits long for them.
const STEP_BYTES: u64 = 1 << 20;
const MAX_SPARES: usize = 4;
/// If segments last this long, starting one costs next to nothing, and they are large enough.
const LONG_ENOUGH: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Space {
    /// The numbers and sizes of trimmed segments whose files are still there.
    spares: Vec<(u64, u64)>,
    building: Option<Building>,
    /// The last attempt failed, so the next waits until an append needs it or a file is freed.
    starved: bool,
    last_published: Option<Instant>,
}

/// A segment that should be made, or made larger while it is still empty.
#[derive(Clone, Copy, Debug)]
struct Want {
    number: u64,
    is_live: bool,
    /// The size that the first parked append needs, if one waits for this segment.
    need: Option<u64>,
    goal: u64,
}

#[derive(Debug)]
struct Building {
    want: Want,
    file: Handle,
    size: u64,
}

impl Space {
    pub(super) fn add_spares(&mut self, freed: Vec<(u64, u64)>) {
        self.starved &= freed.is_empty();
        self.spares.extend(freed);
        self.spares.sort_by_key(|(_, size)| *size);
    }

    /// Removes every file outside the live range.
    pub(crate) async fn clear(&mut self, folder: &Folder) {
        let unfinished = self.building.take().filter(|building| !building.want.is_live);
        let spares = self.spares.drain(..).map(|(number, _)| number);
        for number in spares.chain(unfinished.map(|building| building.want.number)) {
            discard(folder, number).await;
        }
    }

    fn bytes(&self) -> u64 {
        let unfinished = self.building.iter().filter(|building| !building.want.is_live);
        self.spares.iter().map(|(_, size)| *size).chain(unfinished.map(|it| it.size)).sum()
    }
}

/// A file outside the live range that cannot be removed now is removed at the next opening.
async fn discard(folder: &Folder, number: u64) {
    let _ = folder.remove(&segment_name(number)).await;
}

impl State {
    fn want(&self, space: &Space) -> Option<Want> {
        let head = self.allocator.head();
        let room = self.segments.room(head.segment);
        let blocked = self.admission.next_up().map(|(_, size, _)| size);
        let blocked = blocked.filter(|size| self.allocator.find(*size, room).is_none());
        let need = blocked.map(|size| (size + HEADER_BYTES as u64).next_multiple_of(BLOCK_BYTES));
        let number = head.segment + u64::from(head.position > 0);
        let is_live = self.segments.get(number).is_some();
        let due = head.position > 0 && (head.position >= room.here / 2 || !space.spares.is_empty());
        let ahead = due && !is_live && !space.starved && !self.admission.is_draining();
        if !self.fence.admits() || (need.is_none() && !ahead) {
            return None;
        }
        let largest = self.settings.segment_bytes - self.settings.segment_bytes % BLOCK_BYTES;
        let parked = self.admission.parked_sizes().take(1 << 16).sum();
        let lasted = space.last_published.is_some_and(|at| at.elapsed() >= LONG_ENOUGH);
        let spare = space.spares.last().filter(|_| lasted).map(|(_, size)| *size);
        let usual =
            spare.unwrap_or(2 * room.here).max(parked).max(FIRST_SEGMENT_BYTES).min(largest);
        let goal = usual.next_multiple_of(BLOCK_BYTES).max(need.unwrap_or(0));
        Some(Want { number, is_live, need, goal })
    }
}

impl Keeper {
    /// Takes one step towards the next segment, or else removes one surplus file. Says whether it
    /// did anything.
    pub(super) async fn tend_space(&mut self, shared: &Arc<Shared>, dormant: bool) -> Result<bool> {
        let space = &mut self.space;
        let want = {
            let mut state = shared.state.lock();
            state.spare_bytes = space.bytes();
            space.building.is_none().then(|| state.want(space)).flatten()
        };
        let keep = if dormant { 0 } else { MAX_SPARES };
        let outsized = |(_, size): &mut (u64, u64)| *size > shared.settings.segment_bytes;
        let needed = |size| want.is_some_and(|want| want.goal >= size / 2);
        if let Some((number, _)) = space.spares.pop_if(|it| outsized(it) && !needed(it.1)) {
            discard(&self.folder, number).await;
        } else if let Some(want) = want {
            match self.begin(want).await {
                Ok(building) => self.space.building = Some(building),
                Err(error) => self.give_up(shared, want, &error).await,
            }
        } else if let Some(building) = space.building.take() {
            self.build(shared, building).await?;
        } else if space.spares.len() > keep {
            discard(&self.folder, space.spares.remove(0).0).await;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    async fn begin(&mut self, mut want: Want) -> Result<Building> {
        let name = segment_name(want.number);
        if !want.is_live
            && let Some((spare, _)) = self.space.spares.pop()
        {
            match self.folder.rename(&segment_name(spare), &name).await {
                Err(error) if error.is_not_found() => {}
                renamed => renamed?,
            }
        }
        let mut file = self.folder.open(&name, Access::Create).await?;
        let size = file.size().await?;
        if size < want.goal {
            // Half of what is free at most, so that the disk's other users are not starved for a
            // segment that may never fill.
            let free = self.folder.free_space().await?;
            let least = want.need.unwrap_or(BLOCK_BYTES);
            if size.saturating_add(free) < least {
                return Err(Error::Full);
            }
            let share = size.saturating_add(free / 2) / BLOCK_BYTES * BLOCK_BYTES;
            want.goal = want.goal.min(share).max(least);
        }
        Ok(Building { want, file, size })
    }

    /// Nothing relies on the file yet, so only a failed sync is fatal.
    async fn build(&mut self, shared: &Arc<Shared>, mut building: Building) -> Result<()> {
        let Building { want, file, size } = &mut building;
        if *size < want.goal {
            let next = want.goal.min(*size + STEP_BYTES);
            match file.write_zeros(*size, next).await {
                Ok(()) => *size = next,
                Err(Error::Full) if *size >= want.need.unwrap_or(BLOCK_BYTES) => want.goal = *size,
                Err(error) => {
                    let want = *want;
                    drop(building);
                    self.give_up(shared, want, &error).await;
                    return Ok(());
                }
            }
            file.sync().await?;
        }
        if *size < want.goal {
            self.space.building = Some(building);
            return Ok(());
        }
        let (want, segment) = (*want, Segment::new(*size));
        drop(building);
        self.publish(shared, want, segment).await
    }

    /// The file's name, then the live range, are durable before any offset is given a place in it.
    async fn publish(&mut self, shared: &Arc<Shared>, want: Want, mut new: Segment) -> Result<()> {
        if !want.is_live {
            match open_writers(&self.folder, want.number, shared.settings.max_flushes).await {
                Ok(writers) => new.writers = writers,
                Err(error) => {
                    self.give_up(shared, want, &error).await;
                    return Ok(());
                }
            }
            self.folder.sync().await?;
            self.save(shared, 1).await?;
        }
        self.space.starved = false;
        self.space.last_published = Some(Instant::now());
        shared.update(|state| {
            match state.segments.get_mut(want.number) {
                Some(grown) => grown.size = new.size,
                None if want.is_live => {}
                None => state.segments.push(new),
            }
            state.admit_parked();
        });
        Ok(())
    }

    /// Frees what it can for another attempt. With nothing to free, the appends that wait fail.
    async fn give_up(&mut self, shared: &Arc<Shared>, want: Want, error: &Error) {
        if !want.is_live {
            discard(&self.folder, want.number).await;
        }
        self.space.starved = true;
        if want.need.is_none() {
            return;
        }
        if matches!(error, Error::Full) && !self.space.spares.is_empty() {
            return self.space.clear(&self.folder).await;
        }
        shared.update(|state| {
            let frees_more = matches!(error, Error::Full) && state.retire_head();
            if !frees_more && state.want(&self.space).is_some() {
                let parked = state.admission.evict_all();
                state.refuse(parked, error);
            }
        });
    }
}
