//! Reading the tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shard;
use super::access::Access;
use super::attempts::Attempt;
use super::logs::PAGE_ITEMS;
use crate::embedded::format::hash::Place;
use crate::embedded::format::head::{Cell, Shelf, ShelfName};
use crate::embedded::format::keys::{ItemKey, Parts};
use crate::embedded::format::wire::Input;
use crate::limits::PAGE_BYTES;
use crate::store::{Row, StoreError, Table};
use crate::{Fence, Key};

impl Shard {
    pub(crate) async fn get(
        self: &Arc<Self>,
        table: &Table,
        key: &Key,
        index: u64,
    ) -> Result<Option<Row>, StoreError> {
        let mut name = unnumbered(table, key);
        self.run(move |at| {
            let shelf = at.current_shelf(&mut name)?;
            at.row(&name, &shelf, index)
        })
        .await
    }

    pub(crate) async fn range(
        self: &Arc<Self>,
        table: &Table,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let mut name = unnumbered(table, key);
        self.run(move |at| {
            let shelf = at.current_shelf(&mut name)?;
            at.rows(&name, &shelf, from.max(shelf.floor), limit.min(PAGE_ITEMS))
        })
        .await
    }
}

impl Access<'_> {
    /// Gives `name` its table's epoch, and returns its shelf, both as they are when this returns.
    #[inline]
    pub(super) fn current_shelf(&mut self, name: &mut ShelfName) -> Attempt<Shelf> {
        loop {
            name.epoch = self.state.memory.epoch(&name.table);
            let shelf = self.shelf(name)?;
            if name.epoch == self.state.memory.epoch(&name.table) {
                return Ok(shelf);
            }
        }
    }

    pub(super) fn cell(&self, name: &ShelfName, index: u64) -> Option<&Cell> {
        let changes = self.state.memory.generations().filter_map(|layer| layer.shelves.get(name));
        let mut rows = changes.filter_map(|changes| changes.rows_from(index).next());
        rows.find(|(found, _)| *found == index).map(|(_, cell)| cell)
    }

    pub(super) fn row(
        &mut self,
        name: &ShelfName,
        shelf: &Shelf,
        index: u64,
    ) -> Attempt<Option<Row>> {
        if !(shelf.floor..shelf.end).contains(&index) || self.state.memory.is_vacant(name, index) {
            return Ok(None);
        }
        if let Some(cell) = self.cell(name, index) {
            return Ok(Some(cell.row(index)));
        }
        self.with_index(|stored| {
            let mut item = ItemKey::default();
            let bytes =
                stored.get(Place::of(&name.key).tree(), item.set_shelf(name).number(index))?;
            Ok(bytes.map(|bytes| Cell::parse_row(index, &bytes)).transpose()?)
        })
    }

    /// The fence of the row at `index`, below the shelf's last, where a caller expects none. If
    /// there is none, this notes how far the gap goes, so that filling it takes no further lookups.
    pub(super) fn probe(
        &mut self,
        name: &ShelfName,
        shelf: &Shelf,
        index: u64,
    ) -> Attempt<Option<Fence>> {
        if let Some(cell) = self.cell(name, index) {
            return Ok(Some(cell.fence));
        }
        let last = shelf.end - 1;
        let stored = self.with_index(|stored| {
            let (mut first, mut found) = (ItemKey::default(), None);
            let (mut past, prefix) = (first.set_shelf(name).clone(), first.len());
            let tree = Place::of(&name.key).tree();
            stored.scan(tree, first.number(index), past.number(last), &mut |key, value| {
                found = Some((Parts(&key[prefix..]).number()?, Input(value).fence()?));
                Ok(false)
            })?;
            Ok(found)
        })?;
        // Newest first, and after the index, since memory may have gained meanwhile.
        let layers = self.state.memory.generations().filter_map(|layer| layer.shelves.get(name));
        let changed = layers.filter_map(|changes| changes.rows_from(index).next());
        let rows = changed.map(|(index, cell)| (index, cell.fence)).chain(stored);
        match rows.min_by_key(|(index, _)| *index) {
            Some((next, fence)) if next == index => return Ok(Some(fence)),
            next => {
                let end = next.map_or(last, |(next, _)| next.min(last));
                self.state.memory.note_gap(name, index..end);
            }
        }
        Ok(None)
    }

    /// Takes a page from each layer. The first page of their union is within those pages.
    pub(super) fn rows(
        &mut self,
        name: &ShelfName,
        shelf: &Shelf,
        from: u64,
        limit: usize,
    ) -> Attempt<Vec<Row>> {
        let (mut rows, mut end) = (BTreeMap::new(), shelf.end);
        if limit == 0 || from >= end {
            return Ok(Vec::new());
        }
        for changes in self.state.memory.generations().filter_map(|layer| layer.shelves.get(name)) {
            let mut page = Page { rows: &mut rows, end: &mut end, left: limit, bytes: 0 };
            changes.rows_from(from).all(|(index, cell)| page.add(cell.row(index)));
        }
        if (rows.range(..end).count() as u64) < end - from {
            self.with_index(|index| {
                let mut first = ItemKey::default();
                let (mut past, prefix) = (first.set_shelf(name).clone(), first.len());
                let (first, past) = (first.number(from), past.number(end));
                let mut page = Page { rows: &mut rows, end: &mut end, left: limit, bytes: 0 };
                index.scan(Place::of(&name.key).tree(), first, past, &mut |key, value| {
                    Ok(page.add(Cell::parse_row(Parts(&key[prefix..]).number()?, value)?))
                })
            })?;
        }
        let mut bytes = 0;
        let fits = |row: &Row| {
            let before = bytes;
            bytes += row.value.len();
            row.index < end && before < PAGE_BYTES
        };
        Ok(rows.into_values().take(limit).take_while(fits).collect())
    }
}

/// Adds one layer's rows to those of the newer layers.
struct Page<'a> {
    rows: &'a mut BTreeMap<u64, Row>,
    /// Past this index, some layer has not been looked at.
    end: &'a mut u64,
    left: usize,
    bytes: usize,
}

impl Page<'_> {
    /// Says whether to go on.
    fn add(&mut self, row: Row) -> bool {
        let index = row.index;
        (self.left, self.bytes) = (self.left - 1, self.bytes + row.value.len());
        self.rows.entry(index).or_insert(row);
        if self.left == 0 || self.bytes >= PAGE_BYTES {
            *self.end = (*self.end).min(index + 1);
        }
        index + 1 < *self.end
    }
}

#[inline]
pub(super) fn unnumbered(table: &Table, key: &Key) -> ShelfName {
    ShelfName { table: table.clone(), epoch: 0, key: key.clone() }
}
