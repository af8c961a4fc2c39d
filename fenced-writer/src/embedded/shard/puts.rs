//! Writing the tables.

use std::sync::Arc;

use smallvec::SmallVec;

use super::access::{Access, check_name};
use super::attempts::{Attempt, Halt};
use super::group::Group;
use super::proposal::{ProposedPut, ProposedPuts};
use super::rows::unnumbered;
use super::space::Need;
use super::{Shard, Ticket};
use crate::Key;
use crate::embedded::error::Error;
use crate::embedded::format::head::{Shelf, ShelfName};
use crate::embedded::format::item::{self, Freed, RowItem};
use crate::store::{Put, Row, StoreError, Table, check_put};

/// What a row takes of the index beside its value.
const ROW_OVERHEAD_BYTES: usize = 24;

/// How many rows are read to learn how much a truncation frees.
const SAMPLED_ROWS: usize = 64;

type Verdicts = Vec<Result<(), StoreError>>;

impl Shard {
    #[inline]
    pub(crate) fn put(
        self: &Arc<Self>,
        table: &Table,
        key: &Key,
        puts: Vec<Put>,
    ) -> impl Future<Output = Verdicts> {
        let (proposal, count) = (ProposedPuts::encode(table, key, &puts), puts.len());
        async move {
            let returned = match self.enqueue(proposal).await {
                Ok(outcome) => return vec![outcome; count],
                Err(returned) => returned,
            };
            Box::pin(self.put_alone(returned, count)).await
        }
    }

    async fn put_alone(self: &Arc<Self>, proposal: Vec<u8>, count: usize) -> Verdicts {
        let staged = self.run(move |at| {
            let ProposedPuts { mut name, puts } = ProposedPuts::of(&proposal);
            let (shelf, lands) = at.judge(&mut name, &puts)?;
            let landing = puts.iter().zip(&lands).filter(|(_, lands)| **lands).map(|(put, _)| put);
            let ticket = match lands.contains(&true) {
                true => Some(at.stage_puts(&name, shelf, landing)?.clone()),
                false => None,
            };
            Ok((lands, ticket))
        });
        let (lands, outcome) = match staged.await {
            Ok((lands, Some(ticket))) => (lands, ticket.outcome().await),
            Ok((lands, None)) => (lands, Ok(())),
            Err(error) => return vec![Err(error); count],
        };
        let verdict = |lands| if lands { outcome.clone() } else { Err(StoreError::Refused) };
        lands.into_iter().map(verdict).collect()
    }

    pub(crate) async fn truncate(
        self: &Arc<Self>,
        table: &Table,
        key: &Key,
        floor: u64,
    ) -> Result<(), StoreError> {
        let mut name = unnumbered(table, key);
        let staged = self.run(move |at| {
            let shelf = at.current_shelf(&mut name)?;
            let bytes = at.bytes_below(&name, &shelf, floor)?;
            // Again, since the lock may have been released.
            let mut shelf = at.current_shelf(&mut name)?;
            if floor <= shelf.floor {
                return Ok(None);
            }
            at.await_staged(&name)?;
            at.admit(Need::Freeing, name.table.len() + name.key.len())?;
            let bytes = bytes.min(shelf.bytes);
            let freed = Freed { entries: floor - shelf.floor, bytes };
            (shelf.floor, shelf.bytes) = (floor, shelf.bytes - bytes);
            Ok(Some(at.stage_shelf(&name, &shelf, freed, [].into_iter()).clone()))
        });
        match staged.await? {
            Some(ticket) => ticket.outcome().await,
            None => Ok(()),
        }
    }

    pub(crate) async fn clear(self: &Arc<Self>, table: &Table) -> Result<(), StoreError> {
        check_name(table)?;
        let table = table.clone();
        let staged = self.run(move |at| {
            at.await_groups(|group| group.is_sweeping)?;
            at.admit(Need::Freeing, table.len())?;
            let epoch = at.state.memory.epoch(&table) + 1;
            Ok(at.stage_sweeping(|out| item::write_clear(out, &table, epoch)))
        });
        staged.await?.outcome().await?;
        if self.state.lock().space.is_short() {
            // Whoever refills the table needs its space. The clearing stands even if this fails.
            let _ = self.flush_to_index().await;
        }
        Ok(())
    }
}

