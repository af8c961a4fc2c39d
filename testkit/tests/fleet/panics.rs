//! Panics in spawned tasks. tokio swallows them, unless it is built with `tokio_unstable`.

use std::cell::RefCell;
use std::panic;
use std::sync::Once;

thread_local! {
    /// A simulation runs on one thread, so whatever panics there is part of it.
    static FIRST: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Starts listening, and forgets this thread's earlier panics.
pub(crate) fn watch() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST.with_borrow_mut(|first| {
                first.get_or_insert_with(|| panic.to_string());
            });
            previous(panic);
        }));
    });
    take();
}

pub(crate) fn take() -> Option<String> {
    FIRST.take()
}
