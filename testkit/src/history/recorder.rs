//! Recording, from any number of tasks and threads.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::facts::{Answer, DeletionCall, Entry, Facts, Log, Sighting, Tick, Write};

/// What happened to a writer with states `S`, inputs `I` and outcomes `O`. Clones share one
/// history, and the order in which they record is its only clock.
#[derive(Debug)]
pub struct History<S, I, O>(Arc<Mutex<Recorded<S, I, O>>>);

#[derive(Debug)]
pub(super) struct Recorded<S, I, O> {
    now: Tick,
    pub(super) retention: bool,
    pub(super) keys: BTreeMap<String, Facts<S, I, O>>,
}

impl<S, I, O> History<S, I, O> {
    /// An empty history.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Recorded { now: 0, retention: false, keys: BTreeMap::new() })))
    }

    /// Says that retention runs. Otherwise only a deletion may remove entries.
    pub fn allow_retention(&self) {
        self.recorded().retention = true;
    }

    /// Records a write, just before it is made. Each resend is a call of its own.
    pub fn begin(&self, key: impl Display, id: impl Display, input: I) -> Call<S, I, O> {
        let (key, id) = (key.to_string(), id.to_string());
        let index = self.note(&key, |facts, began| {
            let answer = Answer::Unknown;
            facts.writes.push(Write { id, input, began, ended: Tick::MAX, answer });
            facts.writes.len() - 1
        });
        Call { history: self.clone(), key, index }
    }

    /// Records a deletion, just before it is asked for.
    pub fn begin_deletion(&self, key: impl Display) -> Deletion<S, I, O> {
        let key = key.to_string();
        let index = self.note(&key, |facts, began| {
            facts.deletions.push(DeletionCall { began, confirmed: None });
            facts.deletions.len() - 1
        });
        Deletion { history: self.clone(), key, index }
    }

    /// Starts an observation of a key, just before the test reads.
    pub fn look(&self, key: impl Display) -> Look<S, I, O> {
        let key = key.to_string();
        let began = self.note(&key, |_, now| now);
        Look { history: self.clone(), key, began, is_final: false }
    }

    /// As [`look`](Self::look), once all is settled: the view must equal the final log.
    pub fn final_look(&self, key: impl Display) -> Look<S, I, O> {
        Look { is_final: true, ..self.look(key) }
    }

    /// Records a key's log after the last call. A key without one counts as never written.
    pub fn final_log(&self, key: impl Display, log: Log<S, I, O>) {
        self.note(&key.to_string(), |facts, _| facts.final_log = log);
    }

    pub(super) fn recorded(&self) -> MutexGuard<'_, Recorded<S, I, O>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note<T>(&self, key: &str, change: impl FnOnce(&mut Facts<S, I, O>, Tick) -> T) -> T {
        let mut recorded = self.recorded();
        recorded.now += 1;
        let now = recorded.now;
        change(recorded.keys.entry(key.to_owned()).or_default(), now)
    }
}

impl<S, I, O> Default for History<S, I, O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S, I, O> Clone for History<S, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A write under way. If it is dropped, its answer is [`Answer::Unknown`].
#[derive(Debug)]
pub struct Call<S, I, O> {
    history: History<S, I, O>,
    key: String,
    index: usize,
}

impl<S, I, O> Call<S, I, O> {
    /// Records the answer, just after it came.
    pub fn end(self, answer: Answer<O>) {
        self.history.note(&self.key, |facts, now| {
            let write = &mut facts.writes[self.index];
            (write.ended, write.answer) = (now, answer);
        });
    }
}

/// A deletion under way. If it is dropped, it may or may not take effect.
#[derive(Debug)]
pub struct Deletion<S, I, O> {
    history: History<S, I, O>,
    key: String,
    index: usize,
}

impl<S, I, O> Deletion<S, I, O> {
    /// Records that the deletion was acknowledged.
    pub fn confirm(self) {
        self.history
            .note(&self.key, |facts, now| facts.deletions[self.index].confirmed = Some(now));
    }
}

/// An observation under way. If the read fails, drop it.
#[derive(Debug)]
pub struct Look<S, I, O> {
    history: History<S, I, O>,
    key: String,
    began: Tick,
    is_final: bool,
}

impl<S, I, O> Look<S, I, O> {
    /// A whole-record view held this length of the log and this value, or nothing. The value must
    /// equal the state at that length, so let the state count whatever the view counts.
    pub fn record(&self, view: &str, held: Option<(u64, S)>) {
        self.history.note(&self.key, |facts, now| facts.records.push(self.saw(view, now, held)));
    }

    /// A row view held exactly these rows. List a row twice if it was written twice.
    pub fn rows(&self, view: &str, held: Vec<Entry<I, O>>) {
        self.history.note(&self.key, |facts, now| facts.rows.push(self.saw(view, now, held)));
    }

    /// The log looked like this. Its entries may be any of those retained, such as one commit's.
    pub fn log(&self, log: Log<S, I, O>) {
        self.history.note(&self.key, |facts, _| facts.logs.push(log));
    }

    fn saw<T>(&self, view: &str, ended: Tick, held: T) -> Sighting<T> {
        Sighting { view: view.to_owned(), began: self.began, ended, is_final: self.is_final, held }
    }
}