impl Access<'_> {
    /// Stages the puts if there are some and they can all land, and says whether it did.
    #[inline]
    pub(super) fn put_all(&mut self, proposal: &mut ProposedPuts<'_>) -> Attempt<bool> {
        let ProposedPuts { name, puts } = proposal;
        let (shelf, lands) = self.judge(name, puts)?;
        if lands.is_empty() || lands.contains(&false) {
            return Ok(false);
        }
        self.stage_puts(name, shelf, puts.iter()).map(|_| true)
    }

    /// The shelf, and whether each put may land on it.
    #[inline]
    fn judge(
        &mut self,
        name: &mut ShelfName,
        puts: &[ProposedPut<'_>],
    ) -> Attempt<(Shelf, SmallVec<bool, 8>)> {
        let mut shelf = self.current_shelf(name)?;
        let mut stored = SmallVec::<_, 2>::new();
        let mut looked_up = false;
        for ProposedPut { expected, row } in puts {
            stored.push(match row.index {
                index if index < shelf.floor || index >= shelf.end => None,
                index if index + 1 == shelf.end => Some(shelf.last),
                index if self.state.memory.is_vacant(name, index) => None,
                index => {
                    looked_up = true;
                    match expected {
                        Some(_) => self.row(name, &shelf, index)?.map(|row| row.fence),
                        None => self.probe(name, &shelf, index)?,
                    }
                }
            });
        }
        if looked_up {
            // The lock may have been released. Whatever was put meanwhile is in memory.
            let epoch = name.epoch;
            shelf = self.current_shelf(name)?;
            for (put, stored) in puts.iter().zip(&mut stored) {
                let newer = self.cell(name, put.row.index).map(|cell| cell.fence);
                *stored = newer.or(stored.filter(|_| name.epoch == epoch));
            }
        }
        self.await_staged(name)?;
        let lands = |(put, stored): (&ProposedPut<'_>, _)| {
            check_put(put.expected, put.row.index, stored, shelf.floor).is_ok()
        };
        Ok((shelf, puts.iter().zip(stored).map(lands).collect()))
    }

    #[inline]
    fn stage_puts<'p>(
        &mut self,
        name: &ShelfName,
        mut shelf: Shelf,
        puts: impl Iterator<Item = &'p ProposedPut<'p>> + Clone,
    ) -> Attempt<&Ticket> {
        if puts.clone().any(|put| put.row.index.max(put.row.fence.length) > i64::MAX as u64) {
            let flaw = "a row's index and fence must be below 2^63".into();
            return Err(Error::Invalid(flaw).permanent().into());
        }
        let bytes: usize = puts.clone().map(|put| weight(put.row.value)).sum();
        self.admit(Need::Rows, name.table.len() + name.key.len() + bytes)?;
        for put in puts.clone() {
            if put.row.index + 1 >= shelf.end {
                (shelf.end, shelf.last) = (put.row.index + 1, put.row.fence);
            }
            shelf.bytes += if put.expected.is_none() { weight(put.row.value) as u64 } else { 0 };
        }
        Ok(self.stage_shelf(name, &shelf, Freed::default(), puts.map(|put| put.row)))
    }

    /// What the shelf's rows below `floor` take: exactly, unless there are many on both sides. The
    /// indexes alone do not tell, since they may have any gaps.
    fn bytes_below(&mut self, name: &ShelfName, shelf: &Shelf, floor: u64) -> Attempt<u64> {
        let bytes = |rows: &[Row]| rows.iter().map(|row| weight(&row.value)).sum::<usize>() as u64;
        if floor <= shelf.floor {
            return Ok(0);
        }
        let kept = self.rows(name, shelf, floor, SAMPLED_ROWS)?;
        if kept.last().is_none_or(|last| last.index + 1 == shelf.end) {
            return Ok(shelf.bytes.saturating_sub(bytes(&kept)));
        }
        let sample = self.rows(name, &Shelf { end: floor, ..*shelf }, shelf.floor, SAMPLED_ROWS)?;
        let (Some(first), Some(last)) = (sample.first(), sample.last()) else { return Ok(0) };
        Ok(bytes(&sample).saturating_mul(floor - first.index) / (last.index + 1 - first.index))
    }

    /// Halts while a staged write concerns the shelf.
    #[inline]
    fn await_staged(&self, name: &ShelfName) -> Attempt<()> {
        self.await_groups(|group| group.is_sweeping || group.shelves.contains(name))
    }

    #[inline]
    pub(super) fn await_groups(&self, concerns: impl Fn(&Group) -> bool) -> Attempt<()> {
        let group = [&self.state.open, &self.state.flying].into_iter().find(|g| concerns(g));
        group.and_then(|group| group.ticket.clone()).map_or(Ok(()), |t| Err(Halt::Wait(t)))
    }

    #[inline]
    fn stage_shelf<'r>(
        &mut self,
        name: &ShelfName,
        shelf: &Shelf,
        freed: Freed,
        rows: impl Iterator<Item = RowItem<'r>> + Clone,
    ) -> &Ticket {
        item::write_rows(&mut self.state.open.record, name, shelf, freed, rows);
        self.state.open.shelves.insert(name.clone());
        self.ticket()
    }
}

#[inline]
fn weight(value: &[u8]) -> usize {
    value.len() + ROW_OVERHEAD_BYTES
}
