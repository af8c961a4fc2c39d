use std::fmt;
use std::sync::Arc;

/// Why a call has no output. `E` is the inner service's error.
///
/// What to do next depends on one thing: an input that was [never sent](Self::never_sent) is safe
/// to submit again, and one that [may have run](Self::may_have_run) is safe only if the backend
/// tolerates repeats.
///
/// `E` may be [`tower::BoxError`], which is not itself a [`std::error::Error`]. So the inner error
/// is part of this one's message, and is reached through [`Failed`](Self::Failed), not `source`.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E> {
    /// Never sent: the waiting room, or this key's share of it, was full.
    Full,
    /// Never sent: the layer was closed or draining.
    Closed,
    /// Never sent: there was no tokio runtime to send it on, the runtime shut down, or it lacks the
    /// time driver that a delay needs.
    NoRuntime,
    /// Never sent: the key, weight or rank closure panicked on this input, with this message.
    InputPanicked(Arc<str>),
    /// May have run: the inner service failed the whole batch, or failed to become ready for it.
    Failed(Arc<E>),
    /// May have run: the inner service panicked, with this message.
    Panicked(Arc<str>),
    /// May have run: the layer was closed, or its runtime shut down, during the call.
    Interrupted,
    /// May have run: the inner service did not return one output for each input, so none can be
    /// matched to its caller.
    WrongOutputCount {
        /// How many inputs the batch held.
        inputs: usize,
        /// How many outputs came back.
        outputs: usize,
    },
}

impl<E> Error<E> {
    /// Whether the inner service certainly never saw the input.
    pub fn never_sent(&self) -> bool {
        matches!(self, Self::Full | Self::Closed | Self::NoRuntime | Self::InputPanicked(_))
    }

    /// Whether the inner service may have acted on the input.
    pub fn may_have_run(&self) -> bool {
        !self.never_sent()
    }
}

// Not derived, since `E` need not be `Clone`.
impl<E> Clone for Error<E> {
    fn clone(&self) -> Self {
        match self {
            Self::Full => Self::Full,
            Self::Closed => Self::Closed,
            Self::NoRuntime => Self::NoRuntime,
            Self::InputPanicked(message) => Self::InputPanicked(Arc::clone(message)),
            Self::Failed(error) => Self::Failed(Arc::clone(error)),
            Self::Panicked(message) => Self::Panicked(Arc::clone(message)),
            Self::Interrupted => Self::Interrupted,
            &Self::WrongOutputCount { inputs, outputs } => {
                Self::WrongOutputCount { inputs, outputs }
            }
        }
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("not sent: the waiting room is full"),
            Self::Closed => f.write_str("not sent: the layer is closed"),
            Self::NoRuntime => f.write_str(
                "not sent: no tokio runtime is running, or it lacks the timers that max_delay needs",
            ),
            Self::InputPanicked(message) => {
                write!(f, "not sent: the key, weight or rank closure panicked: {message}")
            }
            Self::Failed(error) => write!(f, "the batch failed: {error}"),
            Self::Panicked(message) => write!(f, "the inner service panicked: {message}"),
            Self::Interrupted => f.write_str("the batch was interrupted, and may have run"),
            Self::WrongOutputCount { inputs, outputs } => {
                write!(f, "the inner service returned {outputs} outputs for {inputs} inputs")
            }
        }
    }
}

impl<E: fmt::Display + fmt::Debug> std::error::Error for Error<E> {}

/// A setting that a builder refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildError {
    pub(crate) setting: &'static str,
    pub(crate) problem: &'static str,
}

impl BuildError {
    /// The name of the builder's method that was given the bad value.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.setting, self.problem)
    }
}

impl std::error::Error for BuildError {}
