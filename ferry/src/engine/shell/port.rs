//! The steps that handles and replies take.

use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::futures::OwnedNotified;

use super::{Call, Engine, Parts, Unstarted};
use crate::engine::Routing;
use crate::engine::core::{Hold, Place, Refusal};
use crate::engine::handle::Port;
use crate::engine::pages::{AnyFolder, Desk, Spot, Ticket};
use crate::engine::panics::contain;
use crate::{Error, Stats};

impl<P: Parts> Port<P::Input> for Engine<P> {
    fn submit(&self, input: P::Input, spot: &mut Spot) -> &'static AnyFolder {
        self.admit(input).split(spot)
    }

    fn hold(&self, last: Option<Place>) -> Option<(Hold, OwnedNotified)> {
        let mut state = self.state.lock();
        let hold = state.core.hold(last)?;
        state.room_awaited |= hold == Hold::Room;
        let eased = match hold {
            Hold::Room => &self.room_eased,
            Hold::Share => &self.share_eased,
        };
        // Made under the lock: it hears every `notify_waiters` from now on, polled or not.
        Some((hold, Arc::clone(eased).notified_owned()))
    }

    fn flush(&self) {
        let mut state = self.state.lock();
        state.core.flush();
        self.act(state);
    }

    fn start_draining(&self) {
        let mut state = self.state.lock();
        state.core.drain();
        self.act(state);
    }

    fn stopped(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let engine = self.share();
        Box::pin(async move {
            engine.start();
            engine.done.acquire().await.expect_err("no permit is ever added");
        })
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.core.drain();
        self.stop(state);
    }

    fn stats(&self) -> Stats {
        let state = self.state.lock();
        let (queued, in_flight, lanes) = state.core.census();
        Stats { queued, in_flight, lanes, ..state.totals }
    }

    fn name(&self) -> &str {
        self.observer.name()
    }
}

impl<P: Parts> Engine<P> {
    #[inline(always)]
    fn admit(&self, input: P::Input) -> Ticket<P::Output, P::Error> {
        let measure = || {
            let (key, rank) = self.routing.route(&input);
            // A rank that cannot be compared, such as a NaN, must fail its own call and not the next.
            _ = rank.as_ref().map(|rank| rank.cmp(rank));
            (key, rank, self.plan.weigh.as_ref().map_or(0, |weigh| weigh(&input)))
        };
        let (key, rank, weight) = match contain(measure) {
            Ok(measured) => measured,
            Err(message) => return Ticket::refused(self.rack, Error::InputPanicked(message)),
        };
        // Declared before the lock is taken, so that a refused input is dropped after its release.
        let mut parcel = Some((input, self.observer.trace()));
        let mut ours = None;

        let mut locked = self.lock_now();
        let state = &mut *locked;
        let call = |place| {
            let (input, trace) = parcel.take().expect("a call is admitted once");
            let (stub, ticket) = state.pages.issue(place);
            ours = Some(ticket);
            Call { input, stub, trace }
        };
        let verdict = match contain(|| state.core.admit(key, weight, rank, call)) {
            Ok(verdict) => verdict,
            Err(message) => {
                self.act(locked);
                return Ticket::refused(self.rack, Error::InputPanicked(message));
            }
        };
        state.totals.refused += u64::from(verdict == Err(Refusal::Full));
        // Not the runtime last seen: the one that will poll the reply is the better guess.
        let unstarted = self.act_on(locked, super::current);

        match verdict {
            Ok(_) => {
                let ticket = ours.expect("issued on admission");
                if unstarted.is_some() {
                    ticket.start_when_polled(self.postpone());
                }
                ticket
            }
            Err(refusal) => {
                if unstarted.is_some() {
                    // The refusal made a batch due, and this reply will start nothing.
                    self.act(self.state.lock());
                }
                self.observer.refused(refusal);
                Ticket::refused(
                    self.rack,
                    match refusal {
                        Refusal::Full => Error::Full,
                        Refusal::Closed => Error::Closed,
                    },
                )
            }
        }
    }

    /// Leaves the start of the tasks to the reply of a call that was just admitted.
    #[cold]
    fn postpone(&self) -> Arc<dyn Desk> {
        let mut state = self.state.lock();
        state.dormant |= matches!(state.core.census(), (0 | 1, 0, 1));
        self.share()
    }
}

impl<P: Parts> Desk for Engine<P> {
    fn withdraw(&self, place: Place) {
        let mut state = self.lock_now();
        let call = state.core.withdraw(place);
        state.totals.withdrawn += u64::from(call.is_some());
        self.act(state);
        if let Some(call) = call {
            call.stub.void();
        }
    }

    fn start(&self) {
        let mut state = self.state.lock();
        state.dormant = false;
        if let Some(Unstarted) = self.act_on(state, super::current_or_home) {
            self.abandon(self.state.lock());
        }
    }
}
