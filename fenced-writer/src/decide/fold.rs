//! Turns a record and a batch into a commit, and a tentative answer for each write.

use std::time::SystemTime;

use bytes::Bytes;
use foldhash::HashMap;

use crate::codec::{self, Value};
use crate::error::catch_panic;
use crate::limits::PAGE_BYTES;
use crate::schema::Schema;
use crate::store::{Commit, Micros, Record, StoredEntry};
use crate::{CommitId, Context, Entry, Error, Extent, Fence, InputId, Key, Write};

pub(crate) type Step<S, I, O> = Box<dyn Fn(&mut S, &I, Context) -> O + Send + Sync>;

/// What the user supplied.
pub(crate) struct Rules<S, I, O> {
    pub(crate) step: Step<S, I, O>,
    pub(crate) schema: Schema<S>,
}

/// What a commit needs from outside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(crate) commit: CommitId,
    pub(crate) now: Micros,
}

impl Stamp {
    /// The record that follows `base`, with a log of `length`.
    pub(super) fn record(self, base: &Record, length: u64, version: u32, state: Bytes) -> Record {
        let extent = Extent { fence: Fence { length, commit: self.commit }, ..base.extent };
        Record { extent, time: self.time_after(base), version, state }
    }

    fn time_after(self, base: &Record) -> Micros {
        self.now.max(base.time)
    }
}

/// What becomes of one write.
#[derive(Clone, Debug)]
pub(super) enum Slot<I, O> {
    /// It gets a new entry, if the commit lands.
    New { at: Context, outcome: O },
    /// It repeats a write that gets a new entry, if the commit lands.
    Repeat(Box<Entry<I, O>>),
    /// It repeats an entry that the store showed.
    Replay(Box<Entry<I, O>>),
    /// The store showed other content under its id.
    Taken { position: u64 },
    /// It fails, if the commit lands or there is none.
    Failed(Box<Error>),
}

/// The slots of the first writes of a batch (all of them, unless they overfill one commit).
pub(super) struct Plan<I, O> {
    pub(super) slots: Vec<Slot<I, O>>,
    pub(super) commit: Option<Commit>,
}

/// How often the state is encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Once, at the end. An input that spoils the state spoils the whole fold.
    Fast,
    /// After each input, so that one that spoils the state can be undone alone.
    Careful,
}

/// Everything that a fold reads.
pub(super) struct Fold<'a, S, I, O> {
    pub(super) rules: &'a Rules<S, I, O>,
    pub(super) key: &'a Key,
    pub(super) base: &'a Record,
    /// The stored entries that share an id with a write.
    pub(super) known: &'a [StoredEntry],
    pub(super) writes: &'a [Write<I>],
    /// Why the write at an index must not get a new entry.
    pub(super) withheld: &'a dyn Fn(usize) -> Option<Error>,
    pub(super) stamp: Stamp,
}

impl<S: Value + Default, I: Value, O: Value> Fold<'_, S, I, O> {
    /// Fails if the record is unusable, or if an input spoils a [`Pace::Fast`] fold.
    pub(super) fn run(&self, pace: Pace) -> Result<Plan<I, O>, Error> {
        self.rules.schema.check(self.base)?;
        let mut draft = Draft::new(self);
        let mut slots = Vec::with_capacity(self.writes.len());
        let mut seen: HashMap<&InputId, Seen> =
            self.known.iter().map(|entry| (&entry.id, Seen::Stored(entry))).collect();
        seen.reserve(self.writes.len() - 1);

        for (index, write) in self.writes.iter().enumerate() {
            if draft.is_full() {
                break;
            }
            let slot = match (write.check(self.key), seen.get(&write.id)) {
                (Err(error), _) => Err(error),
                (Ok(()), Some(Seen::Stored(entry))) => replay(entry, write),
                (Ok(()), Some(Seen::Drafted(entry))) => draft.repeat(*entry, write),
                (Ok(()), None) => match (self.withheld)(index) {
                    Some(error) => Err(error),
                    None => draft.apply(write, pace)?,
                },
            };
            // Nothing can repeat the last write, so a batch of one never allocates the map.
            if matches!(slot, Ok(Slot::New { .. })) && index + 1 < self.writes.len() {
                seen.insert(&write.id, Seen::Drafted(draft.entries.len() - 1));
            }
            slots.push(slot.unwrap_or_else(|error| Slot::Failed(Box::new(error))));
        }
        Ok(Plan { slots, commit: draft.into_commit()? })
    }
}

/// Where an id was first met.
enum Seen<'a> {
    Stored(&'a StoredEntry),
    Drafted(usize),
}

fn replay<I: Value, O: Value>(stored: &StoredEntry, write: &Write<I>) -> Result<Slot<I, O>, Error> {
    let entry = Entry::try_from(stored)?;
    if codec::same(&entry.input, &write.input) {
        return Ok(Slot::Replay(Box::new(entry)));
    }
    Ok(Slot::Taken { position: entry.position })
}

