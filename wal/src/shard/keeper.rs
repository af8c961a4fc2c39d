//! The shard's one background task: saves its state, trims it, secures space and closes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Shared;
use super::shared::Duty;
use super::space::Space;
use super::state::Phase;
use crate::disk::Folder;
use crate::format::stored::{ShardState, Stored};
use crate::format::twin::Twin;
use crate::ticket::Answer;
use crate::{Error, Result};

/// After this long without a flush, the watermark is recorded, since no later frame has done so.
const IDLE: Duration = Duration::from_millis(200);
/// Under load it is recorded this often, for a file that is cut short loses its later frames too.
const RECORD_EVERY: Duration = Duration::from_secs(1);
/// After this long, memory and files kept for speed are given back.
const DORMANT: Duration = Duration::from_secs(10);

/// The files that only one task may change at a time.
#[derive(Debug)]
pub(crate) struct Keeper {
    pub(crate) folder: Folder,
    pub(crate) twin: Twin,
    /// What the state file says.
    pub(crate) saved: ShardState,
    saved_at: Instant,
    pub(crate) space: Space,
}

pub(super) async fn run(duty: Duty) {
    let shared = &duty.shared;
    let (mut seen, mut since) = (None, Instant::now());
    loop {
        let mut keeper = shared.keeper.lock().await;
        let (offsets, finished) = {
            let mut state = shared.state.lock();
            state.keeper_asleep = false;
            let closing = state.phase == Phase::Closing && state.is_drained();
            (Some(state.offsets()), closing && !state.pace.is_writing())
        };
        if finished {
            let outcome = keeper.close(shared).await;
            shared.closed.resolve(outcome);
            break;
        }
        if seen != offsets {
            (seen, since) = (offsets, Instant::now());
        }
        let quiet = since.elapsed();
        let busy = keeper.step(shared, quiet).await.unwrap_or_else(|cause| {
            shared.stop(cause);
            false
        });
        drop(keeper);
        if busy {
            continue;
        }
        // While the shard is in use a timer brings the keeper back; then the next flush does.
        let changed = {
            let mut state = shared.state.lock();
            state.keeper_asleep = quiet >= IDLE;
            seen != Some(state.offsets())
        };
        match [IDLE, DORMANT].into_iter().find(|period| quiet < *period) {
            _ if changed && quiet >= IDLE => {}
            Some(period) => drop(timeout_at(since + period, shared.chores.notified()).await),
            None => shared.chores.notified().await,
        }
    }
    duty.finish();
}

impl Keeper {
    pub(crate) fn new(folder: Folder, twin: Twin, saved: ShardState) -> Self {
        Self { folder, twin, saved, saved_at: Instant::now(), space: Space::default() }
    }

    /// Does a bounded amount of work, and says whether more is waiting. An error stops the shard.
    async fn step(&mut self, shared: &Arc<Shared>, quiet: Duration) -> Result<bool> {
        if shared.state.lock().failure.is_some() {
            return Ok(false);
        }
        let (freed, due) = shared.update(|state| {
            if quiet >= DORMANT {
                state.queue.free_buffers();
                state.retire_head();
            }
            let freed = state.trim();
            let behind =
                (state.first, state.watermark.point()) != (self.saved.first, self.saved.synced);
            let is_time = quiet >= IDLE || self.saved_at.elapsed() >= RECORD_EVERY;
            (freed, state.fence.admits() && (state.save.is_some() || (behind && is_time)))
        });
        if due || !freed.is_empty() {
            self.save(shared, 0).await?;
        }
        // Only now that the live range durably excludes them may their files change.
        self.space.add_spares(freed);
        self.tend_space(shared, quiet >= DORMANT).await
    }

    /// Writes the state file, with `new_segments` more in the live range than are in use yet.
    pub(crate) async fn save(&mut self, shared: &Arc<Shared>, new_segments: u64) -> Result<()> {
        let (mut stored, ticket) = {
            let mut state = shared.state.lock();
            state.check_running()?;
            if state.save.is_some() {
                state.raise_first();
            }
            // At the fence the target's copy of the cursors is taken, so later changes are confirmed
            // only by whichever home the shard has next.
            let is_home = state.fence.admits() || state.phase == Phase::Closed;
            (state.stored(shared.identity), state.save.take_if(|_| is_home))
        };
        stored.live.end += new_segments;
        let answer = ticket.map(Answer::new);
        let written = self.twin.write(&stored.encode()).await.map_err(|cause| shared.stop(cause));
        if let Some(answer) = answer {
            answer.give(written.clone().map(|()| stored.first));
        }
        (self.saved, self.saved_at) = (stored, Instant::now());
        written
    }

    async fn close(&mut self, shared: &Arc<Shared>) -> Result<u64> {
        shared.update(|state| {
            state.phase = Phase::Closed;
            state.effects.progress = true;
            if state.failure.is_none() {
                self.space.add_spares(state.trim());
            }
        });
        let saved = self.save(shared, 0).await;
        if saved.is_ok() {
            self.space.clear(&self.folder).await;
        }
        self.folder.unlock().await;
        match saved {
            Err(Error::Unknown(cause)) => Err(Error::Stopped(cause)),
            other => other.map(|()| 0),
        }
    }
}
