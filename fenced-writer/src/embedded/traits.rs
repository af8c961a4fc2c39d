//! The store's traits: each call goes to its key's shard, or to all of them.

use std::sync::Arc;

use futures::future::try_join_all;

use super::EmbeddedStore;
use super::format::head::Summary;
use super::shard::Listing;
use crate::store::{
    Catalog, Commit, Expiry, Loaded, Pending, Pruned, Put, Registry, Row, Sentinel, Store,
    StoreError, Table, Tables,
};
use crate::{Fence, InputId, Key};

type Result<T> = std::result::Result<T, StoreError>;

impl Store for EmbeddedStore {
    fn load(&self, key: &Key, ids: &[InputId]) -> impl Future<Output = Result<Loaded>> + Send {
        self.shard_of(key).load(key, ids)
    }

    fn commit(&self, commit: Commit) -> impl Future<Output = Result<()>> + Send {
        self.shard_of(&commit.key).commit(commit, self.turn.as_ref())
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded> {
        self.shard_of(key).read(key, from, limit).await
    }

    async fn exclusive(&self, key: &Key) -> Result<Self> {
        let turn = self.shard_of(key).take_turn(key).await?;
        Ok(Self { open: self.open.clone(), turn: Some(Arc::new(turn)) })
    }
}

impl Catalog for EmbeddedStore {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>> {
        Ok(self.list(Listing::Existing, after, limit).await?.map(|(key, _)| key).collect())
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Pending>> {
        let registry = self.registry().await?;
        if !registry.has_views() {
            return Ok(Vec::new());
        }
        let keys = self.list(Listing::Pending(registry.clone()), after, limit).await?;
        Ok(keys.map(|(key, of)| Pending { key, marker: of.marker_under(&registry) }).collect())
    }

    async fn advance(&self, generation: u64, marks: Vec<(Key, Fence)>) -> Result<()> {
        if generation != self.open.common.generation() {
            return Err(StoreError::Refused);
        }
        for (shard, marks) in self.open.shards.iter().zip(self.spread(marks, |(key, _)| key)) {
            shard.advance(generation, marks).await?;
        }
        Ok(())
    }

    async fn registry(&self) -> Result<Registry> {
        match self.open.shards[0].stopped() {
            Some(closed @ super::Error::Closed) => Err(closed.permanent()),
            _ => Ok(self.open.common.registry()),
        }
    }

    async fn set_registry(&self, registry: Registry) -> Result<()> {
        let open = self.open.clone();
        to_the_end(async move {
            let _no_pruning = open.registering.write().await;
            open.shards[0].set_registry(registry).await?;
            open.shards.iter().for_each(|shard| shard.notice_registry());
            Ok(())
        })
        .await
    }

    async fn prune(&self, keys: Vec<Key>, expiry: Expiry) -> Result<Pruned> {
        let (open, keys) = (self.open.clone(), self.spread(keys, |key| key));
        to_the_end(async move {
            let _same_views = open.registering.read().await;
            let (registry, mut all) = (open.common.registry(), Pruned::default());
            for (shard, keys) in open.shards.iter().zip(keys) {
                let Pruned { entries, more } = shard.prune(&keys, expiry, &registry).await?;
                all = Pruned { entries: all.entries + entries, more: all.more || more };
            }
            Ok(all)
        })
        .await
    }
}

impl Tables for EmbeddedStore {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Result<Option<Row>> {
        self.shard_of(key).get(table, key, index).await
    }

    async fn range(&self, table: &Table, key: &Key, from: u64, limit: usize) -> Result<Vec<Row>> {
        self.shard_of(key).range(table, key, from, limit).await
    }

    fn put(
        &self,
        table: &Table,
        key: &Key,
        puts: Vec<Put>,
    ) -> impl Future<Output = Vec<Result<()>>> + Send {
        self.shard_of(key).put(table, key, puts)
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Result<()> {
        self.shard_of(key).truncate(table, key, floor).await
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Result<()> {
        let _only_one = self.open.clearing.lock().await;
        if let Some(at) = sentinel
            && !at.is(self.get(table, &at.key, at.index).await?.as_ref())
        {
            return Ok(());
        }
        let last = self.shard_of(sentinel.map_or(table, |at| &at.key));
        let others = self.open.shards.iter().filter(|shard| !Arc::ptr_eq(shard, last));
        try_join_all(others.map(|shard| shard.clear(table))).await?;
        last.clear(table).await
    }
}

impl EmbeddedStore {
    async fn list(
        &self,
        listing: Listing,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<impl Iterator<Item = (Key, Summary)>> {
        let pages = self.open.shards.iter().map(|shard| shard.list(&listing, after, limit));
        let mut keys = try_join_all(pages).await?.concat();
        keys.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(keys.into_iter().take(limit))
    }

    /// Sorts `items` by shard.
    fn spread<T>(&self, items: Vec<T>, key: impl Fn(&T) -> &Key) -> Vec<Vec<T>> {
        if self.open.shards.len() == 1 {
            return vec![items];
        }
        let mut spread: Vec<_> = self.open.shards.iter().map(|_| Vec::new()).collect();
        items.into_iter().for_each(|item| spread[self.number_of(key(&item))].push(item));
        spread
    }
}

/// Runs `work` on a task, so that it keeps its lock until its effect is known even if the caller
/// leaves.
async fn to_the_end<T>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T>
where
    T: Send + 'static,
{
    tokio::spawn(work).await.map_err(StoreError::unknown)?
}
