//! The one routine that brings one key of one view up to date.

use std::collections::BTreeSet;
use std::ops::Range;

use fenced_writer::{Extent, Fence};

use super::standing::{Standing, standing};

/// Small, since the sweeper visits hundreds of keys at once, and most lag by an entry or two.
pub(crate) const FIRST_PAGE: u64 = 16;
const LARGEST_PAGE: u64 = 4096;
const PAGE_GROWTH: u64 = 16;

/// How often the sweeper moves its goal to the end of a log that keeps growing.
const CHASES: u8 = 8;

/// How often a view may refuse a write though its fence has not moved.
const STALLS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Record,
    Rows,
}

impl Kind {
    /// The widest gap that a write closes by itself. A row needs none of the rows before it.
    fn reach(self) -> u64 {
        match self {
            Self::Record => 16_384,
            Self::Rows => 1024,
        }
    }
}

/// A batch that was just answered, whose entries are at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Batch {
    /// The log before it, if its new entries are exactly those from here to `after`.
    pub(crate) before: Option<Fence>,
    pub(crate) after: Fence,
}

/// What the shell does next. Each step but the last ends in the call of the same name on
/// [`CatchUp`], or in [`CatchUp::missed`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    ReadFence,
    ReadLog {
        from: u64,
        limit: u64,
    },
    /// Write the batch's entries from position `from` on.
    WriteBatch {
        expected: Fence,
        from: u64,
    },
    /// Write these positions of the page that was just read.
    WritePage {
        expected: Fence,
        positions: Range<u64>,
    },
    Reset {
        expected: Fence,
        to: Fence,
    },
    /// Save a row view's fence, so that a crash does not lose the progress.
    SaveFence {
        to: Fence,
    },
    Done(Result<(), Stop>),
}

/// How a step failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Miss {
    /// The view's fence is not the expected one.
    Refused,
    /// Some entry is at fault.
    Rejected,
    /// The view is at fault, or time is up.
    Unavailable,
}

/// Why the view is not known to be up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stop {
    /// A step failed, and the shell knows how.
    Failed,
    Behind {
        entries: u64,
    },
    Unretained {
        first: u64,
    },
    Diverged,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CatchUp {
    kind: Kind,
    skips_unretained: bool,
    /// `None` for a sweep, which has no caller waiting.
    batch: Option<Batch>,
    step: Step,
    /// Where the view is thought to end.
    held: Fence,
    /// The longest prefix of the log that the view is known to hold.
    prefix: Option<Fence>,
    /// The part of `prefix` that was only remembered. The view may have been emptied since.
    remembered: u64,
    /// Confirmed rows outside `remembered..prefix`.
    landed: BTreeSet<u64>,
    /// The next position to write. Past `held` only if a row is missing.
    cursor: u64,
    goal: u64,
    page: u64,
    saved: Fence,
    /// The fence that the view had when it last seemed to need entries that are gone.
    stranded: Option<Fence>,
    /// Set if only the batch's own rows are left to write.
    stop: Option<Stop>,
    batch_rejected: bool,
    chases: u8,
    stalls: u8,
}

impl CatchUp {
    /// For the sweeper: goes to the end of the log, however far that is.
    pub(crate) fn sweep(kind: Kind, skips_unretained: bool) -> Self {
        Self {
            kind,
            skips_unretained,
            batch: None,
            step: Step::ReadFence,
            held: Fence::START,
            prefix: None,
            remembered: 0,
            landed: BTreeSet::new(),
            cursor: 0,
            goal: 0,
            page: FIRST_PAGE,
            saved: Fence::START,
            stranded: None,
            stop: None,
            batch_rejected: false,
            chases: CHASES,
            stalls: 0,
        }
    }

