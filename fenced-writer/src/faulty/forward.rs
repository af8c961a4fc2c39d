//! Passes each call of the store traits through a [`FaultyStore`]'s weather.

use futures::future::join_all;

use super::{Call, FaultyStore};
use crate::store::{
    Catalog, Commit, Expiry, Loaded, Pending, Pruned, Put, Registry, Row, Sentinel, Store,
    StoreError, Table, Tables,
};
use crate::{Fence, InputId, Key};

/// A call can arrive twice, or after its caller left, so each arrival owns copies of `$owned`.
macro_rules! pass {
    ($self:ident, $call:ident, [$($owned:ident),*], |$store:ident| $send:expr) => {
        $self.pass(Call::$call, |$store| {
            $(let $owned = $owned.to_owned();)*
            async move { $send }
        }).await
    };
}

impl<St: Store> Store for FaultyStore<St> {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        pass!(self, Load, [key, ids], |store| store.load(&key, &ids).await)
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        pass!(self, Commit, [commit], |store| store.commit(commit).await)
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        pass!(self, Read, [key], |store| store.read(&key, from, limit).await)
    }

    /// Counts the call, and gives no real turn: a late commit could outlive it.
    async fn exclusive(&self, _: &Key) -> Result<Self, StoreError> {
        pass!(self, Exclusive, [], |_store| Ok(()))?;
        Ok(self.clone())
    }
}

impl<St: Catalog> Catalog for FaultyStore<St> {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>, StoreError> {
        let after = after.cloned();
        pass!(self, Read, [after], |store| store.keys(after.as_ref(), limit).await)
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Pending>, StoreError> {
        let after = after.cloned();
        pass!(self, Read, [after], |store| store.pending(after.as_ref(), limit).await)
    }

    async fn advance(&self, generation: u64, marks: Vec<(Key, Fence)>) -> Result<(), StoreError> {
        pass!(self, Write, [marks], |store| store.advance(generation, marks).await)
    }

    async fn registry(&self) -> Result<Registry, StoreError> {
        pass!(self, Read, [], |store| store.registry().await)
    }

    async fn set_registry(&self, registry: Registry) -> Result<(), StoreError> {
        pass!(self, Write, [registry], |store| store.set_registry(registry).await)
    }

    async fn prune(&self, keys: Vec<Key>, expiry: Expiry) -> Result<Pruned, StoreError> {
        pass!(self, Write, [keys], |store| store.prune(keys, expiry).await)
    }
}

impl<St: Tables> Tables for FaultyStore<St> {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Result<Option<Row>, StoreError> {
        pass!(self, Read, [table, key], |store| store.get(&table, &key, index).await)
    }

    async fn range(
        &self,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        pass!(self, Read, [table, key], |store| store.range(&table, &key, from, limit).await)
    }

    /// Each row travels alone, so that part of a call can land.
    async fn put(&self, table: &Table, key: &Key, puts: Vec<Put>) -> Vec<Result<(), StoreError>> {
        let put_one = async |put: Put| {
            pass!(self, Put, [table, key, put], |store| {
                store.put(&table, &key, vec![put]).await.remove(0)
            })
        };
        join_all(puts.into_iter().map(put_one)).await
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Result<(), StoreError> {
        pass!(self, Write, [table, key], |store| store.truncate(&table, &key, floor).await)
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Result<(), StoreError> {
        let sentinel = sentinel.cloned();
        pass!(self, Write, [table, sentinel], |store| store.clear(&table, sentinel.as_ref()).await)
    }
}
