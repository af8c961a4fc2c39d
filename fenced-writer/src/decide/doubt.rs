//! What the failed commits that carried a write may have done with it.

use tower::BoxError;

use crate::limits::MIN_RETENTION;
use crate::store::{Cause, Micros, StoreError};
use crate::{CommitId, Error, Extent};

/// One write's past in this call.
#[derive(Clone, Debug, Default)]
pub(super) struct Trail {
    /// The failed commits that had an entry with this write's id, and the write's part in each.
    commits: Vec<(CommitId, Role)>,
    doubt: Option<Doubt>,
}

/// A commit that failed.
#[derive(Clone, Copy)]
pub(super) struct Failure<'a> {
    pub(super) commit: CommitId,
    /// When it was made. Its entries are no older.
    pub(super) time: Micros,
    pub(super) error: &'a StoreError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The entry was made from this write.
    Author,
    /// The entry was made from an equal write earlier in the batch.
    Repeater,
}

/// The chance that a failed commit applied the write after all.
#[derive(Clone, Debug)]
struct Doubt {
    until: Until,
    /// The lowest position that the write may have.
    position: u64,
    time: Micros,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Until {
    /// A refusal can be the echo of the commit's own success, which the next read would show.
    Read,
    /// A commit without an answer can land at any time, so no read proves that it never will.
    Receipt,
}

impl Trail {
    /// Notes that a commit failed that would have put the write's id at `position`.
    pub(super) fn failed(&mut self, failure: Failure<'_>, role: Role, position: u64) {
        let Failure { commit, time, error } = failure;
        let until = match error {
            StoreError::Refused => Until::Read,
            StoreError::Unknown(_) => Until::Receipt,
            StoreError::Later(_) | StoreError::Permanent(_) => return,
        };
        self.commits.push((commit, role));
        if !matches!(self.doubt, Some(Doubt { until: Until::Receipt, .. })) {
            self.doubt = Some(Doubt { until, position, time, cause: error.clone().into_cause() });
        }
    }

    /// Notes a read, in which the write's id had an entry from the commit `found`, if any.
    ///
    /// Another's entry proves no more than none: once it is pruned, a late commit of ours can land.
    pub(super) fn read(&mut self, found: Option<CommitId>, extent: Extent, now: Micros) {
        let Some(doubt) = &mut self.doubt else { return };
        if self.commits.iter().any(|(ours, _)| Some(*ours) == found) {
            doubt.until = Until::Receipt;
            return;
        }
        // A deletion takes a position of its own, so one that came first does not count.
        let maybe_deleted = extent.origin > doubt.position + 1;
        let age = u128::from(now.0.saturating_sub(doubt.time.0));
        let maybe_pruned = extent.floor.length > doubt.position && age >= MIN_RETENTION.as_micros();
        if maybe_deleted || maybe_pruned {
            doubt.until = Until::Receipt;
            doubt.cause =
                BoxError::from("the key was deleted or pruned while it was written").into();
        } else if doubt.until == Until::Read {
            self.doubt = None;
        }
    }

    /// Why the write must not be applied now: its entry may have landed and been removed since.
    pub(super) fn withheld(&self, extent: Extent) -> Option<Error> {
        let doubt = self.doubt.as_ref()?;
        (extent.floor.length > doubt.position).then(|| Error::Unknown(doubt.cause.clone()))
    }

    /// The answer for a write that fails with `error`, which claims that it was not applied.
    pub(super) fn qualify(&self, error: Error) -> Error {
        self.doubt.as_ref().map_or(error, |doubt| Error::Unknown(doubt.cause.clone()))
    }

    /// Whether an entry from `commit` is this write's own, and so no replay.
    pub(super) fn made(&self, commit: CommitId) -> bool {
        self.commits.contains(&(commit, Role::Author))
    }
}
