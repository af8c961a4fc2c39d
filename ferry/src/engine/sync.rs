//! The locks, atomics and tasks that the shell is built on. Unit tests put shuttle's in
//! their place.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
pub(super) use std::sync::atomic::{AtomicBool, AtomicU8};

use tokio::runtime::{Handle, RuntimeFlavor};

pub(super) use super::lock::{Mutex, MutexGuard};

/// The process's one value of type `T`: a static that may be generic.
pub(super) fn singleton<T: Any + Send + Sync>(make: impl FnOnce() -> T) -> &'static T {
    static ALL: Mutex<BTreeMap<TypeId, &(dyn Any + Sync + Send)>> = Mutex::new(BTreeMap::new());
    let mut all = ALL.lock();
    let value = *all.entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::new(make())));
    value.downcast_ref().expect("filed under its own type")
}

pub(super) type RuntimeId = tokio::runtime::Id;

/// Somewhere to run tasks.
#[derive(Clone, Debug)]
pub(super) struct Runtime(Handle);

impl Runtime {
    pub(super) fn current() -> Option<Self> {
        Handle::try_current().ok().map(Self)
    }

    /// The runtime's identity, if its tasks run only while someone blocks on it.
    pub(super) fn confinement(&self) -> Option<RuntimeId> {
        (self.0.runtime_flavor() == RuntimeFlavor::CurrentThread).then(|| self.0.id())
    }

    /// A runtime that has shut down drops `task` here and now, so hold no lock.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(task);
    }
}
