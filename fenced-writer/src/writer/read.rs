//! Reads. They always ask the store, never the cache, and retry as writes do.

use super::FencedWriter;
use crate::codec::Value;
use crate::store::{Catalog, Loaded, Store};
use crate::{Entry, Error, Extent, Key, Page, Snapshot};

impl<St: Store, S: Value + Default, I: Value, O: Value> FencedWriter<St, S, I, O> {
    /// A key's durable state, or `None` if it was never written or is deleted.
    ///
    /// # Errors
    ///
    /// [`Error::Undecodable`] or [`Error::NewerSchema`] if the record is not one that this writer
    /// can read, or the store's failure.
    pub async fn state(&self, key: impl Into<Key>) -> Result<Option<S>, Error> {
        Ok(self.snapshot(key).await?.state)
    }

    /// A key's state together with the extent of its log.
    ///
    /// # Errors
    ///
    /// As for [`state`](Self::state).
    pub async fn snapshot(&self, key: impl Into<Key>) -> Result<Snapshot<S>, Error> {
        let Loaded { record, .. } = self.read(key.into(), 0, 0).await?;
        Ok(Snapshot { extent: record.extent, state: self.0.rules.schema.state(&record)? })
    }

    /// Where a key's log begins and ends.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn extent(&self, key: impl Into<Key>) -> Result<Extent, Error> {
        Ok(self.read(key.into(), 0, 0).await?.record.extent)
    }

    /// Up to `limit` entries, starting at position `from`. A page may end early, but is empty only
    /// at the end of the log.
    ///
    /// # Errors
    ///
    /// [`Error::NotRetained`] if `from` was removed. [`Error::Undecodable`] if the entry at `from`
    /// does not decode; a later one that does not ends the page. [`Error::NewerSchema`], or the
    /// store's failure.
    pub async fn entries(
        &self,
        key: impl Into<Key>,
        from: u64,
        limit: usize,
    ) -> Result<Page<I, O>, Error> {
        let Loaded { record, entries: stored } = self.read(key.into(), from, limit).await?;
        self.0.rules.schema.check(&record)?;
        let extent = record.extent;
        if from < extent.floor.length {
            return Err(Error::NotRetained { extent });
        }
        let mut entries = Vec::with_capacity(stored.len());
        for entry in stored.iter().map(Entry::try_from) {
            match entry {
                Ok(entry) => entries.push(entry),
                Err(error) if entries.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(Page { extent, entries })
    }

    async fn read(&self, key: Key, from: u64, limit: usize) -> Result<Loaded, Error> {
        key.check()?;
        self.persist(|| self.store().read(&key, from, limit)).await
    }
}

impl<St: Catalog, S, I, O> FencedWriter<St, S, I, O> {
    /// Up to `limit` existing keys in byte order, starting past `after`. A shorter page is the last.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn keys(&self, after: Option<&Key>, limit: usize) -> Result<Vec<Key>, Error> {
        after.map_or(Ok(()), Key::check)?;
        self.persist(|| self.store().keys(after, limit)).await
    }
}
