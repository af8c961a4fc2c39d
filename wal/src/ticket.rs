//! One outcome for many waiters, so that a flush answers all its appends without a channel each.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Ticket {
    outcome: OnceLock<Result<u64>>,
    wakers: Mutex<Vec<Waker>>,
}

impl Ticket {
    pub(crate) fn resolved(outcome: Result<u64>) -> Arc<Self> {
        Arc::new(Self { outcome: outcome.into(), wakers: Mutex::default() })
    }

    /// Gives the outcome to every waiter. The first outcome given stands.
    pub(crate) fn resolve(&self, outcome: Result<u64>) {
        let _ = self.outcome.set(outcome);
        let wakers = std::mem::take(&mut *self.wakers.lock());
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn wait(self: Arc<Self>) -> Wait {
        Wait { ticket: self, slot: None }
    }
}

/// Waits for a ticket's outcome.
#[derive(Debug)]
pub(crate) struct Wait {
    ticket: Arc<Ticket>,
    slot: Option<usize>,
}

impl Wait {
    pub(crate) fn is_resolved(&self) -> bool {
        self.ticket.outcome.get().is_some()
    }
}

impl Future for Wait {
    type Output = Result<u64>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<u64>> {
        let Self { ticket, slot } = self.get_mut();
        if let Some(outcome) = ticket.outcome.get() {
            return Poll::Ready(outcome.clone());
        }
        let mut wakers = ticket.wakers.lock();
        // `resolve` sets the outcome before it takes the wakers, so one of us sees the other.
        if let Some(outcome) = ticket.outcome.get() {
            return Poll::Ready(outcome.clone());
        }
        match *slot {
            Some(slot) => wakers[slot].clone_from(cx.waker()),
            None => {
                *slot = Some(wakers.len());
                wakers.push(cx.waker().clone());
            }
        }
        Poll::Pending
    }
}

/// The duty to resolve a ticket, which is met even if the task is dropped with its runtime.
pub(crate) struct Answer(Arc<Ticket>);

impl Answer {
    pub(crate) fn new(ticket: Arc<Ticket>) -> Self {
        Self(ticket)
    }

    pub(crate) fn give(self, outcome: Result<u64>) {
        self.0.resolve(outcome);
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if self.0.outcome.get().is_none() {
            self.0.resolve(Err(Error::Unknown(Arc::new(Error::Closed))));
        }
    }
}
