//! Removing old entries, and their rows with them.

use std::future::ready;

use fenced_writer::store::Catalog;
use fenced_writer::{Error, Fence, Key, Retention, Value};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::sweep::KEYS_A_PAGE;
use super::{ProjectedWriter, Shared};
use crate::decide::Kind;
use crate::{Fault, ViewError};

/// Rows are trimmed at least once in this many passes, since whoever pruned may not have trimmed.
const PASSES_FOR_A_TRIM: u32 = 8;

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// As [`FencedWriter::prune_until`]: it shortens the logs and leaves every view alone, so row
    /// views go on growing. [`Builder::retention`] removes their rows too.
    ///
    /// [`FencedWriter::prune_until`]: fenced_writer::FencedWriter::prune_until
    /// [`Builder::retention`]: crate::Builder::retention
    pub fn prune_until(
        &self,
        retention: Retention,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + Send + use<St, S, I, O> {
        let shared = self.0.shared.clone();
        async move {
            // No background task registers the views if the writer was built outside a runtime.
            let prune = async {
                while shared.register().await.is_err() {
                    sleep(shared.settings.sweep_interval).await;
                }
                shared.fenced.prune_until(retention, stop.clone()).await;
            };
            stop.run_until_cancelled(prune).await;
        }
    }

    /// Removes the named row view's rows below each log's first retained position, as
    /// [`Builder::retention`](crate::Builder::retention) does unasked. It is safe beside writers
    /// and sweepers.
    ///
    /// # Errors
    ///
    /// [`Fault::Invalid`] unless it is one of this writer's row views, or the first failure.
    pub async fn trim(&self, view: &str) -> Result<(), ViewError> {
        let shared = self.running();
        let found = shared.view_named(view).filter(|view| shared.slots[*view].kind == Kind::Rows);
        shared.trim(found.ok_or_else(|| ViewError::invalid(view, "no such row view"))?).await
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Shared<St, S, I, O> {
    pub(super) async fn keep_retaining(&self) {
        let Some(retention) = self.settings.retention else { return };
        let interval = self.settings.retention_interval.unwrap_or_else(|| retention.interval());
        let mut rows_are_due = false;
        for pass in (0..PASSES_FOR_A_TRIM).cycle() {
            let pruned = self.fenced.prune(retention).await;
            rows_are_due |= pass == 0 || !matches!(pruned, Ok(0));
            if let Err(error) = pruned {
                tracing::warn!(%error, "old entries were not removed");
            }
            rows_are_due = rows_are_due && !self.trim_all().await;
            sleep(interval).await;
        }
    }

    /// Returns whether every view that follows retention is trimmed.
    async fn trim_all(&self) -> bool {
        let mut trimmed = true;
        for (view, slot) in self.slots.iter().enumerate() {
            if slot.follows_retention()
                && let Err(error) = self.trim(view).await
            {
                tracing::warn!(%error, "old rows were not removed");
                trimmed = false;
            }
        }
        trimmed
    }

    async fn trim(&self, view: usize) -> Result<(), ViewError> {
        self.refresh_terms().await?;
        let slot = &self.slots[view];
        let trim_key = move |found: Result<(Key, Fence), Fault>| async move {
            let (key, floor) = found?;
            let reset = slot.view.reset(self.place(view, &key), floor, floor);
            self.unhurried().ask(reset).await.map_err(|fault| slot.error(Some(&key), fault))
        };
        let trims = self.pruned_keys().map(trim_key);
        let mut trims = trims.buffer_unordered(self.settings.sweep_concurrency).boxed();
        let mut verdict = Ok(());
        while let Some(trimmed) = trims.next().await {
            // One key's fault must not leave the rows of all the later keys.
            let is_outage = trimmed.as_ref().is_err_and(|error| error.fault().is_outage());
            verdict = verdict.and(trimmed);
            if is_outage {
                break;
            }
        }
        verdict
    }

    /// Each key that retention has removed entries of, with its floor.
    pub(super) fn pruned_keys(&self) -> BoxStream<'_, Result<(Key, Fence), Fault>> {
        let pages = stream::try_unfold(None, move |after: Option<Key>| async move {
            tokio::task::yield_now().await;
            let keys = self.fenced.keys(after.as_ref(), KEYS_A_PAGE).await?;
            let last = keys.last().cloned();
            Ok::<_, Error>(last.map(|last| (stream::iter(keys).map(Ok), Some(last))))
        });
        let floor = move |key: Key| async move {
            let log = self.fenced.extent(&key).await?;
            Ok::<_, Error>((log.origin < log.floor.length).then_some((key, log.floor)))
        };
        let floors =
            pages.try_flatten().map_ok(floor).try_buffered(self.settings.sweep_concurrency);
        floors.try_filter_map(|found| ready(Ok(found))).map_err(Fault::Log).boxed()
    }
}
