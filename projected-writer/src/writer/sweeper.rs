//! The sweeper's public face.

use std::fmt;
use std::sync::Arc;

use fenced_writer::store::Catalog;
use fenced_writer::{Key, Value};
use futures::future::join;
use tokio_util::sync::CancellationToken;

use super::sweep::Purpose;
use super::{ProjectedWriter, Shared, SweepStatus};
use crate::ViewError;
use crate::decide::MAX_KEYS;

/// Finds the keys that a view lags on, and brings them up to date.
///
/// Every [`ProjectedWriter`] runs one unless told [not to](crate::Builder::without_sweeper). Any
/// number may run at once, in any processes. Its memory does not grow with the backlog. A key that
/// keeps failing backs off, appears in [`ProjectedWriter::status`], and holds up no other.
#[must_use = "a sweeper does nothing until it is run"]
pub struct Sweeper<St, S, I, O>(Arc<Shared<St, S, I, O>>);

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Sweeper<St, S, I, O> {
    pub(super) fn new(shared: Arc<Shared<St, S, I, O>>) -> Self {
        Self(shared)
    }

    /// Sweeps again and again until `stop` is cancelled; spawn it.
    pub fn run(
        &self,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + Send + use<St, S, I, O> {
        let shared = self.0.clone();
        async move {
            stop.run_until_cancelled(join(shared.keep_sweeping(), shared.keep_flushing_marks()))
                .await;
        }
    }

    /// Visits every pending key once, those that are backing off too, and returns when all are
    /// done. If the status shows no failure, the views hold all that was committed before the call.
    ///
    /// # Errors
    ///
    /// [`Fault::Catalog`](crate::Fault::Catalog) or a timeout, if the pending keys cannot be listed.
    pub async fn pass(&self) -> Result<SweepStatus, ViewError> {
        let mut of_keys = self.0.carry_on_rebuilds().await;
        let visited = |failures: Vec<ViewError>| {
            let room = MAX_KEYS.saturating_sub(of_keys.len());
            of_keys.extend(failures.into_iter().filter(|error| error.key().is_some()).take(room));
        };
        let mut failures = self.0.sweep_once(Purpose::AllViews, visited).await?;
        failures.append(&mut of_keys);
        Ok(SweepStatus { failures, ..self.0.status() })
    }
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    /// Brings every view of `key` up to date now, however far behind it is, whether or not it is
    /// backing off. It is safe in any process and at any time, and so is dropping the future.
    ///
    /// # Errors
    ///
    /// The failure of the first view that does not hold all that was committed before the call.
    pub async fn resume(&self, key: impl Into<Key>) -> Result<(), ViewError> {
        let shared = self.running();
        shared.resume(&key.into(), shared.unhurried()).await
    }
}

impl<St, S, I, O> Clone for Sweeper<St, S, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<St, S, I, O> fmt::Debug for Sweeper<St, S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweeper").field("views", &self.0.names()).finish_non_exhaustive()
    }
}
