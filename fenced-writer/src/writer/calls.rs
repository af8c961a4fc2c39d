//! Deadlines and retries around calls to the store.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep};

use super::FencedWriter;
use crate::Error;
use crate::decide::Retry;
use crate::store::StoreError;
use crate::timeout::timeout_at;

/// A full disk fails every batch, and a warning for each would flood the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

impl<St: Sync + Send, S, I, O> FencedWriter<St, S, I, O> {
    /// Gives a store call its deadline. One that is cut off may still take effect.
    pub(super) fn bounded<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let limit = &self.0.settings.store_timeout;
        let cut_off = move || Err(StoreError::unknown(format!("no answer within {limit:?}")));
        timeout_at(Instant::now() + *limit, call).map(move |answer| answer.unwrap_or_else(cut_off))
    }

    /// Waits until the next try, or returns the error to give up with.
    pub(super) async fn pause(&self, retry: &mut Retry, error: StoreError) -> Result<(), Error> {
        let counters = self.counters();
        let pause =
            retry.after(&error, Instant::now(), self.0.settings.retry_budget, self.random());
        match (&error, pause) {
            (StoreError::Refused, _) => counters.refusals.add(1),
            (_, Some(_)) => counters.retries.add(1),
            (_, None) => {}
        }
        let Some(pause) = pause else {
            counters.give_ups.add(1);
            self.log_giving_up(&error);
            return Err(Error::not_done(error));
        };
        if !pause.is_zero() {
            tracing::debug!(%error, ?pause, "trying the store again");
            sleep(pause).await;
        }
        Ok(())
    }

    fn log_giving_up(&self, error: &StoreError) {
        let (now, mut warned) = (Instant::now(), self.0.warned.lock());
        if warned.is_some_and(|warned| now - warned < WARNING_INTERVAL) {
            return;
        }
        *warned = Some(now);
        drop(warned);
        tracing::warn!(%error, give_ups = self.stats().give_ups, "giving up on the store");
    }

    /// Waits until nobody [holds retention](Self::hold_retention).
    pub(crate) async fn retention_released(&self) -> Result<(), Error> {
        let deadline = Instant::now() + self.0.settings.store_timeout;
        let held = || Error::not_done(StoreError::later("the views are not yet registered"));
        timeout_at(deadline, self.0.retention_holds.closed()).await.ok_or_else(held)
    }

    /// Makes a call that is safe to repeat, until it succeeds or the budget is spent.
    pub(crate) async fn persist<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut retry = Retry::default();
        loop {
            let error = match self.bounded(call()).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.pause(&mut retry, error).await?;
        }
    }
}