    /// For a write. `remembered` is the prefix that a row view last confirmed to this process.
    pub(crate) fn after(mut self, batch: Batch, remembered: Option<Fence>) -> Self {
        (self.batch, self.goal, self.page) = (Some(batch), batch.after.length, LARGEST_PAGE);
        // A batch of replays has nothing new to write, and only the view can say what it holds.
        let Some(before) = batch.before.filter(|before| *before != batch.after) else {
            return self;
        };
        if self.kind == Kind::Record {
            // Only a guess, which the view's fence checks.
            self.held = before;
            self.step = Step::WriteBatch { expected: before, from: before.length };
        } else if remembered == Some(before) {
            self.confirm(before);
            self.remembered = before.length;
            self.step = Step::WriteBatch { expected: before, from: 0 };
        }
        self
    }

    pub(crate) fn step(&self) -> &Step {
        &self.step
    }

    /// The longest prefix of the log that the view is known to hold.
    pub(crate) fn prefix(&self) -> Option<Fence> {
        self.prefix
    }

    /// Whether the view confirmed, during this catch-up, that it holds `position`.
    pub(crate) fn holds(&self, position: u64) -> bool {
        let confirmed = self.remembered..self.prefix.map_or(0, |prefix| prefix.length);
        confirmed.contains(&position) || self.landed.contains(&position)
    }

    pub(crate) fn read_fence(&mut self, fence: Fence) {
        self.stalls = if fence == self.held { self.stalls + 1 } else { 0 };
        (self.held, self.cursor) = (fence, fence.length);
        self.step = match self.batch {
            Some(batch) if fence == batch.after => {
                self.confirm(fence);
                self.finish()
            }
            _ if self.stalls > STALLS => Step::Done(Err(Stop::Failed)),
            Some(batch) if Some(fence) == batch.before && !self.batch_rejected => {
                self.confirm(fence);
                Step::WriteBatch { expected: fence, from: fence.length }
            }
            _ => self.next_page(),
        };
    }

    /// The page that was asked for has `count` entries, the first with the fence `first`. It is
    /// empty if it would begin below the floor.
    pub(crate) fn read_log(&mut self, log: Extent, first: Option<Fence>, count: u64) {
        let Step::ReadLog { from, .. } = self.step else { unreachable!("no page was asked for") };
        // A page that starts past the fence was asked for only once the fence had been checked.
        let witness = if from < self.held.length { first } else { Some(self.held) };
        let reset = Step::Reset { expected: self.held, to: log.floor };
        let end = from + count;
        if self.batch.is_none() && end.max(log.floor.length) >= self.goal && self.chases > 0 {
            (self.goal, self.chases) = (log.fence.length, self.chases - 1);
        }
        self.step = match standing(self.held, log, witness) {
            Standing::Prefix => self.fill(from..end),
            Standing::Deleted => reset,
            // Others may have moved the view, the marker and the floor since the fence was read.
            Standing::Unretained if self.stranded != Some(self.held) => {
                self.stranded = Some(self.held);
                Step::ReadFence
            }
            // A deletion leaves a gap, past which the view may find all the rows that it needs.
            Standing::Unretained
                if self.kind == Kind::Rows
                    && self.held.length < log.origin
                    && self.prefix.is_none() =>
            {
                Step::Reset {
                    expected: self.held,
                    to: Fence { length: log.origin, ..Fence::START },
                }
            }
            Standing::Unretained if self.skips_unretained => reset,
            Standing::Unretained => self.give_up(Stop::Unretained { first: log.floor.length }),
            Standing::Diverged => Step::Done(Err(Stop::Diverged)),
        };
    }

    /// A whole-record view took the entries up to `fence`, or either kind was reset to it.
    pub(crate) fn moved_to(&mut self, fence: Fence) {
        self.confirm(fence);
        self.step = self.go_on();
    }

    /// A row view gave these verdicts, for entries with these fences, by ascending position.
    pub(crate) fn inserted(&mut self, verdicts: impl Iterator<Item = (Fence, Result<(), Miss>)>) {
        let mut answers = false;
        for (row, verdict) in verdicts {
            answers |= matches!(verdict, Ok(()) | Err(Miss::Rejected));
            let follows = self.prefix.is_some_and(|prefix| prefix.length + 1 == row.length);
            if verdict.is_ok() && follows && self.stop.is_none() {
                self.confirm(row);
            } else if verdict.is_ok() && self.batch.is_some() {
                self.landed.insert(row.length - 1);
            }
        }
        self.step = match &self.step {
            // A missing row holds up no later one, as long as the view itself is up.
            Step::WritePage { positions, .. } if answers => {
                self.cursor = positions.end;
                self.go_on()
            }
            _ => self.finish(),
        };
    }

