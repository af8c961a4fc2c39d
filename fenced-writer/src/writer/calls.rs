//! Deadlines and retries around calls to the store.

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::FencedWriter;
use crate::Error;
use crate::decide::Retry;
use crate::store::StoreError;

impl<St: Sync + Send, S, I, O> FencedWriter<St, S, I, O> {
    /// Gives a store call its deadline. One that is cut off may still take effect.
    pub(super) fn bounded<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let limit = self.0.settings.store_timeout;
        let cut_off = move |_| Err(StoreError::unknown(format!("no answer within {limit:?}")));
        timeout(limit, call).map(move |answer| answer.unwrap_or_else(cut_off))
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
            tracing::warn!(%error, "giving up on the store");
            return Err(Error::not_done(error));
        };
        if !pause.is_zero() {
            tracing::debug!(%error, ?pause, "trying the store again");
            sleep(pause).await;
        }
        Ok(())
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
