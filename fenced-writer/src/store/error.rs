//! A store's failures, sorted by what the caller does next.

use std::error::Error;
use std::sync::Arc;

use tower::BoxError;

/// The reason for a failure, shared by every caller that it concerns.
pub type Cause = Arc<dyn Error + Send + Sync>;

/// Why a call to a store failed. When in doubt, a store says [`Unknown`](Self::Unknown).
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The call's condition does not hold: read again. This can be the echo of the caller's own
    /// write, if something on the way sent it twice.
    #[error("refused, since another write came first")]
    Refused,
    /// The call had no effect and never will. The same call may work later.
    #[error("the store is busy or out of reach: {0}")]
    Later(Cause),
    /// The call may have taken effect, or may yet.
    #[error("the store did not confirm: {0}")]
    Unknown(Cause),
    /// The call had no effect, and trying again is of no use until someone removes the cause.
    #[error("the store failed: {0}")]
    Permanent(Cause),
}

impl StoreError {
    /// Builds [`Later`](Self::Later) from an error or a message.
    pub fn later(cause: impl Into<BoxError>) -> Self {
        Self::Later(cause.into().into())
    }

    /// Builds [`Unknown`](Self::Unknown) from an error or a message.
    pub fn unknown(cause: impl Into<BoxError>) -> Self {
        Self::Unknown(cause.into().into())
    }

    /// Builds [`Permanent`](Self::Permanent) from an error or a message.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self::Permanent(cause.into().into())
    }

    pub(crate) fn into_cause(self) -> Cause {
        match self {
            Self::Refused => Arc::new(self),
            Self::Later(cause) | Self::Unknown(cause) | Self::Permanent(cause) => cause,
        }
    }
}
