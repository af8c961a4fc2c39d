//! What a history is made of.

use std::collections::BTreeMap;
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
    /// The stored state. A key has one exactly if `origin < length`.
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

/// What the test lets happen besides writes and deletions.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Allowed {
    pub(super) retention: bool,
    pub(super) trimming: bool,
    pub(super) rebuilds: bool,
}

/// Everything recorded of one key.
#[derive(Debug)]
pub(super) struct Facts<S, I, O> {
    pub(super) writes: Vec<Write<I, O>>,
    pub(super) deletions: Vec<DeletionCall>,
    pub(super) logs: Vec<Sighting<Log<S, I, O>>>,
    pub(super) final_log: Sighting<Log<S, I, O>>,
    pub(super) views: BTreeMap<String, Vec<ViewSighting<S, I, O>>>,
}

impl<S, I, O> Facts<S, I, O> {
    pub(super) fn all_logs(&self) -> impl Iterator<Item = &Sighting<Log<S, I, O>>> {
        [&self.final_log].into_iter().chain(&self.logs)
    }
}

impl<S, I, O> Default for Facts<S, I, O> {
    fn default() -> Self {
        Self {
            writes: Vec::new(),
            deletions: Vec::new(),
            logs: Vec::new(),
            final_log: Sighting::last(Log::whole(Vec::new(), None)),
            views: BTreeMap::new(),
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
    /// The position on the receipt, if there is one.
    pub(super) fn position(&self) -> Option<u64> {
        match self.answer {
            Answer::Receipt { position, .. } => Some(position),
            _ => None,
        }
    }

    /// The position on a receipt that is no replay. This very call filled it.
    pub(super) fn new_position(&self) -> Option<u64> {
        self.position().filter(|_| matches!(self.answer, Answer::Receipt { replayed: false, .. }))
    }
}

#[derive(Debug)]
pub(super) struct DeletionCall {
    pub(super) began: Tick,
    pub(super) confirmed: Option<Tick>,
    /// Whether it was confirmed for every view too.
    pub(super) projected: bool,
}

/// What a log or a view held for a key at some time between two ticks.
#[derive(Debug)]
pub(super) struct Sighting<T> {
    pub(super) began: Tick,
    pub(super) ended: Tick,
    pub(super) is_final: bool,
    pub(super) held: T,
}

impl<T> Sighting<T> {
    /// One that follows everything else.
    pub(super) fn last(held: T) -> Self {
        Self { began: Tick::MAX, ended: Tick::MAX, is_final: true, held }
    }
}

pub(super) type ViewSighting<S, I, O> = Sighting<Held<S, I, O>>;

#[derive(Debug)]
pub(super) enum Held<S, I, O> {
    /// A length of the log and the value at that length, or nothing.
    Record(Option<(u64, S)>),
    Rows(Vec<Entry<I, O>>),
}

impl<S, I, O> Held<S, I, O> {
    /// The position of each row, or of the last entry that went into the record.
    pub(super) fn positions(&self) -> impl Iterator<Item = u64> {
        let (last, rows) = match self {
            Self::Record(held) => (held.as_ref().and_then(|held| held.0.checked_sub(1)), &[][..]),
            Self::Rows(rows) => (None, &rows[..]),
        };
        last.into_iter().chain(rows.iter().map(|row| row.position))
    }
}
