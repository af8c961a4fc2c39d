//! Group commit: take all that has gathered, write it, sync it, answer.

use tokio::time::Instant;

use super::Shared;
use super::pace::{self, Linger};
use super::queue::{Chunk, Waiters};
use super::shared::Duty;
use super::state::State;
use crate::Result;
use crate::disk::Handle;

/// A chunk on its way to the disk, with a descriptor that nobody else uses meanwhile.
#[derive(Debug)]
pub(super) struct Flush {
    chunk: Chunk,
    writer: Handle,
    life: u32,
    synced: u64,
}

/// A flusher's life: it ends when it finds nothing to write.
pub(super) async fn run(duty: Duty) {
    let shared = &duty.shared;
    while let Some(mut flush) = shared.update(State::next_flush) {
        let began = Instant::now();
        let outcome = flush.write(shared).await;
        let took = began.elapsed();
        let linger = shared.update(|state| {
            let answered = state.finish_flush(flush, outcome);
            let may_spin = shared.executor.has_threads();
            may_spin.then(|| state.pace.linger(answered, took, &shared.gathered)).flatten()
        });
        if let Some(Linger(limit)) = linger {
            pace::spin(&shared.gathered, limit);
        }
    }
    duty.finish();
}

/// The one flush of a blocking caller that volunteered.
pub(super) async fn once(duty: Duty, mut flush: Flush) {
    let outcome = flush.write(&duty.shared).await;
    duty.shared.update(|state| {
        state.finish_flush(flush, outcome);
        state.dismiss_flusher();
    });
    duty.finish();
}

impl Flush {
    async fn write(&mut self, shared: &Shared) -> Result<()> {
        self.chunk.seal(shared.identity, self.life, self.synced);
        self.writer.write(self.chunk.bytes(), self.chunk.start.position).await?;
        self.writer.sync().await
    }
}

impl State {
    /// Whether to start another flusher, which then counts as running.
    #[inline]
    pub(super) fn hire_flusher(&mut self) -> bool {
        self.pace.hire(self.queue.next_bytes(), self.settings.max_flushes)
    }

    /// A flush for the calling thread, if the shard has no flusher.
    pub(super) fn volunteer(&mut self) -> Option<Flush> {
        self.pace.hire(self.queue.next_bytes(), 1).then(|| self.next_flush())?
    }

    fn next_flush(&mut self) -> Option<Flush> {
        let worthwhile = self.pace.begin_flush(self.queue.next_bytes());
        let Some((chunk, waiters)) = worthwhile.then(|| self.queue.pop()).flatten() else {
            self.dismiss_flusher();
            return None;
        };
        if self.queue.is_empty() {
            self.allocator.cut();
        }
        self.watermark.start(chunk.end(), waiters);
        let segment = self.segments.get_mut(chunk.start.segment);
        let writer = segment.and_then(|segment| segment.writers.pop());
        let writer = writer.expect("an unsynced segment has a descriptor for each flusher");
        Some(Flush { chunk, writer, life: self.life, synced: self.watermark.point().offset })
    }

    fn dismiss_flusher(&mut self) {
        self.pace.dismiss();
        self.note_if_drained();
    }

    /// Returns how many appends it acknowledged.
    fn finish_flush(&mut self, flush: Flush, outcome: Result<()>) -> u64 {
        let Flush { chunk, writer, .. } = flush;
        self.pace.end_flush();
        if let Err(cause) = outcome {
            self.stop(cause);
            return 0;
        }
        self.syncs += 1;
        if let Some(segment) = self.segments.get_mut(chunk.start.segment) {
            segment.writers.push(writer);
        }
        let (appends, before) = (self.appends, self.watermark.point());
        self.watermark.synced(chunk.end());
        while let Some(waiters) = self.watermark.advance() {
            self.appends += waiters.appends;
            self.answer(waiters, Ok(0));
        }
        for passed in before.segment..self.watermark.point().segment {
            self.segments.get_mut(passed).into_iter().for_each(|it| it.writers.clear());
            self.effects.chores = true;
        }
        self.effects.chores |= std::mem::take(&mut self.keeper_asleep);
        self.effects.progress = true;
        self.queue.recycle(chunk);
        self.admit_parked();
        self.appends - appends
    }

    pub(super) fn answer(&mut self, waiters: Waiters, outcome: Result<u64>) {
        self.admission.release(waiters.bytes);
        let own = |(ticket, offset)| (ticket, outcome.clone().map(|_| offset));
        self.effects.answers.extend(waiters.unparked.into_iter().map(own));
        self.effects.answers.push((waiters.ticket, outcome));
    }
}
