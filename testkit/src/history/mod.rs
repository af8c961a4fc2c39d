//! The history checker: one judge for every writer test, independent of the code under test.
//!
//! A test records what its callers asked and were told, what it saw in logs and views, and each
//! key's final log. [`History::check`] then holds all of it against a sequential replay of that
//! log, and names the [`Rule`] that broke.
//!
//! ```
//! use testkit::history::{Answer, Entry, History, Log};
//!
//! let history = History::new();
//! let call = history.begin("alice", "order-17", 5);
//! call.end(Answer::Receipt { position: 0, outcome: 5, replayed: false, projected: true });
//! history.look("alice").record("balances", Some((1, 5)));
//! history.final_log("alice", Log::whole(vec![Entry::new(0, "order-17", 5, 5)], Some(5)));
//!
//! let add = |sum: &mut i64, amount: &i64| {
//!     *sum += amount;
//!     *sum
//! };
//! history.check_settled(add).unwrap();
//! ```
//!
//! Where retention or a deletion removed a prefix, it is pieced together from receipts, rows and
//! earlier [looks at the log](Look::log). Past a position that nobody saw, the state is unknown
//! until the next known deletion, and [`Totals::unreplayed`] counts the entries that this spares.
//!
//! Each answer and each look also bounds where the log began and ended at its time. A removal
//! excuses only what came after it can have happened, so the more a test looks, the less passes.

mod answers;
mod bounds;
mod deletions;
mod extents;
mod facts;
mod logs;
mod matching;
mod recorder;
mod replay;
#[cfg(test)]
mod tests;
mod timeline;
mod verdict;
mod views;

use std::fmt::Debug;

use extents::Extents;
pub use facts::{Answer, Entry, Log};
pub use recorder::{Call, Deletion, History, Look};
use timeline::Timeline;
use verdict::Findings;
pub use verdict::{Rule, Totals, Violation};

impl<S, I, O> History<S, I, O>
where
    S: Default + PartialEq + Debug,
    I: Ord + Debug,
    O: PartialEq + Debug,
{
    /// Judges the history. `step` is the test's own statement of what an input does.
    ///
    /// # Errors
    ///
    /// The first broken [`Rule`], in the order of their declaration.
    pub fn check(&self, step: impl Fn(&mut S, &I) -> O) -> Result<Totals, Violation> {
        self.judge(step, false)
    }

    /// As [`check`](Self::check), and every input must have had a receipt or a mismatch.
    ///
    /// # Errors
    ///
    /// As for `check`, and [`Rule::Unanswered`].
    pub fn check_settled(&self, step: impl Fn(&mut S, &I) -> O) -> Result<Totals, Violation> {
        self.judge(step, true)
    }

    fn judge(&self, step: impl Fn(&mut S, &I) -> O, settled: bool) -> Result<Totals, Violation> {
        let recorded = self.recorded();
        let mut findings = Findings::default();
        for (key, facts) in &recorded.keys {
            findings.turn_to(key);
            let timeline = Timeline::assemble(facts, &mut findings);
            let extents = Extents::new(&timeline);
            logs::check(&timeline, &extents, recorded.allowed, &mut findings);
            replay::check(&timeline, &step, &mut findings);
            answers::check(&timeline, &extents, settled, &mut findings);
            deletions::check(&timeline, &extents, &mut findings);
            views::check(&timeline, &extents, recorded.allowed, &mut findings);
        }
        findings.verdict()
    }
}
