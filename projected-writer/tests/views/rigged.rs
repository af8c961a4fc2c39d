//! A memory store that a test can switch off, slow down or weaken.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::store::{
    Catalog, Commit, Expiry, Loaded, Pending, Pruned, Put, Registry, Row, Sentinel, Store,
    StoreError, Table, Tables,
};
use fenced_writer::{Fence, InputId, Key, MemoryStore};
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(crate) struct Rigged {
    inner: MemoryStore,
    rig: Arc<Mutex<Rig>>,
}

#[derive(Default)]
pub(crate) struct Rig {
    pub(crate) puts_fail: bool,
    pub(crate) puts_hang: bool,
    pub(crate) clears_hang: bool,
    /// The most rows that one call may put, and what becomes of a larger one.
    pub(crate) most_puts: Option<(usize, Beyond)>,
    /// This key's commits and puts take an hour.
    pub(crate) slow_key: Option<Key>,
    pub(crate) weakening: Option<Weakening>,
    /// How often each row of the row view was written since it was last cleared.
    pub(crate) row_writes: BTreeMap<(Key, u64), usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Beyond {
    Fails,
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weakening {
    UnfencedProject,
    EarlyAnswer,
    NoResume,
    UnconditionalRows,
    EarlyClear,
    UnfencedClear,
}

pub(crate) const ROWS: &str = "rows";

impl Rigged {
    pub(crate) fn rig(&self) -> parking_lot::MutexGuard<'_, Rig> {
        self.rig.lock()
    }

    pub(crate) fn is(&self, weakening: Weakening) -> bool {
        self.rig().weakening == Some(weakening)
    }

    async fn dawdle(&self, key: &Key) {
        if self.rig().slow_key.as_ref() == Some(key) {
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    }
}

impl Store for Rigged {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        self.inner.load(key, ids).await
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.dawdle(&commit.key).await;
        let mark = (commit.key.clone(), commit.record.extent.fence);
        self.inner.commit(commit).await?;
        if self.is(Weakening::EarlyClear) {
            self.inner.advance(self.registry().await?.generation, vec![mark]).await?;
        }
        Ok(())
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        self.inner.read(key, from, limit).await
    }
}

impl Catalog for Rigged {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>, StoreError> {
        self.inner.keys(after, limit).await
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Pending>, StoreError> {
        self.inner.pending(after, limit).await
    }

    async fn advance(
        &self,
        generation: u64,
        mut marks: Vec<(Key, Fence)>,
    ) -> Result<(), StoreError> {
        if self.is(Weakening::UnfencedClear) {
            for (key, fence) in &mut marks {
                *fence = self.load(key, &[]).await?.record.extent.fence;
            }
        }
        self.inner.advance(generation, marks).await
    }

    async fn registry(&self) -> Result<Registry, StoreError> {
        self.inner.registry().await
    }

    async fn set_registry(&self, registry: Registry) -> Result<(), StoreError> {
        self.inner.set_registry(registry).await
    }

    async fn prune(&self, keys: Vec<Key>, expiry: Expiry) -> Result<Pruned, StoreError> {
        self.inner.prune(keys, expiry).await
    }
}

impl Tables for Rigged {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Result<Option<Row>, StoreError> {
        self.inner.get(table, key, index).await
    }

    async fn range(
        &self,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        self.inner.range(table, key, from, limit).await
    }

    async fn put(
        &self,
        table: &Table,
        key: &Key,
        mut puts: Vec<Put>,
    ) -> Vec<Result<(), StoreError>> {
        self.dawdle(key).await;
        let beyond = self.rig().most_puts.filter(|(most, _)| puts.len() > *most).map(|it| it.1);
        if beyond == Some(Beyond::Fails) {
            return vec![Err(StoreError::permanent("no room")); puts.len()];
        }
        if self.rig().puts_hang || beyond == Some(Beyond::Hangs) {
            std::future::pending::<()>().await;
        }
        if self.rig().puts_fail {
            return vec![Err(StoreError::later("switched off")); puts.len()];
        }
        if **table != *ROWS {
            return self.inner.put(table, key, puts).await;
        }
        if self.is(Weakening::UnconditionalRows) {
            for put in &mut puts {
                put.expected =
                    self.get(table, key, put.row.index).await.unwrap().map(|row| row.fence);
            }
        }
        let indexes: Vec<_> = puts.iter().map(|put| put.row.index).collect();
        let verdicts = self.inner.put(table, key, puts).await;
        for (index, _) in indexes.into_iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok())
        {
            *self.rig().row_writes.entry((key.clone(), index)).or_default() += 1;
        }
        verdicts
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Result<(), StoreError> {
        self.inner.truncate(table, key, floor).await
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Result<(), StoreError> {
        if self.rig().clears_hang {
            std::future::pending::<()>().await;
        }
        let at = sentinel.expect("views clear under their stamp");
        if **table == *ROWS && at.is(self.get(table, &at.key, at.index).await?.as_ref()) {
            self.rig().row_writes.clear();
        }
        self.inner.clear(table, sentinel).await
    }
}
