//! Runs a call against a shard: on the caller's task if memory suffices, else off the runtime.

use std::sync::Arc;

use tokio::task::yield_now;

use super::Shard;
use super::access::Access;
use super::group::Ticket;
use crate::embedded::error::Error;
use crate::embedded::format::wire::Malformed;
use crate::embedded::index::Index;
use crate::store::StoreError;

/// More would only spin, once the thread has nothing else to do.
const YIELDS_BEFORE_BLOCKING: u32 = 2;

/// Why an attempt ended without an answer.
pub(super) enum Halt {
    Locked,
    NeedsIndex,
    NeedsMeasuring,
    /// Try again once this is settled.
    Wait(Ticket),
    Failed(StoreError),
}

pub(super) type Attempt<T> = Result<T, Halt>;

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

impl From<Malformed> for Halt {
    fn from(error: Malformed) -> Self {
        Self::Failed(Error::from(error).permanent())
    }
}

impl Shard {
    /// Repeats `call` until it answers or fails. An attempt that halts must have changed nothing,
    /// or remember what it did.
    #[inline]
    pub(super) async fn run<T, F>(self: &Arc<Self>, mut call: F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: FnMut(&mut Access<'_>) -> Attempt<T> + Send + 'static,
    {
        let halt = match self.attempt_unless_locked(&mut call) {
            Ok(answer) => return Ok(answer),
            Err(halt) => halt,
        };
        // Boxed, so that the usual call's future stays small.
        Box::pin(self.persist(call, halt)).await
    }

    async fn persist<T, F>(self: &Arc<Self>, mut call: F, mut halt: Halt) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: FnMut(&mut Access<'_>) -> Attempt<T> + Send + 'static,
    {
        let (mut measured, mut yields) = (false, 0);
        loop {
            let attempt = match halt {
                Halt::Failed(error) => return Err(error),
                // The flusher holds the lock for a whole group. Let the thread's other tasks run.
                Halt::Locked if yields < YIELDS_BEFORE_BLOCKING => {
                    yields += 1;
                    yield_now().await;
                    self.attempt_unless_locked(&mut call)
                }
                Halt::Locked => self.attempt(&mut call, None, measured),
                Halt::Wait(ticket) => {
                    let _ = ticket.outcome().await;
                    measured = false;
                    self.attempt(&mut call, None, measured)
                }
                Halt::NeedsMeasuring => {
                    self.measure().await.map_err(Error::unread)?;
                    measured = true;
                    self.attempt(&mut call, None, measured)
                }
                Halt::NeedsIndex => {
                    let shard = self.clone();
                    let job = self.common.offload.brief(move || {
                        let _nothing_leaves_memory = shard.gate.read();
                        let attempt = match shard.index() {
                            Ok(index) => shard.attempt(&mut call, Some(&*index), measured),
                            Err(closed) => Err(closed.permanent().into()),
                        };
                        (call, attempt)
                    });
                    let (returned, attempt) = job.await.map_err(StoreError::unknown)?;
                    call = returned;
                    attempt
                }
            };
            match attempt {
                Ok(answer) => return Ok(answer),
                Err(next) => halt = next,
            }
        }
    }

    #[inline]
    fn attempt<T>(
        &self,
        call: &mut impl FnMut(&mut Access<'_>) -> Attempt<T>,
        index: Option<&dyn Index>,
        measured: bool,
    ) -> Attempt<T> {
        self.access(index, measured).attempt(call)
    }

    #[inline]
    fn attempt_unless_locked<T>(
        &self,
        call: &mut impl FnMut(&mut Access<'_>) -> Attempt<T>,
    ) -> Attempt<T> {
        let state = self.state.try_lock().ok_or(Halt::Locked)?;
        Access { shard: self, state, index: None, measured: false }.attempt(call)
    }

    #[inline]
    pub(super) fn access<'a>(&'a self, index: Option<&'a dyn Index>, measured: bool) -> Access<'a> {
        Access { shard: self, state: self.state.lock(), index, measured }
    }
}

impl Access<'_> {
    #[inline]
    fn attempt<T>(mut self, call: &mut impl FnMut(&mut Access<'_>) -> Attempt<T>) -> Attempt<T> {
        if let Some(Error::Closed) = self.state.stopped {
            return Err(Error::Closed.permanent().into());
        }
        call(&mut self)
    }
}
