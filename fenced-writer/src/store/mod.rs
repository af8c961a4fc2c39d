//! What a backend offers. Backends handle bytes; encoding happens once, above them.
//!
//! [`Store`] is all that a [`FencedWriter`](crate::FencedWriter) needs. [`Catalog`] adds listing,
//! sweeping and retention, and [`Tables`] holds views. With the `test-util` feature, the
//! `conformance` module checks a backend against what these traits promise.
//!
//! Two rules hold for every method. A reader is shown only what is durable, and all that was
//! acknowledged before the call. And a future may be dropped at any point: the call then takes
//! effect wholly or not at all, perhaps later.

mod catalog;
mod error;
mod record;
mod tables;

pub use bytes::Bytes;
pub use catalog::{Catalog, Expiry, Pending, Pruned, Registry};
pub use error::{Cause, StoreError};
pub use record::{Commit, Loaded, Micros, Record, StoredEntry};
pub use tables::{Put, Row, Sentinel, Table, Tables};
#[cfg(feature = "embedded")]
pub(crate) use {record::check_commit, tables::check_put};

use crate::{InputId, Key};

/// Keeps each key's record and log. A handle: clones share one store.
///
/// Every method concerns one key. A store that gains from batching across keys does it beneath.
pub trait Store: Clone + Send + Sync + 'static {
    /// Returns the key's record and, in any order, the retained entries that have one of `ids`.
    /// `ids` may repeat. Both parts describe one moment.
    fn load(
        &self,
        key: &Key,
        ids: &[InputId],
    ) -> impl Future<Output = Result<Loaded, StoreError>> + Send;

    /// Adds the entries and replaces the record, atomically, and succeeds once that is durable.
    ///
    /// [`Commit::check`] says when to refuse, and [`Commit::record_after`] what to keep.
    fn commit(&self, commit: Commit) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Returns the key's record and up to `limit` consecutive entries, starting at `from` or at
    /// the first retained position, whichever is later. Both parts describe one moment.
    ///
    /// A page may end early (see [`PAGE_BYTES`](crate::limits::PAGE_BYTES)), but is empty only if
    /// `limit` is zero or there is no such entry.
    fn read(
        &self,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> impl Future<Output = Result<Loaded, StoreError>> + Send;

    /// Asks for a turn at a contended key. The returned handle is used for one `load` and at most
    /// one `commit`, of `key`. Other writers of `key` are held off from that load, at the latest,
    /// until the handle commits or is dropped.
    ///
    /// This is for speed and fairness only, as the fence still decides. By default there are no
    /// turns.
    fn exclusive(&self, key: &Key) -> impl Future<Output = Result<Self, StoreError>> + Send {
        let _ = key;
        std::future::ready(Ok(self.clone()))
    }
}
