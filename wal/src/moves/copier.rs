//! Copies frames byte for byte, checking each, so that every place in the shard stays what it was.

use super::arrival::Arrival;
use super::attempt::Attempt;
use crate::format::Point;
use crate::read::scan::{RUN_BYTES, Run, Scanner};
use crate::{Access, Result};

/// The target records its progress this often, and at the end of each segment.
const CHECKPOINT_BYTES: u64 = 16 << 20;
/// The fence goes up once no more than this was appended during a round of copying.
const SMALL_TAIL_BYTES: u64 = 128 << 10;
/// Or after this many rounds that gained nothing on the appends.
const MAX_FRUITLESS_ROUNDS: u32 = 8;

pub(super) struct Copier<'a> {
    attempt: &'a Attempt,
    pub(super) target: Arrival,
    /// Everything before this has been written to the target.
    at: Point,
    source: Option<Scanner>,
    buffer: Vec<u8>,
}

impl<'a> Copier<'a> {
    /// Starts just past what the target holds, if that really is what the source holds.
    pub(super) async fn resume(
        attempt: &'a Attempt,
        target: Arrival,
        start: Point,
    ) -> Result<Self> {
        let at = target.stored.synced;
        let mut copier = Self { attempt, target, at, source: None, buffer: Vec::new() };
        if !copier.is_prefix().await? {
            attempt.call(copier.target.rebuild(start)).await?;
            copier.at = start;
        }
        attempt.shared.state.lock().copied = copier.at.offset;
        Ok(copier)
    }

    /// Compares as much of the newest data as an opening would verify.
    async fn is_prefix(&mut self) -> Result<bool> {
        let held = self.at;
        let (mut at, end) = {
            let state = self.attempt.shared.state.lock();
            let (end, depth) = (state.watermark.point(), state.settings.verify_bytes);
            (state.segments.newest(held.segment, depth).unwrap_or(held), end)
        };
        while at < held {
            let Some(run) = self.read(&mut at, end).await? else { break };
            let within = run.frames.iter().take_while(|(start, _)| *start < held);
            let Some((last, header)) = within.last() else { break };
            at = header.end(*last);
            let bytes = &self.buffer[..(at.position - run.start.position) as usize];
            if !self.attempt.call(self.target.has(bytes, run.start)).await? {
                return Ok(false);
            }
        }
        Ok(at == held)
    }

    /// The frames at `at`, or `None` at `end`. It moves `at` past the end of a segment.
    async fn read(&mut self, at: &mut Point, end: Point) -> Result<Option<Run>> {
        let shared = &self.attempt.shared;
        while *at < end {
            let (folder, limit) = {
                let state = shared.state.lock();
                (state.folder.clone(), state.limit(at.segment, end))
            };
            if at.offset >= limit.offset {
                *at = at.next_segment();
                continue;
            }
            let read = async {
                let source = match self.source.take().filter(|open| open.segment == at.segment) {
                    Some(open) => open,
                    None => {
                        Scanner::open(&folder, shared.identity, at.segment, Access::Read).await?
                    }
                };
                self.source.insert(source).read(*at, limit, &mut self.buffer).await
            };
            return self.attempt.call(read).await.map(Some);
        }
        Ok(None)
    }

    /// Copies up to the present watermark, and says how many bytes that was.
    pub(super) async fn round(&mut self, checkpoints: bool) -> Result<u64> {
        let end = self.attempt.shared.state.lock().watermark.point();
        let (mut at, mut copied) = (self.at, 0);
        while let Some(run) = self.read(&mut at, end).await? {
            let recorded = self.target.stored.synced;
            let due = at.segment > recorded.segment
                || at.position >= recorded.position + CHECKPOINT_BYTES;
            if checkpoints && due {
                self.attempt.call(self.target.checkpoint(at)).await?;
            }
            let bytes = &self.buffer[..run.bytes()];
            self.attempt.call(self.target.write(bytes, at, &self.attempt.shared.executor)).await?;
            at = run.end;
            copied += run.bytes() as u64;
            self.attempt.shared.state.lock().copied = at.offset;
        }
        self.at = at;
        Ok(copied)
    }

    /// Copies until little is left, and until the target has as much space secured as the source,
    /// so that appends wait for neither.
    pub(super) async fn catch_up(&mut self) -> Result<()> {
        let (mut previous, mut fruitless) = (u64::MAX, 0);
        loop {
            let copied = self.round(true).await?;
            if copied <= SMALL_TAIL_BYTES && !self.secure_space().await? {
                return Ok(());
            }
            fruitless += u32::from(copied >= previous);
            previous = copied;
            if fruitless > MAX_FRUITLESS_ROUNDS {
                return Ok(());
            }
        }
    }

    /// Says whether there was anything to do.
    async fn secure_space(&mut self) -> Result<bool> {
        let mut worked = false;
        for number in [self.at.segment, self.at.segment + 1] {
            let goal = self.attempt.shared.state.lock().segments.room(number).here;
            while let size = self.target.segments.room(number).here
                && size < goal
            {
                let next = goal.min(size + RUN_BYTES as u64);
                self.attempt.call(self.target.extend(number, next)).await?;
                worked = true;
            }
        }
        Ok(worked)
    }
}
