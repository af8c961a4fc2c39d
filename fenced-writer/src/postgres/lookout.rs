//! Finds out which keys other transactions hold, without waiting for any.

use std::sync::Arc;
use std::time::Duration;

use ferry::{Ferry, FerryLayer};
use tokio::time::sleep;
use tower::service_fn;

use super::call::Call;
use super::database::{Database, Durability, Purpose};
use super::failure::Failure;
use super::operation::verdicts;
use crate::Key;
use crate::store::StoreError;

const PAUSE: Duration = Duration::from_millis(20);

/// Watches any number of held keys with one statement at a time, and no connection in between.
pub(super) struct Lookout(Ferry<Key, bool, StoreError>);

impl Lookout {
    pub(super) fn new(database: &Arc<Database>) -> Self {
        let layer = FerryLayer::builder()
            .name("postgres_lookout")
            .max_batch_size(4096)
            .max_in_flight(1)
            .wait_when_full(true)
            .build()
            .expect("these settings are valid");
        let database = Arc::clone(database);
        Self(layer.layer(service_fn(move |keys: Vec<Key>| {
            let database = Arc::clone(&database);
            async move {
                sleep(PAUSE).await;
                Ok(are_free(&database, keys.iter().map(|key| key.as_bytes())).await?)
            }
        })))
    }

    /// Looks after a short pause.
    pub(super) async fn sees_free(&self, key: &str) -> Result<bool, StoreError> {
        self.0.submit(key.into()).await.map_err(StoreError::later)
    }
}

/// Takes turns with no key to wait for, and ends them at once.
pub(super) async fn are_free(
    database: &Arc<Database>,
    keys: impl Iterator<Item = &[u8]>,
) -> Result<Vec<bool>, Failure> {
    let call = Call::to("take_turns").value(None::<&[u8]>).array(keys);
    Ok(verdicts(&database.run(Purpose::Shared, Durability::Unsynced, call).await?))
}
