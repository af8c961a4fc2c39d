//! A commit in the making: runs `step`, and keeps an input that fails from leaving a trace.

use std::time::SystemTime;

use bytes::Bytes;
use smallvec::SmallVec;

use super::fold::{Fold, Pace, Slot, replay};
use crate::codec::buffer::{buffer, exact};
use crate::codec::{self, Value};
use crate::error::catch_panic;
use crate::limits::PAGE_BYTES;
use crate::store::{Commit, StoredEntry};
use crate::{Context, Error, Write};

pub(super) struct Draft<'a, S, I, O> {
    fold: &'a Fold<'a, S, I, O>,
    pace: Pace,
    /// The commit's time, as `step` is given it.
    time: SystemTime,
    /// Made at first need, so that replays need no state, and again after an input spoils it.
    state: Option<Result<S, Error>>,
    /// At [`Pace::Careful`], the state after the latest good input.
    checkpoint: Option<Bytes>,
    /// The writes that get entries, and where each one's payload starts.
    accepted: SmallVec<(&'a Write<I>, usize), 4>,
    payloads: Vec<u8>,
}

impl<'a, S: Value + Default, I: Value, O: Value> Draft<'a, S, I, O> {
    pub(super) fn new(fold: &'a Fold<'a, S, I, O>, pace: Pace) -> Self {
        Self {
            fold,
            pace,
            time: fold.stamp.time_after(fold.base).into(),
            state: None,
            checkpoint: None,
            accepted: SmallVec::with_capacity(fold.writes.len()),
            payloads: buffer(fold.writes.len()),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.payloads.len() >= PAGE_BYTES
    }

    /// The index of the newest entry.
    pub(super) fn last_index(&self) -> usize {
        self.accepted.len() - 1
    }

    /// Adds an entry for `write`. The outer error ends the fold; the inner one is the write's own.
    pub(super) fn apply(
        &mut self,
        write: &'a Write<I>,
    ) -> Result<Result<Slot<I, O>, Error>, Error> {
        let start = self.payloads.len();
        let at = self.context(self.accepted.len());
        let outcome = match codec::append_input(&mut self.payloads, &write.input) {
            Ok(()) if self.pace == Pace::Hopeful => Ok(self.step(&write.input, at)?),
            Ok(()) => self.step(&write.input, at),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(_) => self.accepted.push((write, start)),
            Err(_) => self.payloads.truncate(start),
        }
        Ok(outcome.map(|outcome| Slot::New { at, outcome }))
    }

    /// Answers a write whose id is that of the drafted entry at `index`.
    pub(super) fn repeat(&self, index: usize, write: &Write<I>) -> Result<Slot<I, O>, Error> {
        let end = self.accepted.get(index + 1).map_or(self.payloads.len(), |(_, start)| *start);
        let payload = Bytes::copy_from_slice(&self.payloads[self.accepted[index].1..end]);
        let drafted = self.entry(index, payload);
        match replay(&drafted, write)? {
            Slot::Replay(entry) => Ok(Slot::Repeat(entry)),
            _ => Err(Error::Mismatch { position: drafted.position }),
        }
    }

    pub(super) fn into_commit(mut self) -> Result<Option<Commit>, Error> {
        if self.accepted.is_empty() {
            return Ok(None);
        }
        let state = match self.checkpoint.take() {
            Some(checkpoint) => checkpoint,
            None => codec::encode(&self.take_state()?)?,
        };
        // One allocation for all payloads, exactly sized because a store may keep it.
        let mut payloads = exact(std::mem::take(&mut self.payloads));
        let entry =
            |(index, (_, start)): (_, &(_, _))| self.entry(index, payloads.split_off(*start));
        let mut entries: Vec<_> = self.accepted.iter().enumerate().rev().map(entry).collect();
        entries.reverse();
        let Fold { rules, key, base, stamp, .. } = *self.fold;
        let length = self.context(entries.len()).position;
        let record = stamp.record(base, length, rules.schema.version, state);
        Ok(Some(Commit { key: key.clone(), expected: base.extent.fence, record, entries }))
    }

    /// Takes the state and puts it back only on success, so a spoilt one is never used.
    fn step(&mut self, input: &I, at: Context) -> Result<O, Error> {
        let mut state = self.take_state()?;
        let outcome = self.run_step(&mut state, input, at)?;
        codec::append_outcome(&mut self.payloads, &outcome)?;
        if self.pace == Pace::Careful {
            self.checkpoint = Some(codec::encode(&state)?);
        }
        self.state = Some(Ok(state));
        Ok(outcome)
    }

    /// The state after the accepted writes. A failure to make it is kept, as it would only recur.
    fn take_state(&mut self) -> Result<S, Error> {
        let state = self.state.take().unwrap_or_else(|| self.restore());
        state.inspect_err(|error| self.state = Some(Err(error.clone())))
    }

    fn restore(&self) -> Result<S, Error> {
        if let Some(checkpoint) = &self.checkpoint {
            return codec::decode(checkpoint);
        }
        let mut state = self.fold.rules.schema.state(self.fold.base)?.unwrap_or_default();
        for (index, (write, _)) in self.accepted.iter().enumerate() {
            self.run_step(&mut state, &write.input, self.context(index))?;
        }
        Ok(state)
    }

    fn run_step(&self, state: &mut S, input: &I, at: Context) -> Result<O, Error> {
        catch_panic(|| (self.fold.rules.step)(state, input, at))
            .map_err(|message| Error::Panicked(message.into()))
    }

    fn context(&self, index: usize) -> Context {
        Context::new(self.fold.base.extent.fence.length + index as u64, self.time)
    }

    fn entry(&self, index: usize, payload: Bytes) -> StoredEntry {
        let Fold { base, stamp, .. } = *self.fold;
        StoredEntry {
            position: self.context(index).position,
            commit: stamp.commit,
            time: stamp.time_after(base),
            id: self.accepted[index].0.id.clone(),
            payload,
        }
    }
}
