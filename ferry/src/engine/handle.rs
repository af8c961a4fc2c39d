//! What users hold.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use tokio::sync::futures::OwnedNotified;
use tower::Service;

use super::core::{Hold, Place};
use super::pages::{AnyFolder, Spot, Ticket, Typed, typed};
use super::shell::Engine;
use super::{Plan, Routing};
use crate::{Reply, Stats};

/// A clonable handle to an engine, whatever its routing and inner service.
pub struct Handle<I, O, E> {
    owner: Arc<Owner<I, O, E>>,
    /// The last call made through `call`.
    last: Option<Place>,
    /// What `poll_ready` waits for.
    held: Option<(Hold, Pin<Box<OwnedNotified>>)>,
    ready: Readiness,
}

/// Tower has a service that was ready stay so until it is called. This reserves nothing.
#[derive(Default)]
struct Readiness(AtomicBool);

impl Readiness {
    /// Reads first, so that threads which share a handle do not write to it.
    #[inline]
    fn use_up(&self) {
        if self.0.load(Relaxed) {
            self.0.store(false, Relaxed);
        }
    }
}

/// Shared by the handles alone, so that its drop marks the last of them.
struct Owner<I, O, E> {
    port: Arc<dyn Port<I>>,
    typed: Typed<O, E>,
    /// Whether the engine is in the waiting mode. Otherwise a handle is always ready.
    waits: bool,
}

impl<I, O, E> Drop for Owner<I, O, E> {
    fn drop(&mut self) {
        // No batch can grow any more, so none has a reason to wait.
        self.port.start_draining();
    }
}

/// What a handle needs of the engine.
pub(super) trait Port<I>: Send + Sync {
    /// Returns a [split](Ticket::split) ticket.
    fn submit(&self, input: I, spot: &mut Spot) -> &'static AnyFolder;
    /// Why the handle is not ready, and a signal that this may have changed.
    fn hold(&self, last: Option<Place>) -> Option<(Hold, OwnedNotified)>;
    fn flush(&self);
    fn start_draining(&self);
    /// Finishes once the engine has stopped and everyone is answered.
    fn stopped(&self) -> Pin<Box<dyn Future<Output = ()> + Send>>;
    fn close(&self);
    fn stats(&self) -> Stats;
    fn name(&self) -> &str;
}

#[allow(missing_docs, reason = "the services that forward to these document them")]
impl<I, O, E> Handle<I, O, E> {
    pub fn new<R, S>(plan: &Plan<I>, routing: R, inner: S) -> Self
    where
        R: Routing<I>,
        S: Service<R::Request, Response = Vec<O>, Error = E, Future: Send> + Clone + Send + 'static,
        I: Send + 'static,
        O: Send + 'static,
        E: Send + Sync + 'static,
    {
        let engine = Engine::<(I, O, R, S)>::new(plan.clone(), routing, inner);
        Self::on(Arc::new(Owner { port: engine, typed, waits: plan.limits.wait_when_full }))
    }

    fn on(owner: Arc<Owner<I, O, E>>) -> Self {
        Self { owner, last: None, held: None, ready: Readiness::default() }
    }

    #[inline]
    pub fn submit(&self, input: I) -> Reply<O, E> {
        self.ready.use_up();
        let mut spot = Spot::default();
        let folder = self.owner.port.submit(input, &mut spot);
        Reply::new(Ticket::join(folder, spot, self.owner.typed))
    }

    #[inline]
    pub fn call(&mut self, input: I) -> Reply<O, E> {
        let reply = self.submit(input);
        if self.owner.waits {
            (self.last, self.held) = (reply.ticket().place(), None);
        }
        reply
    }

    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.owner.waits && !*self.ready.0.get_mut() {
            ready!(self.poll_room(cx));
            *self.ready.0.get_mut() = true;
        }
        Poll::Ready(())
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some((hold, eased)) = &mut self.held {
                ready!(eased.as_mut().poll(cx));
                // Room came free while this handle waited, so it has its turn even if others have
                // filled the room again. Were all to check again, each batch would wake them all.
                if *hold == Hold::Room {
                    self.held = None;
                    return Poll::Ready(());
                }
            }
            self.held =
                self.owner.port.hold(self.last).map(|(hold, eased)| (hold, Box::pin(eased)));
            if self.held.is_none() {
                return Poll::Ready(());
            }
        }
    }

    pub fn flush(&self) {
        self.owner.port.flush();
    }

    pub fn drain(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        self.owner.port.start_draining();
        self.owner.port.stopped()
    }

    pub fn close(&self) {
        self.owner.port.close();
    }

    pub fn stats(&self) -> Stats {
        self.owner.port.stats()
    }
}

impl<I, O, E> Clone for Handle<I, O, E> {
    fn clone(&self) -> Self {
        // Or a producer who readies one handle and calls its clones would never be held back.
        self.ready.use_up();
        Self::on(Arc::clone(&self.owner))
    }
}

impl<I, O, E> fmt::Debug for Handle<I, O, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {:?}", self.owner.port.name(), self.stats())
    }
}