    pub(crate) fn saved_fence(&mut self) {
        self.saved = self.held;
        self.step = self.go_on();
    }

    pub(crate) fn missed(&mut self, miss: Miss) {
        let entries = match &self.step {
            Step::WriteBatch { from, .. } => self.goal.saturating_sub(*from),
            Step::WritePage { positions, .. } => positions.end - positions.start,
            Step::Reset { .. } => 1,
            _ => 0,
        };
        let reads_log = matches!(self.step, Step::ReadLog { .. });
        self.step = match (self.kind, miss) {
            (Kind::Record, Miss::Refused) if entries > 0 => Step::ReadFence,
            // Smaller pages let the view get as far as the entry at fault.
            (Kind::Record, Miss::Rejected) if entries > 1 => {
                (self.page, self.batch_rejected, self.stalls) = (1, true, 0);
                Step::ReadFence
            }
            (_, Miss::Rejected) if reads_log && self.prefix.is_some() => self.give_up(Stop::Failed),
            _ => Step::Done(Err(Stop::Failed)),
        };
    }

    fn confirm(&mut self, fence: Fence) {
        (self.held, self.prefix) = (fence, Some(fence));
        self.cursor = self.cursor.max(fence.length);
    }

    /// `held` has proved to be a prefix of the log, and `page` is at hand.
    fn fill(&mut self, page: Range<u64>) -> Step {
        self.confirm(self.held);
        if self.cursor >= self.goal {
            self.go_on()
        } else if self.is_out_of_reach() {
            self.give_up(Stop::Behind { entries: self.goal - self.cursor })
        } else if page.end > self.cursor {
            self.page = (self.page * PAGE_GROWTH).min(LARGEST_PAGE);
            Step::WritePage { expected: self.held, positions: self.cursor..page.end }
        } else if page.start < self.cursor {
            // The witness is gone, or it filled the page.
            Step::ReadLog { from: self.cursor, limit: self.wanted() }
        } else {
            // The log is shorter than it was.
            Step::Done(Err(Stop::Diverged))
        }
    }

    fn go_on(&self) -> Step {
        if self.kind == Kind::Rows && self.batch.is_none() && self.saved != self.held {
            Step::SaveFence { to: self.held }
        } else if self.cursor >= self.goal {
            self.finish()
        } else {
            self.next_page()
        }
    }

    /// Starts one entry early, whose commit shows whether the view's fence belongs to this log.
    fn next_page(&self) -> Step {
        let witness = u64::from(self.cursor == self.held.length && self.cursor > 0);
        Step::ReadLog { from: self.cursor - witness, limit: self.wanted() + witness }
    }

    fn wanted(&self) -> u64 {
        match self.batch {
            None => self.page,
            Some(_) if self.is_out_of_reach() => 0,
            Some(_) => self.page.min(self.goal.saturating_sub(self.cursor)),
        }
    }

    fn is_out_of_reach(&self) -> bool {
        self.batch.is_some() && self.goal.saturating_sub(self.cursor) > self.kind.reach()
    }

    /// Leaves the gap open. A batch's own rows can land all the same.
    fn give_up(&mut self, stop: Stop) -> Step {
        if self.kind == Kind::Rows && self.batch.is_some() {
            self.stop = Some(stop);
            return Step::WriteBatch { expected: self.held, from: self.held.length };
        }
        Step::Done(Err(stop))
    }

    fn finish(&self) -> Step {
        let reached = self.prefix.is_some_and(|prefix| prefix.length >= self.goal);
        Step::Done(if reached { Ok(()) } else { Err(self.stop.unwrap_or(Stop::Failed)) })
    }
}
