//! Recording, from any number of tasks and threads.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::facts::{Allowed, Answer, DeletionCall, Entry, Facts, Held, Log, Sighting, Tick, Write};

/// What happened to a writer with states `S`, inputs `I` and outcomes `O`. Clones share one
/// history, and the order in which they record is its only clock.
#[derive(Debug)]
pub struct History<S, I, O>(Arc<Mutex<Recorded<S, I, O>>>);

#[derive(Debug)]
pub(super) struct Recorded<S, I, O> {
    now: Tick,
    pub(super) allowed: Allowed,
    pub(super) keys: BTreeMap<String, Facts<S, I, O>>,
}

impl<S, I, O> History<S, I, O> {
    /// An empty history.
    pub fn new() -> Self {
        let recorded = Recorded { now: 0, allowed: Allowed::default(), keys: BTreeMap::new() };
        Self(Arc::new(Mutex::new(recorded)))
    }

    /// Says that retention runs. Otherwise only a deletion may remove entries.
    pub fn allow_retention(&self) {
        self.recorded().allowed.retention = true;
    }

    /// Says that a row may go once its entry has. Otherwise only a deletion may remove rows.
    pub fn allow_trimming(&self) {
        self.recorded().allowed.trimming = true;
    }

    /// Says that a view may be emptied and filled again, so that only a final look must be whole.
    pub fn allow_rebuilds(&self) {
        self.recorded().allowed.rebuilds = true;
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
            facts.deletions.push(DeletionCall { began, confirmed: None, projected: false });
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

    /// As [`look`](Self::look), once all is settled: it sees the final log, or a view that
    /// must equal it.
    pub fn final_look(&self, key: impl Display) -> Look<S, I, O> {
        Look { is_final: true, ..self.look(key) }
    }

    /// Records a key's log once nothing changes any more. While retention runs, use a
    /// [`final_look`](Self::final_look) instead. A key with neither counts as never written.
    pub fn final_log(&self, key: impl Display, log: Log<S, I, O>) {
        self.note(&key.to_string(), |facts, _| facts.final_log = Sighting::last(log));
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
    /// Records that the deletion was acknowledged, whether or not it found the key, and whether it
    /// was said to have reached every view.
    pub fn confirm(self, projected: bool) {
        self.history.note(&self.key, |facts, now| {
            let call = &mut facts.deletions[self.index];
            (call.confirmed, call.projected) = (Some(now), projected);
        });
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
        self.view(view, Held::Record(held));
    }

    /// A row view held exactly these rows. List a row twice if it was written twice.
    pub fn rows(&self, view: &str, held: Vec<Entry<I, O>>) {
        self.view(view, Held::Rows(held));
    }

    /// The log looked like this. Its entries may be any of those retained, such as one commit's,
    /// unless the look is final.
    pub fn log(&self, log: Log<S, I, O>) {
        self.history.note(&self.key, |facts, now| match self.is_final {
            true => facts.final_log = self.saw(now, log),
            false => facts.logs.push(self.saw(now, log)),
        });
    }

    fn view(&self, view: &str, held: Held<S, I, O>) {
        self.history.note(&self.key, |facts, now| {
            facts.views.entry(view.to_owned()).or_default().push(self.saw(now, held));
        });
    }

    fn saw<T>(&self, ended: Tick, held: T) -> Sighting<T> {
        Sighting { began: self.began, ended, is_final: self.is_final, held }
    }
}
