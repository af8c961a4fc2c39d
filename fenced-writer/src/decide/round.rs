//! One key's batch, from its first fold to its last answer.

use super::doubt::{Failure, Role, Trail};
use super::fold::{Few, Fold, Pace, Plan, Rules, Slot, Stamp};
use crate::codec::Value;
use crate::limits::MAX_COMMIT_ENTRIES;
use crate::store::{Commit, Loaded, Micros, Record, StoreError, StoredEntry};
use crate::{CommitId, Entry, Error, Extent, InputId, Key, Receipt, Write, Written};

/// Decides what to ask of the store for a batch, and what each answer from it proves.
#[derive(Clone, Debug)]
pub(crate) struct Round<I, O> {
    key: Key,
    /// The writes not yet answered.
    writes: Few<Write<I>>,
    /// Their trails. Empty until a commit fails.
    trails: Vec<Trail>,
    /// The latest plan for the first of them.
    slots: Few<Slot<I, O>>,
    /// The log that the plan was folded on, and the log after its commit.
    span: (Extent, Extent),
    planned_at: Micros,
    written: Written<I, O>,
}

/// What the shell does next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Next {
    /// Load the record and [`Round::ids`], and pass them to [`Round::loaded`].
    Load,
    /// Send this, then call [`Round::committed`] or [`Round::commit_failed`].
    Commit(Commit),
    /// Every write has its answer.
    Done,
}

impl<I: Value, O: Value> Round<I, O> {
    pub(crate) fn new(key: Key, writes: Vec<Write<I>>) -> Self {
        let written = Written { answers: Vec::new(), before: None, after: None };
        Self {
            key,
            writes: writes.into(),
            trails: Vec::new(),
            slots: Few::new(),
            span: Default::default(),
            planned_at: Micros::default(),
            written,
        }
    }

    pub(crate) fn key(&self) -> &Key {
        &self.key
    }

    /// The ids to look up. A store is never shown one that is empty or too long.
    pub(crate) fn ids(&self) -> Few<InputId> {
        let valid = self.part().iter().filter(|write| write.check(&self.key).is_ok());
        valid.map(|write| write.id.clone()).collect()
    }

    /// The first step when no record is at hand.
    pub(crate) fn start(&mut self) -> Next {
        if let Err(error) = self.key.check() {
            self.give_up(&error);
        }
        self.load_or_done()
    }

    /// The first step from a cached record. It is only a guess, so whatever a commit would not
    /// check is read first: a failing input may well be a replay, or succeed on the true state.
    pub(crate) fn guess<S: Value + Default>(
        &mut self,
        rules: &Rules<S, I, O>,
        record: &Record,
        stamp: Stamp,
    ) -> Next {
        if self.writes.is_empty() {
            return Next::Done;
        }
        match self.fold(rules, record, &[], stamp, Pace::Hopeful) {
            Ok(plan) if plan.commit.is_some() => self.adopt(record, stamp, plan),
            Ok(_) | Err(_) => Next::Load,
        }
    }

    pub(crate) fn loaded<S: Value + Default>(
        &mut self,
        rules: &Rules<S, I, O>,
        Loaded { record, entries }: &Loaded,
        stamp: Stamp,
    ) -> Next {
        self.slots.clear();
        let found: foldhash::HashMap<_, _> =
            entries.iter().map(|entry| (&entry.id, entry.commit)).collect();
        for (trail, write) in self.trails.iter_mut().zip(&self.writes) {
            trail.read(found.get(&write.id).copied(), record.extent, stamp.now);
        }
        if let Err(error) = rules.schema.check(record) {
            self.give_up(&error);
            return Next::Done;
        }
        let fold = |pace| self.fold(rules, record, entries, stamp, pace);
        let plan = fold(Pace::Fast).or_else(|_| fold(Pace::Careful));
        self.adopt(record, stamp, plan.expect("a careful fold fails only input by input"))
    }

    pub(crate) fn committed(&mut self) -> Next {
        self.settle();
        self.load_or_done()
    }

