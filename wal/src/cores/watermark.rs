//! The end of the contiguous, successfully synced prefix.

use std::collections::VecDeque;

use crate::format::Point;

/// Flushes start in order and finish in any. Each carries a `T` for whoever waits on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Watermark<T> {
    durable: Point,
    flights: VecDeque<Flight<T>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Flight<T> {
    end: Point,
    synced: bool,
    waiters: T,
}

impl<T> Watermark<T> {
    pub(crate) fn new(durable: Point) -> Self {
        Self { durable, flights: VecDeque::new() }
    }

    pub(crate) fn point(&self) -> Point {
        self.durable
    }

    /// A flush of everything from the previous flush's end to `end` has begun.
    pub(crate) fn start(&mut self, end: Point, waiters: T) {
        self.flights.push_back(Flight { end, synced: false, waiters });
    }

    pub(crate) fn synced(&mut self, end: Point) {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.end == end) {
            flight.synced = true;
        }
    }

    /// Moves over the oldest flush if it is synced, and returns those to acknowledge.
    pub(crate) fn advance(&mut self) -> Option<T> {
        let flight = self.flights.pop_front_if(|flight| flight.synced)?;
        self.durable = flight.end;
        Some(flight.waiters)
    }

    /// Gives up on every flush in flight, synced or not, since one has left a hole. No flush may
    /// start after this.
    pub(crate) fn fail(&mut self) -> Vec<T> {
        self.flights.drain(..).map(|flight| flight.waiters).collect()
    }
}
