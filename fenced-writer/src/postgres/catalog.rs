//! The store's [`Catalog`] side.

use futures::future::try_join_all;
use tokio_postgres::Row;

use super::call::{Call, bigint, bytes_at, number_at};
use super::database::{Durability, Purpose};
use super::operation::Advance;
use super::{PostgresStore, refused_unless};
use crate::store::{Catalog, Expiry, Pending, Pruned, Registry, StoreError};
use crate::{Fence, Key};

impl Catalog for PostgresStore {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>, StoreError> {
        self.page("list_keys", after, limit).await?.iter().map(key_of).collect()
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Pending>, StoreError> {
        let pending = |row| Ok(Pending { key: key_of(row)?, marker: number_at(row, 1) });
        self.page("list_pending", after, limit).await?.iter().map(pending).collect()
    }

    async fn advance(&self, generation: u64, marks: Vec<(Key, Fence)>) -> Result<(), StoreError> {
        if marks.is_empty() {
            return refused_unless(self.registry().await?.generation == generation);
        }
        let advance = |(key, fence)| async move {
            refused_unless(self.shared.advances.submit(Advance { generation, key, fence }).await?)
        };
        try_join_all(marks.into_iter().map(advance)).await.map(drop)
    }

    async fn registry(&self) -> Result<Registry, StoreError> {
        let rows = self.look(Call::to("read_registry")).await?;
        Ok(Registry { generation: number_at(&rows[0], 0), views: bytes_at(&rows[0], 1) })
    }

    async fn set_registry(&self, registry: Registry) -> Result<(), StoreError> {
        let call =
            Call::to("replace_registry").value(bigint(registry.generation)).value(&*registry.views);
        refused_unless(self.change(call).await?[0].get(0))
    }

    async fn prune(&self, mut keys: Vec<Key>, expiry: Expiry) -> Result<Pruned, StoreError> {
        keys.sort_unstable();
        let call = Call::to("prune_logs")
            .array(keys.iter().map(|key| key.as_bytes()))
            .value(bigint(expiry.too_old.0))
            .value(bigint(expiry.keep_last))
            .value(bigint(expiry.protected.0));
        // While it waits for one key, it holds those before it.
        let rows = self.shared.database.run(Purpose::Shared, Durability::Synced, call).await?;
        Ok(Pruned { entries: number_at(&rows[0], 0), more: rows[0].get(1) })
    }
}

impl PostgresStore {
    async fn page(
        &self,
        function: &'static str,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        // The least bytes past a key are that key and a NUL.
        let start = after.map(|key| [key.as_bytes(), &[0]].concat()).unwrap_or_default();
        self.look(Call::to(function).value(&*start).value(bigint(limit))).await
    }

    async fn look(&self, call: Call<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.shared.database.run(Purpose::Shared, Durability::Unsynced, call).await?)
    }

    pub(super) async fn change(&self, call: Call<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.shared.database.run(Purpose::Alone, Durability::Synced, call).await?)
    }
}

fn key_of(row: &Row) -> Result<Key, StoreError> {
    str::from_utf8(row.get(0))
        .map(Key::from)
        .map_err(|_| StoreError::permanent("the table `records` holds a key that is not UTF-8"))
}
