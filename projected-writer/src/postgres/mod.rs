//! A view over your own PostgreSQL tables.

use std::fmt;
use std::sync::Arc;

use fenced_writer::postgres::FencedSql;
pub use fenced_writer::postgres::Sql;
use fenced_writer::store::StoreError;
use fenced_writer::{Entry, Fence, Key, PostgresStore};

use crate::{RecordView, View};

/// Says which SQL brings your tables up to date. The methods only write statements down; the
/// [`SqlView`] runs them.
pub trait SqlProjection<I, O>: Send + Sync + 'static {
    /// Adds the statements that apply these consecutive entries of `key`, rejected inputs included.
    fn apply(&self, key: &Key, entries: &[&Entry<I, O>], sql: &mut Sql);

    /// Adds the statements that remove what `key`'s entries left, once the key is deleted.
    fn delete(&self, key: &Key, sql: &mut Sql);

    /// Adds the statements that empty the tables, for a rebuild.
    fn clear(&self, sql: &mut Sql);
}

/// A whole-record view whose SQL runs in one transaction with its fence, so that even
/// `total = total + $1` takes effect exactly once. A handle: clones share the view.
///
/// The tables are in the database of the given store, which need not be the one with the logs.
/// Several keys may share a transaction. A statement that fails holds up its own key only, and is
/// reported as this view's failure.
pub struct SqlView<I, O> {
    name: Key,
    fences: Arc<FencedSql>,
    projection: Arc<dyn SqlProjection<I, O>>,
}

impl<I, O> SqlView<I, O> {
    /// The view that `store` and the writers know as `name`.
    pub fn new(
        store: &PostgresStore,
        name: impl Into<Key>,
        projection: impl SqlProjection<I, O>,
    ) -> Self {
        let name = name.into();
        let fences = Arc::new(FencedSql::new(store, &name));
        Self { name, fences, projection: Arc::new(projection) }
    }
}

impl<I: 'static, O: 'static> View for SqlView<I, O> {
    fn name(&self) -> &str {
        &self.name
    }

    async fn clear_if(&self, stamp: u64) -> Result<(), StoreError> {
        self.fences.clear_if(stamp, written(|sql| self.projection.clear(sql))).await
    }

    async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        self.fences.stamp(fresh).await
    }
}

impl<I: Sync + 'static, O: Sync + 'static> RecordView<I, O> for SqlView<I, O> {
    async fn fence(&self, key: &Key) -> Result<Fence, StoreError> {
        self.fences.fence(key).await
    }

    async fn apply(
        &self,
        key: &Key,
        expected: Fence,
        entries: &[&Entry<I, O>],
    ) -> Result<(), StoreError> {
        let to = entries.last().map_or(expected, |entry| entry.fence());
        let sql = written(|sql| self.projection.apply(key, entries, sql));
        self.fences.run(key, expected, to, sql).await
    }

    async fn reset(&self, key: &Key, expected: Fence, to: Fence) -> Result<(), StoreError> {
        self.fences.run(key, expected, to, written(|sql| self.projection.delete(key, sql))).await
    }
}

impl<I, O> Clone for SqlView<I, O> {
    fn clone(&self) -> Self {
        let (fences, projection) = (Arc::clone(&self.fences), Arc::clone(&self.projection));
        Self { name: self.name.clone(), fences, projection }
    }
}

impl<I, O> fmt::Debug for SqlView<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlView").field("name", &self.name).finish_non_exhaustive()
    }
}

fn written(write: impl FnOnce(&mut Sql)) -> Sql {
    let mut sql = Sql::default();
    write(&mut sql);
    sql
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/fleets.md")]
struct FleetsPage;
