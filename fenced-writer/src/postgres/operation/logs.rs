//! Reading logs, committing to them, and advancing their markers.

use tokio_postgres::Row;

use super::{Operation, PAGE_ROWS, ROW_WEIGHT, keys, owner_of, owners};
use crate::limits::PAGE_BYTES;
use crate::postgres::call::{Call, bigint, bytes_at, fence_at, number_at};
use crate::postgres::database::Durability;
use crate::store::{Commit, Loaded, Micros, Record, StoredEntry};
use crate::{CommitId, Extent, Fence, InputId, Key};

/// Reads a record with either a page of entries or those that have certain ids.
pub(in crate::postgres) struct ReadLog {
    key: Key,
    from: u64,
    limit: usize,
    ids: Vec<InputId>,
}

impl ReadLog {
    pub(in crate::postgres) fn page(key: &Key, from: u64, limit: usize) -> Self {
        Self { key: key.clone(), from, limit: limit.min(PAGE_ROWS), ids: Vec::new() }
    }

    pub(in crate::postgres) fn by_id(key: &Key, ids: &[InputId]) -> Self {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        ids.dedup();
        Self { key: key.clone(), from: 0, limit: 0, ids }
    }
}

impl Operation for ReadLog {
    type Output = Loaded;

    const NAME: &str = "postgres_read";
    const DURABILITY: Durability = Durability::Unsynced;
    const LOCKS: bool = false;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    fn weight(&self) -> usize {
        (1 + self.ids.len()) * ROW_WEIGHT + super::page_weight(self.limit)
    }

    fn call(reads: &[Self]) -> Call<'_> {
        Call::to("read_logs")
            .array(keys(reads))
            .array(reads.iter().map(|read| bigint(read.from)))
            .array(reads.iter().map(|read| bigint(read.limit)))
            .value(bigint(PAGE_BYTES))
            .array(owners(reads, |read| read.ids.len()))
            .array(reads.iter().flat_map(|read| &read.ids).map(InputId::as_bytes))
    }

    fn outputs(reads: &[Self], rows: &[Row]) -> Vec<Loaded> {
        let mut outputs = vec![Loaded::default(); reads.len()];
        for row in rows {
            let loaded = &mut outputs[owner_of(row)];
            let (time, bytes) = (Micros(number_at(row, 2)), bytes_at(row, 3));
            if let Some(position) = row.get::<_, Option<i64>>(4) {
                let (position, commit) = (position.cast_unsigned(), CommitId(number_at(row, 1)));
                let id = row.get::<_, &[u8]>(5).into();
                loaded.entries.push(StoredEntry { position, commit, time, id, payload: bytes });
            } else {
                let (fence, floor) = (fence_at(row, 6, 1), fence_at(row, 8, 9));
                let extent = Extent { origin: number_at(row, 7), floor, fence };
                let version = number_at(row, 10) as u32;
                loaded.record = Record { extent, time, version, state: bytes };
            }
        }
        for Loaded { record, entries } in &mut outputs {
            // An id can still find an entry that waits to be purged.
            entries.retain(|entry| entry.position >= record.extent.floor.length);
            entries.sort_unstable_by_key(|entry| entry.position);
        }
        outputs
    }
}

impl Operation for Commit {
    /// Whether it was applied.
    type Output = bool;

    const NAME: &str = "postgres_commit";
    const DURABILITY: Durability = Durability::Synced;
    const LOCKS: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    fn weight(&self) -> usize {
        let entries = self.entries.iter().map(|entry| ROW_WEIGHT + entry.payload.len());
        ROW_WEIGHT + self.record.state.len() + entries.sum::<usize>()
    }

    fn call(commits: &[Self]) -> Call<'_> {
        let records = || commits.iter().map(|commit| &commit.record);
        let entries = || commits.iter().flat_map(|commit| &commit.entries);
        Call::to("commit_logs")
            .array(keys(commits))
            .fences(commits.iter().map(|commit| commit.expected))
            .fences(records().map(|record| record.extent.fence))
            .array(records().map(|record| bigint(record.extent.origin)))
            .fences(records().map(|record| record.extent.floor))
            .array(records().map(|record| bigint(record.time.0)))
            .array(records().map(|record| i64::from(record.version)))
            .array(records().map(|record| &*record.state))
            .array(owners(commits, |commit| commit.entries.len()))
            .array(entries().map(|entry| bigint(entry.position)))
            .array(entries().map(|entry| entry.id.as_bytes()))
            .array(entries().map(|entry| &*entry.payload))
    }

    fn outputs(_: &[Self], rows: &[Row]) -> Vec<bool> {
        rows[0].get(0)
    }
}

/// Raises one key's marker.
pub(in crate::postgres) struct Advance {
    pub(in crate::postgres) generation: u64,
    pub(in crate::postgres) key: Key,
    pub(in crate::postgres) fence: Fence,
}

impl Operation for Advance {
    /// Whether the generation was the registry's.
    type Output = bool;

    const NAME: &str = "postgres_advance";
    const DURABILITY: Durability = Durability::Unsynced;
    const LOCKS: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    fn call(marks: &[Self]) -> Call<'_> {
        Call::to("advance_markers")
            .array(keys(marks))
            .array(marks.iter().map(|mark| bigint(mark.generation)))
            .fences(marks.iter().map(|mark| mark.fence))
    }

    fn outputs(marks: &[Self], rows: &[Row]) -> Vec<bool> {
        let generation = number_at(&rows[0], 0);
        marks.iter().map(|mark| mark.generation == generation).collect()
    }
}
