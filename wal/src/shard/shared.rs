//! What a shard's handles and tasks share, and the one way to change it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io, mem};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::flush;
use super::keeper::{self, Keeper};
use super::state::{Phase, State};
use crate::builder::Settings;
use crate::executor::Executor;
use crate::format::{Identity, shard_name};
use crate::recovery::Recovered;
use crate::ticket::{Ticket, Wait};
use crate::{Error, Result};

pub(crate) struct Shared {
    pub(crate) identity: Identity,
    pub(crate) settings: Settings,
    pub(crate) executor: Executor,
    /// Never held across an await or a wake.
    pub(crate) state: Mutex<State>,
    /// Held while the state file or the set of segment files changes.
    pub(crate) keeper: tokio::sync::Mutex<Keeper>,
    /// Held by the one attempt at a move that is running.
    pub(crate) mover: tokio::sync::Mutex<()>,
    pub(super) chores: Notify,
    /// Tells a lingering flusher that the appends it waits for have come.
    pub(super) gathered: AtomicBool,
    pub(super) closed: Arc<Ticket>,
    /// Signalled when the watermark, the phase or the fence changes.
    progress: Notify,
}

/// What a change of state calls for once the lock is released.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) answers: Vec<(Arc<Ticket>, Result<u64>)>,
    pub(crate) chores: bool,
    pub(crate) progress: bool,
    pub(crate) gathered: bool,
}

impl Shared {
    pub(crate) fn start(recovered: Recovered, settings: Settings, executor: Executor) -> Arc<Self> {
        let Recovered { folder, home, twin, stored, segments } = recovered;
        let shared = Arc::new(Self {
            identity: stored.identity,
            settings,
            executor,
            keeper: Keeper::new(folder.clone(), twin, stored.clone()).into(),
            state: State::new(folder, home, stored, segments, settings).into(),
            mover: tokio::sync::Mutex::default(),
            chores: Notify::new(),
            gathered: AtomicBool::new(false),
            closed: Arc::default(),
            progress: Notify::new(),
        });
        shared.executor.spawn(keeper::run(Duty::new(&shared)));
        shared
    }

    /// Changes the state in one atomic step, then does what the change calls for.
    #[inline]
    pub(crate) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        let flusher = state.hire_flusher();
        let Effects { answers, chores, progress, gathered } = &state.effects;
        if flusher || *chores || *progress || *gathered || !answers.is_empty() {
            let effects = mem::take(&mut state.effects);
            drop(state);
            self.carry_out(effects, flusher);
        }
        output
    }

    fn carry_out(self: &Arc<Self>, effects: Effects, flusher: bool) {
        if effects.gathered {
            self.gathered.store(true, Ordering::Relaxed);
        }
        if flusher {
            self.executor.spawn(flush::run(Duty::new(self)));
        }
        for (ticket, outcome) in effects.answers {
            ticket.resolve(outcome);
        }
        if effects.progress {
            self.progress.notify_waiters();
        }
        if effects.chores {
            self.chores.notify_one();
        }
    }

    /// Waits until `check` gives something. It is asked whenever the watermark, phase or fence changes.
    pub(crate) async fn until<T>(&self, check: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let progress = pin!(self.progress.notified());
            if let Some(output) = check(&self.state.lock()) {
                return output;
            }
            progress.await;
        }
    }

    pub(crate) fn begin_drain(self: &Arc<Self>) {
        self.update(State::drain);
    }

    /// Tells the keeper to close the shard once it has drained.
    pub(crate) fn close(self: &Arc<Self>) -> Wait {
        self.update(|state| {
            state.drain();
            state.phase = state.phase.max(Phase::Closing);
        });
        self.closed.clone().wait()
    }

    /// Stops the shard, and returns the error for a call that was writing at the time.
    pub(crate) fn stop(self: &Arc<Self>, cause: Error) -> Error {
        Error::Unknown(self.update(|state| state.stop(cause)))
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("shard", &self.identity.shard).finish_non_exhaustive()
    }
}

/// Work that callers wait for. If it panics, or its runtime shuts down, the shard stops, so that
/// none of them hangs.
pub(crate) struct Duty {
    pub(crate) shared: Arc<Shared>,
    done: bool,
}

impl Duty {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), done: false }
    }

    pub(crate) fn finish(mut self) {
        self.done = true;
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if !self.done {
            let cause = io::Error::other("its task panicked or its runtime shut down");
            let shard = shard_name(self.shared.identity.shard);
            let error = self.shared.stop(Error::io("run", shard, cause));
            self.shared.closed.resolve(Err(error));
        }
    }
}
