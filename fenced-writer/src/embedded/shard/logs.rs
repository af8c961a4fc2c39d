//! Loading, committing to and reading a key's log.

use std::sync::Arc;

use smallvec::SmallVec;

use super::access::Access;
use super::attempts::{Attempt, Halt};
use super::lookup::{fetch, locate};
use super::proposal::ProposedCommit;
use super::space::Need;
use super::{Shard, Ticket, Turn};
use crate::embedded::error::Error;
use crate::embedded::format::head::{Head, Summary, Value};
use crate::embedded::format::item::{self, Freed, List};
use crate::limits::PAGE_BYTES;
use crate::store::{Commit, Loaded, StoreError, StoredEntry, check_commit};
use crate::{InputId, Key};

/// The most entries or rows in a page, which bounds how long a reader holds the lock.
pub(super) const PAGE_ITEMS: usize = 16_384;

impl Shard {
    pub(crate) async fn load(
        self: &Arc<Self>,
        key: &Key,
        ids: &[InputId],
    ) -> Result<Loaded, StoreError> {
        let key = key.clone();
        let mut ids: SmallVec<_, 1> = ids
            .iter()
            .map(|id| (self.secret.fingerprint(&key, id.as_bytes()), id.clone()))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        self.run(move |at| {
            let record = at.head(&key, Head::record)?;
            let (floor, mut entries) = (record.extent.floor.length, Vec::new());
            let ids = ids.iter().map(|(fingerprint, id)| (*fingerprint, id.as_bytes()));
            let elsewhere = at.find_in_memory(&key, floor, ids, |e| entries.push(e.to_stored()))?;
            if !elsewhere.is_empty() && record.extent.exists() {
                entries.extend(at.with_index(|index| fetch(index, &key, floor, &elsewhere))?);
            }
            Ok(Loaded { record, entries })
        })
        .await
    }

    #[inline]
    pub(crate) fn commit(
        self: &Arc<Self>,
        commit: Commit,
        turn: Option<&Arc<Turn>>,
    ) -> impl Future<Output = Result<(), StoreError>> {
        let proposal = check_shape(&commit).map(|()| ProposedCommit::encode(&commit, self.secret));
        async move {
            let proposal = match turn {
                Some(_) => proposal?,
                None => match self.enqueue(proposal?).await {
                    Ok(outcome) => return outcome,
                    Err(returned) => returned,
                },
            };
            Box::pin(self.commit_alone(proposal, turn)).await
        }
    }

    async fn commit_alone(
        self: &Arc<Self>,
        proposal: Vec<u8>,
        turn: Option<&Arc<Turn>>,
    ) -> Result<(), StoreError> {
        let held = turn.cloned();
        let stage = move |at: &mut Access<'_>| {
            at.commit(&ProposedCommit::of(&proposal), held.as_deref()).cloned()
        };
        let staged = self.run(stage).await;
        if let Some(turn) = turn {
            turn.end();
        }
        staged?.outcome().await
    }

    pub(crate) async fn read(
        self: &Arc<Self>,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Loaded, StoreError> {
        let key = key.clone();
        self.run(move |at| {
            let record = at.head(&key, Head::record)?;
            let start = from.max(record.extent.floor.length);
            let end = start.saturating_add(limit.min(PAGE_ITEMS) as u64);
            let (mut entries, mut bytes) = (Vec::new(), 0);
            at.walk(&key, start..end.min(record.extent.fence.length), |entry| {
                entries.push(entry.to_stored());
                bytes += entry.payload.len();
                bytes < PAGE_BYTES
            })?;
            Ok(Loaded { record, entries })
        })
        .await
    }
}

impl Access<'_> {
    #[inline]
    pub(super) fn commit(
        &mut self,
        commit: &ProposedCommit<'_>,
        turn: Option<&Turn>,
    ) -> Attempt<&Ticket> {
        let key = commit.key;
        let mut stored = self.summary(key)?;
        let mut id_exists = false;
        if stored.extent.fence == commit.expected {
            let floor = stored.extent.floor.length;
            let ids = commit.fingerprints().zip(commit.entries.entries().map(|(id, _)| id));
            let elsewhere = self.find_in_memory(key, floor, ids, |_| id_exists = true)?;
            if !id_exists && !elsewhere.is_empty() && stored.extent.exists() {
                id_exists = !self.with_index(|i| locate(i, key, floor, &elsewhere))?.is_empty();
                // The lock was released. If the fence has not moved, no id has been added.
                stored = self.summary(key)?;
            }
        }
        check_commit(commit.expected, stored.extent.fence, || id_exists)?;
        self.respect_turn(key, turn)?;
        match self.staged_head(key) {
            // Only a pruning is under way, whose floor this commit must keep.
            Some((staged, _)) if staged.summary.extent.fence == commit.expected => {
                stored = staged.summary;
            }
            // Whether that commit wins is not known until the log has answered.
            Some((_, ticket)) => return Err(Halt::Wait(ticket.clone())),
            None => {}
        }

        let need = if commit.entries.count == 0 { Need::Freeing } else { Need::Entries };
        self.admit(need, key.len() + commit.state.len() + commit.weight as usize)?;
        let (summary, freed) = summary_after(commit, stored);
        let head = Head { summary, state: Value::from(commit.state) };
        Ok(self.stage_head(key, head, freed, commit.entries))
    }

    #[inline]
    pub(super) fn stage_head(
        &mut self,
        key: &str,
        head: Head,
        freed: Freed,
        entries: List<'_>,
    ) -> &Ticket {
        item::write_log(&mut self.state.open.record, key, &head, freed, entries);
        self.state.open.heads.insert(key.into(), head);
        self.ticket()
    }
}

/// The summary that `commit` leaves after `stored`.
#[inline]
fn summary_after(commit: &ProposedCommit<'_>, stored: Summary) -> (Summary, Freed) {
    let (mut extent, before) = (commit.extent, stored.extent);
    extent.floor = extent.floor.max(before.floor);
    let keeps_none = extent.floor.length >= before.fence.length;
    let removed = extent.floor.length - before.floor.length;
    let bytes = if keeps_none { stored.bytes } else { 0 };
    let summary = Summary {
        extent,
        time: commit.time,
        version: commit.version,
        marker: stored.marker,
        oldest: if keeps_none { commit.time } else { stored.oldest },
        bytes: stored.bytes - bytes + commit.weight,
    };
    (summary, Freed { entries: removed, bytes })
}

/// Positions, commit ids and times are stored once for a commit, so they must agree.
#[inline]
fn check_shape(commit: &Commit) -> Result<(), StoreError> {
    let (record, from) = (&commit.record, commit.expected.length);
    let (floor, fence) = (record.extent.floor.length, record.extent.fence);
    let agrees = |(entry, position): (&StoredEntry, u64)| {
        (entry.position, entry.commit, entry.time) == (position, fence.commit, record.time)
    };
    let added = fence.length.checked_sub(from).filter(|_| fence.length <= i64::MAX as u64);
    let is_sound = match commit.entries.len() as u64 {
        0 => added == Some(1) && floor == fence.length,
        n => added == Some(n) && floor <= from && commit.entries.iter().zip(from..).all(agrees),
    };
    let flaw = || Error::Invalid("a commit's entries do not lead up to its record".into());
    if is_sound { Ok(()) } else { Err(flaw().permanent()) }
}
