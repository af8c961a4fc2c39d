//! Keeps a panic in the user's code from reaching callers it does not concern.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Runs `work`, turning a panic into its message.
#[inline]
pub(super) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Arc<str>> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| panic_message(&*panic).into())
}

/// Drops a value of the user's on behalf of someone else. The panic hook has already reported a
/// panic in its `Drop`, and no caller is left to tell.
pub(super) fn discard<T>(value: T) {
    let _ = contain(|| drop(value));
}

/// What a caught panic said.
#[cold]
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
