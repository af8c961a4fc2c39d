//! Why a view lags.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::Key;
use fenced_writer::plumbing::panic_message;
use fenced_writer::store::StoreError;

/// Says why a view is not up to date. It never means that an input was lost.
#[derive(Clone, Debug)]
pub struct ViewError(Arc<Details>);

#[derive(Debug)]
struct Details {
    view: Option<Arc<str>>,
    key: Option<Key>,
    fault: Fault,
}

impl ViewError {
    pub(crate) fn new(view: Option<&Arc<str>>, key: Option<&Key>, fault: Fault) -> Self {
        Self(Arc::new(Details { view: view.cloned(), key: key.cloned(), fault }))
    }

    pub(crate) fn invalid(view: &str, reason: &'static str) -> Self {
        Self::new(Some(&view.into()), None, Fault::Invalid(reason))
    }

    /// The name of the view, unless the fault concerns all of them.
    pub fn view(&self) -> Option<&str> {
        self.0.view.as_deref()
    }

    /// The key, unless the fault concerns all of them.
    pub fn key(&self) -> Option<&Key> {
        self.0.key.as_ref()
    }

    /// What went wrong.
    pub fn fault(&self) -> &Fault {
        &self.0.fault
    }
}

impl From<Fault> for ViewError {
    fn from(fault: Fault) -> Self {
        Self::new(None, None, fault)
    }
}

impl fmt::Display for ViewError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.view(), self.key()) {
            (Some(view), Some(key)) => write!(f, "view {view:?}, key {key:?}: ")?,
            (Some(view), None) => write!(f, "view {view:?}: ")?,
            (None, _) => {}
        }
        self.fault().fmt(f)
    }
}

impl std::error::Error for ViewError {}

/// The kinds of [`ViewError`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The view returned this error.
    #[error("{0}")]
    Failed(StoreError),
    /// The view's code panicked, with this message.
    #[error("the projection panicked: {0}")]
    Panicked(Arc<str>),
    /// The projection did not end within this time. It may still land.
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    /// The view failed a moment ago, in this way, and was not asked again yet.
    #[error("backing off after a failure: {0}")]
    BackingOff(Arc<Fault>),
    /// The view is too far behind for a write to wait. The sweeper will bring it up to date.
    #[error("{entries} entries behind, which is left to the sweeper")]
    Behind {
        /// How many entries it lacks.
        entries: u64,
    },
    /// The view needs entries that retention removed. See
    /// [`Views::skip_unretained`](crate::Views::skip_unretained).
    #[error("it needs the entries before position {first}, which are no longer retained")]
    NotRetained {
        /// The first retained position.
        first: u64,
    },
    /// The view holds entries that the log does not, as after the log was restored from a backup.
    /// Nothing is projected onto them. [Rebuild](crate::ProjectedWriter::rebuild) the view.
    #[error("it holds entries that the log does not (a restored backup?), so rebuild it")]
    Diverged,
    /// A rebuild has been asked for, and the view is not yet cleared. No key settles until it is.
    #[error("its rebuild has yet to clear it")]
    Emptying,
    /// The log could not be read.
    #[error("reading the log: {0}")]
    Log(fenced_writer::Error),
    /// The store's list of views or of pending keys could not be read or written.
    #[error("using the store's catalog: {0}")]
    Catalog(StoreError),
    /// The call makes no sense, for the reason given.
    #[error("{0}")]
    Invalid(&'static str),
}

impl Fault {
    pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Self {
        Self::Panicked(panic_message(panic).into())
    }

    /// Whether the fault blames the view, rather than one key's entries.
    pub(crate) fn is_outage(&self) -> bool {
        use StoreError::{Later, Refused, Unknown};
        matches!(self, Self::TimedOut(_) | Self::Failed(Later(_) | Unknown(_) | Refused))
    }

    /// Recovers a fault that one of this crate's views had to pass as a [`StoreError`].
    pub(crate) fn of_view(error: StoreError) -> Self {
        let inner = match &error {
            StoreError::Permanent(cause) => cause.downcast_ref::<Self>().cloned(),
            _ => None,
        };
        inner.unwrap_or(Self::Failed(error))
    }
}
