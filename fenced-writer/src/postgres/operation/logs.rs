//! Reading logs, and advancing their markers.

use std::sync::Arc;

use tokio_postgres::Row;

use super::{Operation, PAGE_ROWS, ROW_WEIGHT, keys, owner_of, owners};
use crate::limits::PAGE_BYTES;
use crate::postgres::call::{Call, bigint, bytes_at, fence_at, number_at};
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;
use crate::store::{Loaded, Micros, Record, StoredEntry};
use crate::{CommitId, Extent, Fence, InputId, Key};

/// Reads a record with either a page of entries or those that have certain ids.
#[derive(Clone)]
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

    pub(super) fn call(reads: &[Self]) -> Call<'_> {
        Call::to("read_logs")
            .array(keys(reads))
            .array(reads.iter().map(|read| bigint(read.from)))
            .array(reads.iter().map(|read| bigint(read.limit)))
            .value(bigint(PAGE_BYTES))
            .array(owners(reads, |read| read.ids.len()))
            .array(reads.iter().flat_map(|read| &read.ids).map(InputId::as_bytes))
    }

    pub(super) fn outputs(reads: &[Self], rows: &[Row]) -> Vec<Loaded> {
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

impl Operation for ReadLog {
    type Output = Loaded;

    const NAME: &str = "postgres_read";
    const LOCKS: bool = false;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    fn weight(&self) -> usize {
        (1 + self.ids.len()) * ROW_WEIGHT + super::page_weight(self.limit)
    }

    async fn run(
        reads: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<Loaded>, Failure> {
        let rows = database.run(purpose, Durability::Unsynced, Self::call(reads)).await?;
        Ok(Self::outputs(reads, &rows))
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
    const LOCKS: bool = true;
    const LOCKS_RECORD: bool = true;

    fn subject(&self) -> (&str, &str) {
        (&self.key, "")
    }

    async fn run(
        marks: &[Self],
        database: &Arc<Database>,
        purpose: Purpose,
    ) -> Result<Vec<bool>, Failure> {
        let call = Call::to("advance_markers")
            .array(keys(marks))
            .array(marks.iter().map(|mark| bigint(mark.generation)))
            .fences(marks.iter().map(|mark| mark.fence));
        let rows = database.run(purpose, Durability::Unsynced, call).await?;
        let generation = number_at(&rows[0], 0);
        Ok(marks.iter().map(|mark| mark.generation == generation).collect())
    }
}
