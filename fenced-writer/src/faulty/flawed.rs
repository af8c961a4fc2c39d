//! Stores that break the contract.

use std::time::Duration;

use tokio::task::yield_now;

use crate::store::{Commit, Loaded, Store, StoreError};
use crate::{Fence, InputId, Key};

/// Wraps a sound store, and takes one of its mechanisms away.
#[derive(Clone, Debug)]
pub struct FlawedStore<St> {
    inner: St,
    flaw: Flaw,
}

/// A way to break the contract of [`Store`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flaw {
    /// A commit lands at the end of the log, whatever fence and positions it names.
    Unfenced,
    /// The fence's length is checked, but not its commit.
    LengthOnly,
    /// The fence is checked and the commit made in two steps, so racing commits all land.
    CheckThenWrite,
    /// As `CheckThenWrite`, with no await between the steps, so that only threads can race.
    UnlockedCheck,
    /// A commit's first entry lands before the rest, so a dropped commit is left half done.
    Torn,
    /// Ids are neither refused nor found.
    NoDedup,
    /// Ids are found, but a commit with a known one is not refused.
    TakesKnownIds,
    /// Keys are cut to 255 bytes.
    ShortKeys,
    /// Keys end at a NUL.
    NulEndsKeys,
}

impl Flaw {
    /// Rewrites `commit` so that a sound store, whose fence is `stored`, lets the flaw through.
    pub(crate) fn weaken(self, mut commit: Commit, stored: Fence) -> Commit {
        commit.key = self.key(&commit.key);
        match self {
            Self::Unfenced | Self::CheckThenWrite | Self::UnlockedCheck => {
                let added = commit.record.extent.fence.length - commit.expected.length;
                commit.record.extent.fence.length = stored.length + added;
                for (entry, position) in commit.entries.iter_mut().zip(stored.length..) {
                    entry.position = position;
                }
                commit.expected = stored;
            }
            Self::LengthOnly => commit.expected.commit = stored.commit,
            Self::NoDedup => {
                for entry in &mut commit.entries {
                    entry.id = [entry.id.as_bytes(), &entry.position.to_le_bytes()].concat().into();
                }
            }
            Self::Torn | Self::TakesKnownIds | Self::ShortKeys | Self::NulEndsKeys => {}
        }
        commit
    }

    /// Undoes in what was read what [`weaken`](Self::weaken) did to ids.
    pub(crate) fn restore(self, mut loaded: Loaded) -> Loaded {
        for entry in loaded.entries.iter_mut().filter(|_| self == Self::NoDedup) {
            let id = entry.id.as_bytes();
            entry.id = id[..id.len() - size_of::<u64>()].into();
        }
        loaded
    }

    fn key(self, key: &Key) -> Key {
        match self {
            Self::ShortKeys => key[..key.floor_char_boundary(255)].into(),
            Self::NulEndsKeys => key[..key.find('\0').unwrap_or(key.len())].into(),
            _ => key.clone(),
        }
    }
}

impl<St> FlawedStore<St> {
    /// Gives `inner` that flaw.
    pub fn new(inner: St, flaw: Flaw) -> Self {
        Self { inner, flaw }
    }
}

impl<St: Store> Store for FlawedStore<St> {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        self.inner.load(&self.flaw.key(key), ids).await
    }

    async fn commit(&self, mut commit: Commit) -> Result<(), StoreError> {
        let ids: Vec<InputId> = commit.entries.iter().map(|entry| entry.id.clone()).collect();
        if let Flaw::CheckThenWrite | Flaw::UnlockedCheck | Flaw::Torn = self.flaw {
            let stored = self.load(&commit.key, &ids).await?;
            commit.check(stored.record.extent.fence, |_| !stored.entries.is_empty())?;
        }
        match self.flaw {
            Flaw::CheckThenWrite => yield_now().await,
            #[expect(clippy::disallowed_methods, reason = "the gap must let only threads in")]
            Flaw::UnlockedCheck => std::thread::sleep(Duration::from_millis(1)),
            Flaw::Torn if ids.len() > 1 => {
                let mut first =
                    Commit { entries: vec![commit.entries.remove(0)], ..commit.clone() };
                commit.expected = first.entries[0].fence();
                first.record.extent.fence = commit.expected;
                self.inner.commit(first).await?;
                yield_now().await;
            }
            _ => {}
        }
        let stored = self.load(&commit.key, &ids).await?;
        let flaw = match self.flaw {
            Flaw::TakesKnownIds if !stored.entries.is_empty() => Flaw::NoDedup,
            flaw => flaw,
        };
        self.inner.commit(flaw.weaken(commit, stored.record.extent.fence)).await
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Result<Loaded, StoreError> {
        Ok(self.flaw.restore(self.inner.read(&self.flaw.key(key), from, limit).await?))
    }
}
