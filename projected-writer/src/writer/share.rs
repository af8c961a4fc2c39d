//! Each view's share of a sweeper, so that one that hangs ties up only its own.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fenced_writer::Key;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// The visits that one sweeper has under way in one view.
pub(super) struct Share {
    room: Semaphore,
    keys: Mutex<HashSet<Key>>,
    /// Whether a wait for room was in vain, and none has come free since.
    stalled: AtomicBool,
}

/// The right to visit a key, until it is dropped.
pub(super) struct Seat<'a> {
    share: &'a Share,
    key: Key,
    _room: SemaphorePermit<'a>,
}

impl Share {
    pub(super) fn new(keys: usize) -> Self {
        let room = Semaphore::new(keys.min(Semaphore::MAX_PERMITS));
        Self { room, keys: Mutex::default(), stalled: false.into() }
    }

    /// Waits for room, but with `patience` only that long, and then not again until some has come
    /// free. There is no seat either if the key is being visited already.
    pub(super) async fn seat(&self, key: &Key, patience: Option<Duration>) -> Option<Seat<'_>> {
        let room = match (self.room.try_acquire(), patience) {
            (Ok(room), _) => Some(room),
            (Err(_), None) => self.room.acquire().await.ok(),
            (Err(_), Some(_)) if self.stalled.load(Relaxed) => None,
            (Err(_), Some(patience)) => {
                timeout(patience, self.room.acquire()).await.ok().and_then(Result::ok)
            }
        };
        self.stalled.store(room.is_none(), Relaxed);
        let room = room?;
        let is_free = self.keys.lock().insert(key.clone());
        is_free.then(|| Seat { share: self, key: key.clone(), _room: room })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.share.keys.lock().remove(&self.key);
    }
}
