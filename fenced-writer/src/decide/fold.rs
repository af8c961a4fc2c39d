//! Turns a record and a batch into a commit, and a tentative answer for each write.

use bytes::Bytes;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::draft::Draft;
use crate::codec::{self, Value};
use crate::schema::Schema;
use crate::store::{Commit, Micros, Record, StoredEntry};
use crate::{CommitId, Context, Entry, Error, Extent, Fence, InputId, Key, Write};

pub(crate) type Step<S, I, O> = Box<dyn Fn(&mut S, &I, Context) -> O + Send + Sync>;

/// One for each write. Over many keys most batches have one, which then costs no cache miss.
pub(crate) type Few<T> = SmallVec<T, 1>;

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

    pub(super) fn time_after(self, base: &Record) -> Micros {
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
    pub(super) slots: Few<Slot<I, O>>,
    pub(super) commit: Option<Commit>,
}

/// How a fold deals with an input that `step` fails on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// It ends the fold.
    Hopeful,
    /// It is undone by folding the good inputs again. The state is encoded once, at the end, and
    /// ends the fold if that fails.
    Fast,
    /// The state is encoded after each input, to find the one that makes it unfit to store.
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
    /// Fails if the record is too new, or if `pace` says so.
    pub(super) fn run(&self, pace: Pace) -> Result<Plan<I, O>, Error> {
        self.rules.schema.check(self.base)?;
        let mut draft = Draft::new(self, pace);
        let mut slots = Few::with_capacity(self.writes.len());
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
                    None => draft.apply(write)?,
                },
            };
            // Nothing can repeat the last write, so a batch of one never allocates the map.
            if matches!(slot, Ok(Slot::New { .. })) && index + 1 < self.writes.len() {
                seen.insert(&write.id, Seen::Drafted(draft.last_index()));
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

pub(super) fn replay<I: Value, O: Value>(
    stored: &StoredEntry,
    write: &Write<I>,
) -> Result<Slot<I, O>, Error> {
    let entry = Entry::try_from(stored)?;
    if codec::same(&entry.input, &write.input) {
        return Ok(Slot::Replay(Box::new(entry)));
    }
    Ok(Slot::Taken { position: entry.position })
}
