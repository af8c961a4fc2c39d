//! Appends each group to the log, and applies it to memory once it is durable.

use std::mem;
use std::sync::Arc;

use tokio::time::Instant;

use super::access::GROUP_BYTES;
use super::queue::Waiting;
use super::space::{MEASUREMENT_LIFE, Need};
use super::{Shard, State};
use crate::embedded::error::Error;
use crate::store::StoreError;

/// A buffer that large writes have grown past this is let go once they end.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

enum Next {
    Append,
    Wait,
    End,
}

impl Shard {
    /// Runs until the shard has stopped and every staged write is answered.
    pub(super) async fn flush(self: Arc<Self>) {
        let (mut record, mut measured) = (Vec::new(), Instant::now());
        let mut spare = Waiting::default();
        loop {
            self.stage_queued(&mut spare);
            match self.take_group(&mut record) {
                Next::Append => {}
                Next::End => return self.close_queue(),
                Next::Wait => {
                    self.wake_flusher.notified().await;
                    continue;
                }
            }
            let appended = self.log.append(&record).await;
            let outcome = appended.map_err(|error| self.on_failure(error));
            if outcome.is_err() || measured.elapsed() > MEASUREMENT_LIFE {
                measured = Instant::now();
                self.state.lock().space.distrust();
            }
            self.land(&record, outcome);
            let is_well_used = record.len() >= record.capacity() / 4;
            record.clear();
            record.shrink_to(if is_well_used { 2 * GROUP_BYTES } else { KEPT_BUFFER_BYTES });
        }
    }

    fn take_group(&self, record: &mut Vec<u8>) -> Next {
        let state = &mut *self.state.lock();
        if state.open.ticket.is_none() {
            return if state.stopped.is_some() { Next::End } else { Next::Wait };
        }
        mem::swap(&mut state.open, &mut state.flying);
        mem::swap(&mut state.flying.record, record);
        Next::Append
    }

    fn on_failure(&self, error: wal::Error) -> StoreError {
        let may_be_durable = error.may_be_durable();
        let error = Error::log(error);
        if !matches!(error, Error::Full) {
            self.stop(error.clone());
        }
        if may_be_durable { StoreError::unknown(error) } else { error.permanent() }
    }

    /// Answers the flying group.
    fn land(&self, record: &[u8], outcome: Result<u64, StoreError>) {
        let mut state = self.state.lock();
        let offset = match outcome {
            Ok(offset) => offset,
            Err(error) => return state.fail_staged(error),
        };
        assert_eq!(offset, state.memory.offset, "somebody else appended to the store's log");
        // The writers get going on other cores meanwhile. None of them can look at memory until
        // the lock is released, but the registry is read without it.
        if !state.flying.is_sweeping {
            state.flying.answer(Ok(()));
        }
        state.memory.apply(record).expect("a staged record decodes");
        if state.flying.is_sweeping {
            self.common.publish(&state.memory.registry);
        }
        if self.is_due(&state) {
            self.wake_materialiser.notify_one();
        }
        state.flying.finish(Ok(()));
    }

    /// Answers whoever waits, when the flusher no longer runs.
    pub(crate) fn abandon(&self) {
        self.stop(Error::Closed);
        self.close_queue();
        self.state.lock().fail_staged(StoreError::unknown(Error::Closed));
    }

    /// Waits until every write staged so far has been answered.
    pub(crate) async fn settle(&self) {
        let last = {
            let state = self.state.lock();
            state.open.ticket.clone().or_else(|| state.flying.ticket.clone())
        };
        if let Some(ticket) = last {
            let _ = ticket.outcome().await;
        }
    }

    /// Stages a whole record of another store's log, for a backup.
    pub(crate) async fn copy_record(self: &Arc<Self>, record: Vec<u8>) -> Result<(), StoreError> {
        let staged = self.run(move |at| {
            // Alone in its group, since it may be as large as a record can be.
            at.await_groups(|group| group.ticket.is_some())?;
            at.admit(Need::Freeing, 0)?;
            Ok(at.stage_sweeping(|out| out.extend_from_slice(&record)))
        });
        staged.await?.outcome().await
    }
}

impl State {
    /// The open group may build on the flying one, so it fails too, and surely had no effect.
    fn fail_staged(&mut self, error: StoreError) {
        let unsent = match &error {
            StoreError::Unknown(cause) => StoreError::Permanent(cause.clone()),
            other => other.clone(),
        };
        self.flying.finish(Err(error));
        self.open.finish(Err(unsent));
    }
}
