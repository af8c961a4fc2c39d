//! The memory that statements may take, from the read until their last byte is sent.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;

/// Holds over a hundred of the longest answers, and thousands of usual ones.
const ROOM_BYTES: usize = 128 << 20;

/// A line with the longest id: as the store gives it, decoded, and as JSON.
const LINE_BYTES: usize = 4 << 10;

/// Outlasts a burst of reads, which leave in milliseconds unless their clients are slow.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Room(Arc<Semaphore>);

impl Room {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(ROOM_BYTES)))
    }

    /// Waits for room to read so many lines, whatever their size.
    pub(super) async fn reserve(&self, lines: usize) -> Result<Reserved, Problem> {
        let bytes = self.0.clone().acquire_many_owned((lines * LINE_BYTES) as u32);
        let bytes = tokio::time::timeout(PATIENCE, bytes).await.ok().and_then(Result::ok);
        bytes
            .map(Reserved)
            .ok_or_else(|| Problem::unavailable("too many statements are being read"))
    }
}

pub(super) struct Reserved(OwnedSemaphorePermit);

impl Reserved {
    /// Keeps only the room that `answer` takes, for as long as its bytes live.
    pub(super) fn fill(mut self, answer: Vec<u8>) -> Bytes {
        let _room = self.0.split(answer.len()).unwrap_or(self.0);
        Bytes::from_owner(Answer { bytes: answer.into(), _room })
    }
}

struct Answer {
    bytes: Box<[u8]>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_keeps_its_own_size_of_the_room_until_it_is_dropped() {
        let room = Room(Arc::new(Semaphore::new(2 * LINE_BYTES)));
        let unsent = room.reserve(2).await.unwrap().fill(vec![0; LINE_BYTES]);
        assert!(room.reserve(1).await.is_ok() && room.reserve(2).await.is_err());
        drop(unsent);
        assert!(room.reserve(2).await.is_ok());
    }
}