/// A commit in the making.
struct Draft<'a, S, I, O> {
    fold: &'a Fold<'a, S, I, O>,
    /// The commit's time, as `step` is given it.
    time: SystemTime,
    /// Decoded at first need, so that replays need no state; `None` again after a spoiling input.
    state: Option<S>,
    /// At [`Pace::Careful`], the state after the latest good input.
    checkpoint: Option<Bytes>,
    /// The entries, whose payloads are filled in at the end from one shared allocation.
    entries: Vec<StoredEntry>,
    payloads: Vec<u8>,
    payload_starts: smallvec::SmallVec<[usize; 8]>,
}

impl<'a, S: Value + Default, I: Value, O: Value> Draft<'a, S, I, O> {
    fn new(fold: &'a Fold<'a, S, I, O>) -> Self {
        let expected = fold.writes.len();
        Self {
            fold,
            time: fold.stamp.time_after(fold.base).into(),
            state: None,
            checkpoint: None,
            entries: Vec::with_capacity(expected),
            payloads: Vec::with_capacity(expected * 32),
            payload_starts: smallvec::SmallVec::with_capacity(expected),
        }
    }

    fn is_full(&self) -> bool {
        self.payloads.len() >= PAGE_BYTES
    }

    fn length(&self) -> u64 {
        self.fold.base.extent.fence.length + self.entries.len() as u64
    }

    /// Adds an entry for `write`. The outer error ends the fold; the inner one is the write's own.
    fn apply(&mut self, write: &Write<I>, pace: Pace) -> Result<Result<Slot<I, O>, Error>, Error> {
        let start = self.payloads.len();
        if let Err(error) = codec::append_input(&mut self.payloads, &write.input) {
            self.payloads.truncate(start);
            return Ok(Err(error));
        }
        let at = Context::new(self.length(), self.time);
        match self.step(&write.input, at, pace) {
            Ok(outcome) => {
                self.payload_starts.push(start);
                self.entries.push(StoredEntry {
                    position: at.position,
                    commit: self.fold.stamp.commit,
                    time: self.fold.stamp.time_after(self.fold.base),
                    id: write.id.clone(),
                    payload: Bytes::new(),
                });
                Ok(Ok(Slot::New { at, outcome }))
            }
            Err(error) if pace == Pace::Fast => Err(error),
            Err(error) => {
                self.payloads.truncate(start);
                self.state = None;
                Ok(Err(error))
            }
        }
    }

    fn step(&mut self, input: &I, at: Context, pace: Pace) -> Result<O, Error> {
        let rules = self.fold.rules;
        let state = match (&mut self.state, &self.checkpoint) {
            (Some(state), _) => state,
            (empty, Some(checkpoint)) => empty.insert(codec::decode(checkpoint)?),
            (empty, None) => empty.insert(rules.schema.state(self.fold.base)?.unwrap_or_default()),
        };
        let outcome = catch_panic(|| (rules.step)(state, input, at))
            .map_err(|message| Error::Panicked(message.into()))?;
        codec::append_outcome(&mut self.payloads, &outcome)?;
        if pace == Pace::Careful {
            self.checkpoint = Some(codec::encode(state)?);
        }
        Ok(outcome)
    }

    /// Answers a write whose id is that of the drafted entry at `index`.
    fn repeat(&self, index: usize, write: &Write<I>) -> Result<Slot<I, O>, Error> {
        let end = self.payload_starts.get(index + 1).copied().unwrap_or(self.payloads.len());
        let payload = Bytes::copy_from_slice(&self.payloads[self.payload_starts[index]..end]);
        let drafted = StoredEntry { payload, ..self.entries[index].clone() };
        match replay(&drafted, write)? {
            Slot::Replay(entry) => Ok(Slot::Repeat(entry)),
            _ => Err(Error::Mismatch { position: drafted.position }),
        }
    }

    fn into_commit(mut self) -> Result<Option<Commit>, Error> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        let state = match (self.checkpoint.take(), &self.state) {
            (Some(checkpoint), _) => checkpoint,
            (None, state) => codec::encode(state.as_ref().expect("a fast fold keeps its state"))?,
        };
        let Fold { rules, key, base, stamp, .. } = *self.fold;
        let record = stamp.record(base, self.length(), rules.schema.version, state);
        let mut payloads = Bytes::from(self.payloads.into_boxed_slice());
        for (entry, start) in self.entries.iter_mut().zip(self.payload_starts).rev() {
            entry.payload = payloads.split_off(start);
        }
        let expected = base.extent.fence;
        Ok(Some(Commit { key: key.clone(), expected, record, entries: self.entries }))
    }
}
