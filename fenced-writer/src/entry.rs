//! What callers send, and what they get back.

use std::ops::Deref;
use std::time::SystemTime;

use crate::codec::{self, Value};
use crate::limits::MAX_ID_BYTES;
use crate::store::StoredEntry;
use crate::{CommitId, Error, Extent, Fence, InputId, Key, Part};

/// An input on its way to a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write<I> {
    /// The key to write.
    pub key: Key,
    /// Names this input within the key. A resend must carry the same id.
    pub id: InputId,
    /// What `step` is given.
    pub input: I,
}

impl<I> Write<I> {
    /// A write of `input` to `key`.
    pub fn new(key: impl Into<Key>, id: impl Into<InputId>, input: I) -> Self {
        Self { key: key.into(), id: id.into(), input }
    }

    /// The write's key, in the form that `PerKeyLayer::builder` takes.
    pub fn lane(&self) -> Key {
        self.key.clone()
    }

    /// Checks the write's names, as a member of a batch for `key`.
    pub(crate) fn check(&self, key: &Key) -> Result<(), Error> {
        match self.id.as_bytes().len() {
            _ if self.key != *key => Err(Error::Invalid("the write is in a batch for another key")),
            // Most likely a missing header or field, which would make every write a replay.
            0 => Err(Error::Invalid("the id is empty")),
            1..=MAX_ID_BYTES => Ok(()),
            _ => Err(Error::TooLarge { part: Part::Id, limit: MAX_ID_BYTES }),
        }
    }
}

/// Where and when `step` is applying an input. Both are stored, so a refold repeats them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// The entry's position in its key's log.
    pub position: u64,
    /// The entry's time, in whole microseconds. It never goes back within a key.
    pub time: SystemTime,
}

impl Context {
    /// A context for calling `step` directly, as a unit test does.
    pub fn new(position: u64, time: SystemTime) -> Self {
        Self { position, time }
    }
}

/// One applied input in a key's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<I, O> {
    /// Its place in the log. Positions count from 0.
    pub position: u64,
    /// The commit that added it.
    pub commit: CommitId,
    /// When it was applied.
    pub time: SystemTime,
    /// The input's id.
    pub id: InputId,
    /// The input.
    pub input: I,
    /// What `step` returned, a rejection included.
    pub outcome: O,
}

impl<I, O> Entry<I, O> {
    /// The fence of the prefix of the log that ends with this entry.
    pub fn fence(&self) -> Fence {
        Fence { length: self.position + 1, commit: self.commit }
    }

    /// What `step` was told when it made this entry.
    pub fn context(&self) -> Context {
        Context::new(self.position, self.time)
    }
}

impl<I: Value, O: Value> TryFrom<&StoredEntry> for Entry<I, O> {
    type Error = Error;

    fn try_from(stored: &StoredEntry) -> Result<Self, Error> {
        let StoredEntry { position, commit, time, ref id, ref payload } = *stored;
        let (input, outcome) = codec::decode_payload(payload, position)?;
        Ok(Self { position, commit, time: time.into(), id: id.clone(), input, outcome })
    }
}

/// Proof that an input is durable: its [`Entry`], whose fields can be read directly.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt<I, O> {
    /// The input's entry.
    pub entry: Entry<I, O>,
    /// Whether another call with the same id made the entry.
    pub replayed: bool,
}

impl<I, O> Deref for Receipt<I, O> {
    type Target = Entry<I, O>;

    fn deref(&self) -> &Entry<I, O> {
        &self.entry
    }
}

/// The result of one key's batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written<I, O> {
    /// One answer for each write, in order.
    pub answers: Vec<Result<Receipt<I, O>, Error>>,
    /// The log before the batch, if the receipts that are not replays are exactly the entries
    /// from there to [`after`](Self::after). They are, unless the batch took several commits or
    /// found its own entries after a lost answer.
    pub before: Option<Extent>,
    /// A durable log that holds every receipt, if the batch got as far as the store.
    pub after: Option<Extent>,
}

/// Consecutive entries of a key's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<I, O> {
    /// Where the log began and ended when the page was read.
    pub extent: Extent,
    /// The entries.
    pub entries: Vec<Entry<I, O>>,
}

/// A key's state, with the log that it was folded from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot<S> {
    /// Where the log began and ended when the state was read.
    pub extent: Extent,
    /// The state, unless the key was never written or is deleted.
    pub state: Option<S>,
}
