//! What a history is made of.

use std::fmt::Display;

/// What a caller was told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<O> {
    /// The input is durable.
    Receipt {
        /// Its place in the key's log.
        position: u64,
        /// What `step` made of it.
        outcome: O,
        /// Whether it was said to have been applied before.
        replayed: bool,
        /// Whether it was said to be in every view.
        projected: bool,
    },
    /// The id belongs to another input.
    Mismatch,
    /// This call had no effect and never will.
    NotApplied,
    /// This call may have taken effect, or may yet. So may a call that never ends.
    Unknown,
}

/// One position of a log, or one row of a view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<I, O> {
    /// Its place in the key's log.
    pub position: u64,
    /// The input's id.
    pub id: String,
    /// The input.
    pub input: I,
    /// The stored outcome.
    pub outcome: O,
}

impl<I, O> Entry<I, O> {
    /// An entry with these fields.
    pub fn new(position: u64, id: impl Display, input: I, outcome: O) -> Self {
        Self { position, id: id.to_string(), input, outcome }
    }
}

/// A key's log at one moment: `origin <= first <= length`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log<S, I, O> {
    /// The position after the latest deletion, or 0. A deletion takes one position.
    pub origin: u64,
    /// The first retained position.
    pub first: u64,
    /// The next position.
    pub length: u64,
    /// The retained entries, in order.
    pub entries: Vec<Entry<I, O>>,
    /// The stored state, if the test read it.
    pub state: Option<S>,
}

impl<S, I, O> Log<S, I, O> {
    /// A log that nothing was ever removed from.
    pub fn whole(entries: Vec<Entry<I, O>>, state: Option<S>) -> Self {
        Self { origin: 0, first: 0, length: entries.len() as u64, entries, state }
    }
}

/// A moment in the order of recording.
pub(super) type Tick = u64;

/// Everything recorded of one key.
#[derive(Debug)]
pub(super) struct Facts<S, I, O> {
    pub(super) writes: Vec<Write<I, O>>,
    pub(super) deletions: Vec<DeletionCall>,
    pub(super) logs: Vec<Log<S, I, O>>,
    pub(super) final_log: Log<S, I, O>,
    pub(super) records: Vec<Sighting<Option<(u64, S)>>>,
    pub(super) rows: Vec<Sighting<Vec<Entry<I, O>>>>,
}

impl<S, I, O> Default for Facts<S, I, O> {
    fn default() -> Self {
        Self {
            writes: Vec::new(),
            deletions: Vec::new(),
            logs: Vec::new(),
            final_log: Log::whole(Vec::new(), None),
            records: Vec::new(),
            rows: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Write<I, O> {
    pub(super) id: String,
    pub(super) input: I,
    pub(super) began: Tick,
    pub(super) ended: Tick,
    pub(super) answer: Answer<O>,
}

impl<I, O> Write<I, O> {
    /// A replay counts, since it can be the echo of the call's own commit.
    pub(super) fn may_have_applied(&self) -> bool {
        matches!(self.answer, Answer::Receipt { .. } | Answer::Unknown)
    }

    /// The position on the receipt, if there is one.
    pub(super) fn position(&self) -> Option<u64> {
        match self.answer {
            Answer::Receipt { position, .. } => Some(position),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct DeletionCall {
    pub(super) began: Tick,
    pub(super) confirmed: Option<Tick>,
}

/// What a view held for a key at some time between two ticks.
#[derive(Debug)]
pub(super) struct Sighting<T> {
    pub(super) view: String,
    pub(super) began: Tick,
    pub(super) ended: Tick,
    pub(super) is_final: bool,
    pub(super) held: T,
}
