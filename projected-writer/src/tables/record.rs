//! The whole-record view.

use std::fmt;
use std::sync::Arc;

use fenced_writer::plumbing::{Cache, Packed, Weigh};
use fenced_writer::store::{Bytes, Put, Row, StoreError, Tables};
use fenced_writer::{Entry, Fence, Key, Value};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Shelf, Viewed, format};
use crate::{RecordView, View};

const CACHE_BYTES: u64 = 64 << 20;
const CONCURRENT_READS: usize = 256;

/// A whole-record view in a store's tables: one value `V` for each key, folded from its entries.
///
/// It is a handle. Give one clone to [`Views::record`](crate::Views::record) and read from another.
/// Reading needs no writer, so it works in any process that can reach the tables.
pub struct RecordTable<T, V, I, O>(Arc<Shared<T, V, I, O>>);

type Fold<V, I, O> = Box<dyn Fn(&mut V, &Entry<I, O>) + Send + Sync>;

struct Shared<T, V, I, O> {
    shelf: Shelf<T>,
    fold: Fold<V, I, O>,
    /// Guesses at the stored rows, which each put checks. No read is answered from here.
    cache: Cache<Guess>,
}

impl<T: Tables, V: Value + Default, I, O> RecordTable<T, V, I, O> {
    /// A view in the table `name`. Each key's value starts as `V::default()`.
    ///
    /// `fold` must be pure: it may run several times for one entry, and only one run counts. It
    /// sees rejected inputs too. If it panics, the key's value stays just before that entry.
    pub fn new(
        tables: T,
        name: &str,
        fold: impl Fn(&mut V, &Entry<I, O>) + Send + Sync + 'static,
    ) -> Self {
        let shelf = Shelf { tables, name: name.into() };
        Self(Arc::new(Shared { shelf, fold: Box::new(fold), cache: Cache::new(CACHE_BYTES) }))
    }

    /// Sets the memory for cached values, for every clone. Projecting onto a cached value costs
    /// one write and no read. The default, 64 MiB, holds about 300,000 small ones.
    #[must_use]
    pub fn cache_bytes(self, bytes: u64) -> Self {
        self.0.cache.resize(bytes);
        self
    }

    /// A key's value, or `None` if the view has no entry of it, or it is deleted.
    ///
    /// # Errors
    ///
    /// The store's failure, or [`StoreError::Permanent`] if the value is not a `V`.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Option<Viewed<V>>, StoreError> {
        let row = self.0.shelf.get(&key.into(), format::RECORD_INDEX).await?;
        let Some(row) = row else { return Ok(None) };
        let (fence, value) = format::record_of(&row)?;
        value.map(|value| format::viewed(fence, value)).transpose()
    }

    /// The value of each key, in order. With [`FencedWriter::keys`] this pages through the view.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    ///
    /// [`FencedWriter::keys`]: fenced_writer::FencedWriter::keys
    pub async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Viewed<V>>>, StoreError> {
        let reads = stream::iter(keys.iter().cloned()).map(|key| self.get(key));
        reads.buffered(CONCURRENT_READS).try_collect().await
    }

    /// Replaces the key's row, if its fence is `expected`, with what `change` makes of its value.
    async fn replace(
        &self,
        key: &Key,
        expected: Fence,
        change: impl Fn(Option<&[u8]>) -> Result<Row, StoreError>,
    ) -> Result<(), StoreError> {
        let guessed = match expected {
            Fence::START => Some(Put { expected: None, row: change(None)? }),
            _ => put_onto(self.0.cache.get(key), expected, &change)?,
        };
        let put = match guessed {
            Some(put) => put,
            None => {
                // Boxed to keep the future of the usual projection small.
                let stored = Box::pin(self.read(key)).await?;
                put_onto(stored, expected, &change)?.ok_or(StoreError::Refused)?
            }
        };
        // Now, while its slot is still in the processor's cache. Should the put not land, the row
        // is one more wrong guess.
        self.0.cache.set(key, Some(Guess::of(&put.row)));
        self.0.shelf.put(key, put).await.inspect_err(|_| self.0.cache.set(key, None))
    }

    async fn read(&self, key: &Key) -> Result<Option<Guess>, StoreError> {
        let row = self.0.shelf.get(key, format::RECORD_INDEX).await?;
        // Copied, since it may be a slice of some far larger buffer of the store's.
        Ok(row.map(|row| Guess::of(&Row { value: Bytes::copy_from_slice(&row.value), ..row })))
    }

    fn fold(
        &self,
        old: Option<&[u8]>,
        mut fence: Fence,
        entries: &[&Entry<I, O>],
    ) -> Result<Row, StoreError> {
        let stored = old.map(|encoded| format::viewed(fence, encoded)).transpose()?;
        let mut value = stored.map_or_else(V::default, |stored| stored.value);
        for entry in entries {
            (self.0.fold)(&mut value, entry);
            fence = entry.fence();
        }
        format::record_row(fence, Some(&value))
    }
}

impl<T: Tables, V: 'static, I: 'static, O: 'static> View for RecordTable<T, V, I, O> {
    fn name(&self) -> &str {
        &self.0.shelf.name
    }

    async fn clear_if(&self, stamp: u64) -> Result<(), StoreError> {
        self.0.shelf.clear_if(stamp).await
    }

    async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        self.0.shelf.stamp(fresh).await
    }
}

impl<T, V, I, O> RecordView<I, O> for RecordTable<T, V, I, O>
where
    T: Tables,
    V: Value + Default,
    I: Sync + 'static,
    O: Sync + 'static,
{
    async fn fence(&self, key: &Key) -> Result<Fence, StoreError> {
        let stored = self.read(key).await?;
        let fence = stored.as_ref().map_or(Ok((Fence::START, None)), Guess::record)?.0;
        self.0.cache.set(key, stored);
        Ok(fence)
    }

    fn apply(
        &self,
        key: &Key,
        expected: Fence,
        entries: &[&Entry<I, O>],
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        self.replace(key, expected, move |old| self.fold(old, expected, entries))
    }

    async fn reset(&self, key: &Key, expected: Fence, to: Fence) -> Result<(), StoreError> {
        self.replace(key, expected, |_| format::record_row::<V>(to, None)).await
    }
}

/// What a key's row is thought to be.
#[derive(Clone)]
struct Guess {
    fence: Fence,
    value: Packed,
}

impl Guess {
    fn of(row: &Row) -> Self {
        Self { fence: row.fence, value: Packed::from(&row.value) }
    }

    fn record(&self) -> Result<(Fence, Option<&[u8]>), StoreError> {
        format::record_in(self.fence, &self.value)
    }
}

impl Weigh for Guess {
    fn heap_bytes(&self) -> usize {
        self.value.heap_bytes()
    }
}

/// The put that replaces `old`, if that holds the prefix `expected`.
fn put_onto(
    old: Option<Guess>,
    expected: Fence,
    change: impl Fn(Option<&[u8]>) -> Result<Row, StoreError>,
) -> Result<Option<Put>, StoreError> {
    let Some(old) = old else { return Ok(None) };
    let (fence, value) = old.record()?;
    (fence == expected)
        .then(|| Ok(Put { expected: Some(old.fence), row: change(value)? }))
        .transpose()
}

impl<T, V, I, O> Clone for RecordTable<T, V, I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, V, I, O> fmt::Debug for RecordTable<T, V, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordTable").field(&self.0.shelf.name).finish()
    }
}
