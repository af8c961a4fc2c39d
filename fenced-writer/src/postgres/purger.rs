//! Removes the entries of deleted keys whose logs were too long to go with the deletion itself.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::call::{Call, number_at};
use super::database::{Database, Durability, Purpose};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// A task that works when woken, and ends with this handle.
pub(super) struct Purger(watch::Sender<()>);

impl Purger {
    /// Starts by finishing whatever another process left undone.
    pub(super) fn start(database: Arc<Database>) -> Self {
        let (wake, mut woken) = watch::channel(());
        tokio::spawn(async move {
            while woken.has_changed().is_ok() {
                let call = Call::to("purge_any");
                match database.run(Purpose::Shared, Durability::Unsynced, call).await {
                    Ok(rows) if number_at(&rows[0], 0) > 0 => {}
                    Ok(_) => drop(woken.changed().await),
                    Err(failure) => {
                        tracing::warn!(%failure, "could not purge the entries of deleted keys");
                        sleep(RETRY_AFTER).await;
                    }
                }
            }
        });
        Self(wake)
    }

    pub(super) fn wake(&self) {
        self.0.send_replace(());
    }
}