    /// Notes a failed commit. The shell then loads again, or gives up.
    pub(crate) fn commit_failed(&mut self, error: &StoreError) {
        let failure = Failure { commit: self.span.1.fence.commit, time: self.planned_at, error };
        self.trails.resize_with(self.writes.len(), Trail::default);
        for (slot, trail) in self.slots.iter().zip(&mut self.trails) {
            match slot {
                Slot::New { at, .. } => trail.failed(failure, Role::Author, at.position),
                Slot::Repeat(entry) => trail.failed(failure, Role::Repeater, entry.position),
                Slot::Replay(_) | Slot::Taken { .. } | Slot::Failed(_) => {}
            }
        }
    }

    /// Ends the round. What the store showed still stands; every other write gets `error`.
    pub(crate) fn give_up(&mut self, error: &Error) {
        let failed = || Slot::Failed(Box::new(error.clone()));
        let mut shown = false;
        for slot in &mut self.slots {
            match slot {
                Slot::Replay(_) | Slot::Taken { .. } => shown = true,
                Slot::New { .. } | Slot::Repeat(_) | Slot::Failed(_) => *slot = failed(),
            }
        }
        self.slots.resize_with(self.writes.len(), failed);
        if shown {
            self.span.1 = self.span.0;
            self.settle();
        } else {
            self.answer_slots();
        }
    }

    pub(crate) fn finish(self) -> Written<I, O> {
        assert!(self.writes.is_empty(), "a round ends only once every write has its answer");
        self.written
    }

    /// The writes that the next commit may cover.
    fn part(&self) -> &[Write<I>] {
        &self.writes[..self.writes.len().min(MAX_COMMIT_ENTRIES)]
    }

    fn load_or_done(&self) -> Next {
        if self.writes.is_empty() { Next::Done } else { Next::Load }
    }

    fn fold<S: Value + Default>(
        &self,
        rules: &Rules<S, I, O>,
        base: &Record,
        known: &[StoredEntry],
        stamp: Stamp,
        pace: Pace,
    ) -> Result<Plan<I, O>, Error> {
        let trails = &self.trails;
        let withheld = &|index: usize| trails.get(index)?.withheld(base.extent);
        Fold { rules, key: &self.key, base, known, writes: self.part(), withheld, stamp }.run(pace)
    }

    fn adopt(&mut self, base: &Record, stamp: Stamp, Plan { slots, commit }: Plan<I, O>) -> Next {
        (self.slots, self.planned_at) = (slots, stamp.now);
        self.span = (base.extent, commit.as_ref().map_or(base, |commit| &commit.record).extent);
        commit.map_or_else(|| self.committed(), Next::Commit)
    }

    /// Answers the planned writes, now that the store has confirmed the plan.
    fn settle(&mut self) {
        let is_first_part = self.written.after.is_none();
        let found_own_entries = self.answer_slots();
        self.written.before = (is_first_part && !found_own_entries).then_some(self.span.0);
        self.written.after = Some(self.span.1);
    }

    /// Returns whether a write found the entry that one of its own failed commits made.
    fn answer_slots(&mut self) -> bool {
        let commit = self.span.1.fence.commit;
        let count = self.slots.len();
        self.written.answers.reserve_exact(self.writes.len());
        let mut trails = self.trails.drain(..count.min(self.trails.len()));
        let mut found_own_entries = false;
        for (write, slot) in self.writes.drain(..count).zip(self.slots.drain(..)) {
            let is_replay = matches!(slot, Slot::Replay(_));
            let answer = answer(write, slot, &trails.next().unwrap_or_default(), commit);
            found_own_entries |=
                is_replay && answer.as_ref().is_ok_and(|receipt| !receipt.replayed);
            self.written.answers.push(answer);
        }
        found_own_entries
    }
}

fn answer<I, O>(
    Write { id, input, .. }: Write<I>,
    slot: Slot<I, O>,
    trail: &Trail,
    commit: CommitId,
) -> Result<Receipt<I, O>, Error> {
    match slot {
        Slot::New { at, outcome } => {
            let entry = Entry { position: at.position, commit, time: at.time, id, input, outcome };
            Ok(Receipt { entry, replayed: false })
        }
        Slot::Repeat(entry) => Ok(Receipt { entry: *entry, replayed: true }),
        Slot::Replay(entry) => Ok(Receipt { replayed: !trail.made(entry.commit), entry: *entry }),
        Slot::Taken { position } => Err(trail.qualify(Error::Mismatch { position })),
        Slot::Failed(error) => Err(trail.qualify(*error)),
    }
}
