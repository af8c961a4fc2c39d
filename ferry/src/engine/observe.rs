//! Spans and metrics.

use std::sync::Arc;

use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::{Span, debug_span};

use super::core::Refusal;

/// Reports what one service does.
pub(super) struct Observer {
    name: Arc<str>,
    meters: Meters,
}

/// What is remembered of a call for observers. Boxed, since most calls have none.
pub(super) struct Trace(Box<(Span, Option<tokio::time::Instant>)>);

impl Trace {
    fn new(admitted: Option<tokio::time::Instant>) -> Option<Self> {
        let caller = if is_traced() { Span::current() } else { Span::none() };
        (!caller.is_none() || admitted.is_some()).then(|| Self(Box::new((caller, admitted))))
    }
}

impl Observer {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self { meters: Meters::new(&name), name }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The caller's span and the time, as far as anyone wants them. Runs in the caller's context.
    #[inline(always)]
    pub(super) fn trace(&self) -> Option<Trace> {
        let admitted = self.meters.sample();
        if is_traced() || admitted.is_some() { Trace::new(admitted) } else { None }
    }

    /// A batch leaves. Its span has no parent, since it serves many callers; it follows from each.
    #[inline(always)]
    pub(super) fn sent(&self, size: usize, traces: &mut Vec<Trace>) -> Option<Span> {
        self.meters.sent(size);
        if is_traced() || !traces.is_empty() { self.link(size, traces) } else { None }
    }

    fn link(&self, size: usize, traces: &mut Vec<Trace>) -> Option<Span> {
        let layer = &*self.name;
        let span =
            is_traced().then(|| debug_span!(target: "ferry", parent: None, "batch", layer, size));
        for Trace(trace) in traces.drain(..) {
            let (caller, admitted) = *trace;
            span.iter().for_each(|span| _ = span.follows_from(&caller));
            admitted.into_iter().for_each(|admitted| self.meters.waited(admitted));
        }
        span
    }

    #[inline]
    pub(super) fn finished(&self) {
        self.meters.finished();
    }

    pub(super) fn refused(&self, refusal: Refusal) {
        self.meters.refused(refusal);
    }
}

#[inline]
fn is_traced() -> bool {
    STATIC_MAX_LEVEL >= LevelFilter::DEBUG && LevelFilter::current() >= LevelFilter::DEBUG
}

#[cfg(feature = "metrics")]
use self::recording::Meters;
#[cfg(not(feature = "metrics"))]
use self::silent::Meters;

#[cfg(feature = "metrics")]
mod recording {
    use std::cell::Cell;

    use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
    use tokio::time::Instant;

    use super::Refusal;

    /// Reading the clock for every call would be a large part of its cost. A prime, so that the
    /// sample does not fall in step with the batches.
    const CALLS_PER_SAMPLE: u8 = 31;

    pub(super) struct Meters {
        batch_size: Histogram,
        wait: Histogram,
        in_flight: Gauge,
        full: Counter,
        closed: Counter,
    }

    impl Meters {
        pub(super) fn new(name: &str) -> Self {
            let layer = || name.to_owned();
            let refused =
                |reason| counter!("ferry_refused_total", "layer" => layer(), "reason" => reason);
            Self {
                batch_size: histogram!("ferry_batch_size", "layer" => layer()),
                wait: histogram!("ferry_wait_seconds", "layer" => layer()),
                in_flight: gauge!("ferry_in_flight", "layer" => layer()),
                full: refused("full"),
                closed: refused("closed"),
            }
        }

        /// The time, if this call's wait is to be measured.
        #[inline]
        pub(super) fn sample(&self) -> Option<Instant> {
            thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
            (CALLS.replace((CALLS.get() + 1) % CALLS_PER_SAMPLE) == 0).then(Instant::now)
        }

        pub(super) fn waited(&self, since: Instant) {
            self.wait.record(since.elapsed());
        }

        pub(super) fn sent(&self, size: usize) {
            self.batch_size.record(size as f64);
            self.in_flight.increment(1);
        }

        pub(super) fn finished(&self) {
            self.in_flight.decrement(1);
        }

        pub(super) fn refused(&self, refusal: Refusal) {
            match refusal {
                Refusal::Full => self.full.increment(1),
                Refusal::Closed => self.closed.increment(1),
            }
        }
    }
}

#[cfg(not(feature = "metrics"))]
mod silent {
    use tokio::time::Instant;

    pub(super) struct Meters;

    impl Meters {
        pub(super) fn new(_: &str) -> Self {
            Self
        }

        #[inline]
        pub(super) fn sample(&self) -> Option<Instant> {
            None
        }

        pub(super) fn waited(&self, _: Instant) {}
        pub(super) fn sent(&self, _: usize) {}
        pub(super) fn finished(&self) {}
        pub(super) fn refused(&self, _: super::Refusal) {}
    }
}
