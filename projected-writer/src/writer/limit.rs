//! Deadlines for calls to views and to the catalog, whose panics are faults too.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fenced_writer::plumbing::timeout_at;
use fenced_writer::store::StoreError;
use futures::FutureExt;
use tokio::time::Instant;

use crate::Fault;

/// How long calls may take. Its futures are combinators, since an `async fn` would hold a second
/// copy of the call.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    time: Duration,
    /// If set, `time` runs from here for all calls together. Otherwise each call has it anew.
    since: Option<Instant>,
}

impl Limit {
    pub(super) fn in_all(time: Duration, since: Instant) -> Self {
        Self { time, since: Some(since) }
    }

    pub(super) fn each(time: Duration) -> Self {
        Self { time, since: None }
    }

    pub(super) fn is_for_each_call(self) -> bool {
        self.since.is_none()
    }

    /// Bounds `call`, and turns its panic into a fault.
    pub(super) fn run<T>(
        self,
        call: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Fault>> {
        let Self { time, since } = self;
        let deadline = since.unwrap_or_else(Instant::now) + time;
        timeout_at(deadline, AssertUnwindSafe(call).catch_unwind()).map(move |returned| {
            returned.ok_or(Fault::TimedOut(time))?.map_err(|panic| Fault::panicked(&*panic))
        })
    }

    /// As [`run`](Self::run), for a call to a view.
    pub(super) fn ask<T>(
        self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, Fault>> {
        self.run(call).map(|answer| answer?.map_err(Fault::of_view))
    }

    /// As [`run`](Self::run), for a call to the store's catalog.
    pub(super) fn catalog<T>(
        self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, Fault>> {
        self.run(call).map(|answer| answer?.map_err(Fault::Catalog))
    }
}
