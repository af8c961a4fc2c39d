//! Work across keys: listing, markers and retention.

use bytes::Bytes;

use super::{Micros, Store, StoreError};
use crate::{Fence, Key};

/// Lists a store's keys, tracks which of them views may lag on, and removes old entries.
///
/// Each key has a **marker**: a length of its log that every view is known to hold. A marker
/// belongs to the [`Registry`] generation it was advanced under, and counts as 0 under any other.
/// So changing the set of views makes every key pending in one atomic step, and a process that
/// has not heard of the change settles nothing.
///
/// Pages hold keys in ascending byte order, starting past `after`. A page is shorter than `limit`
/// only if it is the last.
pub trait Catalog: Store {
    /// A page of the keys that [exist](crate::Extent::exists).
    fn keys(
        &self,
        after: Option<&Key>,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<Key>, StoreError>> + Send;

    /// A page of the keys whose marker is short of their fence, deleted keys included. Its cost
    /// does not grow with the settled keys. While there are no views, nothing is pending.
    fn pending(
        &self,
        after: Option<&Key>,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<Pending>, StoreError>> + Send;

    /// Raises each key's marker to the length of the given fence. Keys are distinct.
    ///
    /// A mark is ignored if it would lower the marker, or if its fence is neither the key's nor
    /// that of one of its retained entries. No record's fence moves. A crash may lose an advance.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] if `generation` is not the registry's.
    fn advance(
        &self,
        generation: u64,
        marks: Vec<(Key, Fence)>,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// The registry of views. A new store has the default one.
    fn registry(&self) -> impl Future<Output = Result<Registry, StoreError>> + Send;

    /// Durably replaces the registry.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] unless `registry.generation` is one more than the stored one.
    fn set_registry(
        &self,
        registry: Registry,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Raises each key's floor past the entries that `expiry` [covers](Expiry::covers), and past
    /// the marker only while there are no views. Keys are distinct. No fence or state changes.
    fn prune(
        &self,
        keys: Vec<Key>,
        expiry: Expiry,
    ) -> impl Future<Output = Result<Pruned, StoreError>> + Send;
}

/// Says which views a store's logs feed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registry {
    /// Counts the changes to the registry.
    pub generation: u64,
    /// The encoded views. Empty if there are none.
    pub views: Bytes,
}

impl Registry {
    /// Whether any view is registered.
    pub fn has_views(&self) -> bool {
        !self.views.is_empty()
    }
}

/// A key that some view may lag on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pending {
    /// The key.
    pub key: Key,
    /// The length of its log that every view is known to hold.
    pub marker: u64,
}

/// Which entries retention may remove, as of one moment. They always form a prefix of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expiry {
    /// Entries from before this time go.
    pub too_old: Micros,
    /// Entries with at least this many positions after them go. Below 2⁶³.
    pub keep_last: u64,
    /// Entries from this time on stay, whatever the other two say.
    pub protected: Micros,
}

impl Expiry {
    /// Whether the entry at `position`, written at `time`, may leave a log of `length`.
    pub fn covers(&self, position: u64, time: Micros, length: u64) -> bool {
        time < self.protected && (time < self.too_old || length - position > self.keep_last)
    }
}

/// What one call to [`Catalog::prune`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pruned {
    /// How many entries went.
    pub entries: u64,
    /// Whether the store stopped early to bound its work, so that the call should be repeated.
    pub more: bool,
}
