//! What a view offers, so that it can live in any system.

use fenced_writer::store::StoreError;
use fenced_writer::{Entry, Fence, Key};

/// What both kinds of view have in common: see [`RecordView`] and [`RowView`].
///
/// Three rules hold for every method of the three traits.
///
/// - `Ok` means durable, and a read shows all that was confirmed before it.
/// - Calls come from any number of processes at once, and may arrive twice or very late. A future
///   may be dropped at any point.
/// - An error says whose fault it is. [`StoreError::Refused`] means that the call's condition does
///   not hold. [`StoreError::Permanent`] blames these entries, so that only their key is held up.
///   [`StoreError::Later`] and [`StoreError::Unknown`] blame the view, which then backs off.
///
/// With the `test-util` feature, the `conformance` module checks a view against these traits.
pub trait View: Send + Sync + 'static {
    /// The name that the store knows this view by, in every process: 1 to 256 bytes.
    fn name(&self) -> &str;

    /// Returns the view's stamp, first storing `fresh` (below 2⁶³) as its stamp if it has none.
    ///
    /// Keep it with the data, so that whatever empties the view takes it too. The sweeper asks
    /// before each pass. A new stamp tells it that the view was emptied, and it refills the view;
    /// an error tells it to leave the view alone for that pass.
    fn stamp(&self, fresh: u64) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Removes everything, for every key: data, fences and, last of all, the stamp.
    ///
    /// It removes nothing, and succeeds, once the view's stamp is not `stamp`. A clear in several
    /// steps checks that in each, or a slow one could empty a view that has been refilled.
    fn clear_if(&self, stamp: u64) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Removes everything that the view holds now.
    fn clear(&self) -> impl Future<Output = Result<(), StoreError>> + Send {
        async { self.clear_if(self.stamp(0).await?).await }
    }
}

/// A view that folds each key's entries, in order and once each, under a fence of its own.
/// [`RecordTable`](crate::RecordTable) is one.
pub trait RecordView<I, O>: View {
    /// The prefix of the key's log that the view holds: [`Fence::START`] if it has nothing.
    fn fence(&self, key: &Key) -> impl Future<Output = Result<Fence, StoreError>> + Send;

    /// Atomically folds in `entries`, and sets the key's fence to that of the last.
    ///
    /// There is at least one entry, and they follow `expected` without a gap.
    ///
    /// # Errors
    ///
    /// [`StoreError::Refused`] unless the key's fence is `expected`, in length and in commit.
    fn apply(
        &self,
        key: &Key,
        expected: Fence,
        entries: &[&Entry<I, O>],
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Atomically removes the key's data, and sets its fence to `to`. The fence must stay, since it
    /// is what keeps a late [`apply`](Self::apply) from bringing a deleted key back.
    ///
    /// # Errors
    ///
    /// As for `apply`.
    fn reset(
        &self,
        key: &Key,
        expected: Fence,
        to: Fence,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// A view with one row for each entry, written in any order. [`RowTable`](crate::RowTable) is one.
///
/// Its fence for a key is a prefix of the log with no row missing. A fence is saved with an
/// `epoch` (below 2⁶³), which grows whenever the view is emptied, so that a late save cannot vouch
/// for rows that are gone. Of two saves, the one with the greater `(epoch, fence)` stays.
pub trait RowView<I, O>: View {
    /// Writes a row for each entry that has none, and returns a verdict for each entry, in order.
    /// Some may land and others not. Positions ascend.
    ///
    /// `Ok` means that the entry's row is there, whichever call wrote it. A row is never
    /// overwritten: if it came from an entry with another [commit](Entry::commit), or lies below a
    /// [`reset`](Self::reset), the verdict is an error.
    fn insert(
        &self,
        key: &Key,
        entries: &[&Entry<I, O>],
    ) -> impl Future<Output = Vec<Result<(), StoreError>>> + Send;

    /// The fence saved for the key under `epoch`, or else [`Fence::START`]. The view may extend it
    /// over the rows that follow it without a gap.
    fn fence(
        &self,
        key: &Key,
        epoch: u64,
    ) -> impl Future<Output = Result<Fence, StoreError>> + Send;

    /// Saves `to` as the key's fence. Every row below it has been confirmed.
    fn advance(
        &self,
        key: &Key,
        epoch: u64,
        to: Fence,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Removes the key's rows below `to` and refuses them from now on, then saves `to` as its fence.
    fn reset(
        &self,
        key: &Key,
        epoch: u64,
        to: Fence,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;
}
