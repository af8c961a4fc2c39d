//! Shuttle's locks, atomics and tasks, in the shapes that the shell uses.

pub(super) use shuttle::sync::MutexGuard;
pub(super) use shuttle::sync::atomic::{AtomicBool, AtomicU8};

pub(super) struct Mutex<T>(shuttle::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(super) fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("no check panics under a lock")
    }
}

/// A new one each time, since shuttle's locks cannot outlive a run.
pub(super) fn singleton<T>(make: impl FnOnce() -> T) -> &'static T {
    Box::leak(Box::new(make()))
}

pub(super) type RuntimeId = u8;

#[derive(Clone, Debug)]
pub(super) struct Runtime;

impl Runtime {
    pub(super) fn current() -> Option<Self> {
        Some(Self)
    }

    pub(super) fn confinement(&self) -> Option<RuntimeId> {
        None
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // On a thread, which shuttle waits for: a task that never ends then shows as a deadlock.
        shuttle::thread::spawn(|| shuttle::future::block_on(task));
    }
}
