//! The one error type of the writer.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ferry::engine::panic_message;

use crate::Extent;
use crate::store::{Cause, StoreError};

/// Why an input got no receipt, or a read no answer.
///
/// Only [`Unknown`](Self::Unknown) leaves open whether the call applied its input. After every
/// other error it did not, though an earlier call with the same id may have.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input may have been applied, or may yet be. Send it again with the same id.
    #[error("the outcome is unknown, so send it again with the same id: {0}")]
    Unknown(Cause),
    /// The writer or its store is overloaded, closed or out of reach. Try again later.
    #[error("not done, try again later: {0}")]
    Unavailable(Cause),
    /// The store needs attention, such as room on its disk or a permission.
    #[error("not done, since the store failed: {0}")]
    Failed(Cause),
    /// The id already names an input with other content.
    #[error("the id was used for another input, at position {position}")]
    Mismatch {
        /// Where that input is in the log.
        position: u64,
    },
    /// A write or a setting makes no sense, for the reason given.
    #[error("{0}")]
    Invalid(&'static str),
    /// Something passes its [limit](crate::limits).
    #[error("the {part} is larger than the limit of {limit} bytes")]
    TooLarge {
        /// What is too large.
        part: Part,
        /// Its limit.
        limit: usize,
    },
    /// The input, or what `step` made of it, cannot be stored faithfully.
    #[error("the {part} cannot be stored: {cause}")]
    Unencodable {
        /// What cannot be stored.
        part: Part,
        /// Why not.
        cause: Arc<str>,
    },
    /// `step` panicked on this input, with this message.
    #[error("`step` panicked: {0}")]
    Panicked(Arc<str>),
    /// What the store holds does not fit this program's types.
    #[error("the stored {} does not decode: {cause}", stored_part(*.position))]
    Undecodable {
        /// The entry that does not decode, or `None` for the state.
        position: Option<u64>,
        /// Why not.
        cause: Arc<str>,
    },
    /// A newer program wrote this key. Send the call to one of those.
    #[error("the key has schema version {stored}, and this writer knows only up to {ours}")]
    NewerSchema {
        /// The record's version.
        stored: u32,
        /// This writer's version.
        ours: u32,
    },
    /// A read began at a position that retention or deletion removed.
    #[error("the entries before position {} are no longer retained", .extent.floor.length)]
    NotRetained {
        /// What the log still has.
        extent: Extent,
    },
}

impl Error {
    /// Whether the same call may succeed if it is made again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Unavailable(_) | Self::NewerSchema { .. })
    }

    /// The error for a call that `cause` ended, and that is known to have changed nothing.
    pub(crate) fn not_done(cause: StoreError) -> Self {
        match cause {
            StoreError::Permanent(cause) => Self::Failed(cause),
            other => Self::Unavailable(other.into_cause()),
        }
    }
}

fn stored_part(position: Option<u64>) -> String {
    position.map_or("state".into(), |position| format!("entry at position {position}"))
}

/// The parts of a write that have limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Part {
    /// The key.
    Key,
    /// The input's id.
    Id,
    /// The input.
    Input,
    /// What `step` returned.
    Outcome,
    /// The state after `step`, or a view's value.
    State,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Id => "id",
            Self::Input => "input",
            Self::Outcome => "outcome",
            Self::State => "state",
        })
    }
}

/// Runs the user's code, turning a panic into its message. Callers discard whatever it touched.
pub(crate) fn catch_panic<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|panic| panic_message(&*panic).to_owned())
}
