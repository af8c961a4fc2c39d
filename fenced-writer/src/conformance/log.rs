//! A key's log as the store should have it, which the checks build commits from.

use bytes::Bytes;

use crate::store::{Commit, Micros, Record, Store, StoredEntry};
use crate::{CommitId, Fence, InputId, Key};

#[derive(Clone)]
pub(super) struct Expected {
    pub(super) key: Key,
    pub(super) record: Record,
    pub(super) entries: Vec<StoredEntry>,
    /// Makes commit ids. They use all 64 bits, as real ones do.
    random: fastrand::Rng,
}

impl Expected {
    pub(super) fn new(key: impl Into<Key>) -> Self {
        Self::seeded(key, 7)
    }

    pub(super) fn seeded(key: impl Into<Key>, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { key: key.into(), record: Record::default(), entries: Vec::new(), random }
    }

    pub(super) fn fence(&self) -> Fence {
        self.record.extent.fence
    }

    /// A commit that follows this log. The entry at position `p` in a commit of its own has the
    /// time `p + 1`.
    pub(super) fn commit<T: Into<InputId>>(&mut self, ids: impl IntoIterator<Item = T>) -> Commit {
        let (expected, commit) = (self.fence(), CommitId(self.random.u64(..)));
        let time = Micros(expected.length + 1);
        let entry = |(position, id): (u64, T)| {
            let payload = format!("\0\u{ff}{position} of {}", commit.0).into();
            StoredEntry { position, commit, time, id: id.into(), payload }
        };
        let entries: Vec<_> = (expected.length..).zip(ids).map(entry).collect();
        let state = Bytes::copy_from_slice(&commit.0.to_le_bytes());
        let mut record = Record { time, version: commit.0 as u32, state, ..self.record };
        record.extent.fence = Fence { length: expected.length + entries.len() as u64, commit };
        Commit { key: self.key.clone(), expected, record, entries }
    }

    pub(super) fn deletion(&mut self) -> Commit {
        let mut commit = self.commit(["unused"]);
        let extent = &mut commit.record.extent;
        (extent.origin, extent.floor) = (extent.fence.length, extent.fence);
        commit.record.state = Bytes::new();
        commit.entries.clear();
        commit
    }

    /// Notes that `commit` landed.
    pub(super) fn landed(&mut self, commit: Commit) {
        self.record = commit.record_after(self.record.extent.floor);
        self.entries.retain(|entry| entry.position >= self.record.extent.floor.length);
        self.entries.extend(commit.entries);
    }

    /// Notes that the entries before `position` were pruned.
    pub(super) fn pruned(&mut self, position: u64) {
        let gone = self.entries.extract_if(.., |entry| entry.position < position).last();
        self.record.extent.floor = gone.expect("something was pruned").fence();
    }

    pub(super) async fn land(&mut self, store: &impl Store, commit: Commit) {
        store.commit(commit.clone()).await.expect("a valid commit");
        self.landed(commit);
    }

    pub(super) async fn write<T: Into<InputId>>(
        &mut self,
        store: &impl Store,
        ids: impl IntoIterator<Item = T>,
    ) {
        let commit = self.commit(ids);
        self.land(store, commit).await;
    }

    /// Writes `count` entries, each in a commit of its own, with its position as its id.
    pub(super) async fn write_singly(&mut self, store: &impl Store, count: u64) {
        for _ in 0..count {
            self.write(store, [self.fence().length]).await;
        }
    }

    pub(super) async fn delete(&mut self, store: &impl Store) {
        let commit = self.deletion();
        self.land(store, commit).await;
    }

    /// Asserts that paging and lookups by id both show exactly this log.
    pub(super) async fn assert_stored(&self, store: &impl Store) {
        let key = &self.key;
        let mut paged: Vec<StoredEntry> = Vec::new();
        while paged.len() <= self.entries.len() {
            let from = paged.last().map_or(0, |entry| entry.position + 1);
            let page = store.read(key, from, 1000).await.expect("a read");
            assert_same(&page.record, &self.record, key);
            if page.entries.is_empty() {
                break;
            }
            paged.extend(page.entries);
        }
        assert_same(&paged, &self.entries, key);

        let ids: Vec<InputId> = self.entries.iter().map(|entry| entry.id.clone()).collect();
        let mut loaded = store.load(key, &ids).await.expect("a load");
        loaded.entries.sort_by_key(|entry| entry.position);
        assert_same(&loaded.record, &self.record, key);
        assert_same(&loaded.entries, &self.entries, key);
    }
}

/// As `assert_eq!`, without printing megabytes.
#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(stored: &T, expected: &T, key: &Key) {
    let short = |value: &T| format!("{value:?}").chars().take(2000).collect::<String>();
    assert!(stored == expected, "{key:?} has {}, not {}", short(stored), short(expected));
}
