//! The checks of [`Tables`].

use bytes::Bytes;
use futures::future::join_all;

use super::{assert_refused, odd_keys, sole_winner};
use crate::limits::{MAX_COMMIT_ENTRIES, MAX_STATE_BYTES};
use crate::store::{Put, Row, Sentinel, StoreError, Table, Tables};
use crate::{CommitId, Fence, Key};

/// Checks what [`Tables`] promises.
///
/// # Panics
///
/// At the first broken promise.
pub async fn tables(tables: &impl Tables) {
    run!(tables;
        puts_are_conditional,
        each_row_has_its_verdict,
        racing_puts,
        ranges,
        odd_and_long_names,
        largest_puts,
        truncation,
        clearing,
        clearing_under_a_sentinel,
    );
}

const LAST_INDEX: u64 = i64::MAX as u64;

async fn puts_are_conditional(tables: &impl Tables) {
    let place = Place::new(tables, "conditional", "key");
    let (first, second) = (row(0, 1), row(0, 2));
    assert_eq!(place.get(0).await, None);
    assert_refused(place.put(Some(first.fence), &second).await, "replacing an absent row");
    place.put(None, &first).await.unwrap();
    assert_refused(place.put(None, &second).await, "creating a row again");
    let foreign = Fence { commit: CommitId(0), ..first.fence };
    assert_refused(place.put(Some(foreign), &second).await, "a fence from another commit");
    assert_eq!(place.get(0).await, Some(first.clone()));
    place.put(Some(first.fence), &second).await.unwrap();
    assert_refused(place.put(Some(first.fence), &row(0, 3)).await, "a stale fence");
    assert_eq!(place.get(0).await, Some(second));
}

async fn each_row_has_its_verdict(tables: &impl Tables) {
    let place = Place::new(tables, "verdicts", "key");
    place.create([row(1, 1)]).await;
    let puts = [2, 1, 0].map(|index| Put { expected: None, row: row(index, 2) });
    let verdicts = tables.put(&place.table, &place.key, puts.into()).await;
    assert!(matches!(verdicts[..], [Ok(()), Err(StoreError::Refused), Ok(())]), "{verdicts:?}");
    assert_eq!(place.all().await, [row(0, 2), row(1, 1), row(2, 2)]);
    assert!(tables.put(&place.table, &place.key, Vec::new()).await.is_empty());
}

async fn racing_puts(tables: &impl Tables) {
    let place = Place::new(tables, "race", "key");
    let mut expected = None;
    for round in 0..3 {
        let rows: Vec<Row> = (1..=8).map(|n| row(0, round * 8 + n)).collect();
        let winner = sole_winner(join_all(rows.iter().map(|row| place.put(expected, row))).await);
        assert_eq!(place.get(0).await.as_ref(), Some(&rows[winner]));
        expected = Some(rows[winner].fence);
    }
}

async fn ranges(tables: &impl Tables) {
    let place = Place::new(tables, "ranges", "key");
    let rows = [0, 1, 255, 256, 1 << 40, LAST_INDEX].map(|index| row(index, 1));
    place.create(rows.iter().rev().cloned()).await;
    assert_eq!(place.all().await, rows);
    let range = async |from, limit| tables.range(&place.table, &place.key, from, limit).await;
    assert_eq!(range(2, 1).await.unwrap(), [row(255, 1)]);
    assert_eq!(range(LAST_INDEX, usize::MAX).await.unwrap(), [row(LAST_INDEX, 1)]);
    assert_eq!(range(0, 0).await.unwrap(), []);
    assert_eq!(range(u64::MAX, 1).await.unwrap(), []);
    assert_eq!(place.get(u64::MAX).await, None);
}

async fn odd_and_long_names(tables: &impl Tables) {
    let names = odd_keys("tables/odd/");
    let mut places = vec![Place::new(tables, "ab", "c"), Place::new(tables, "a", "bc")];
    for name in names {
        places.push(Place::new(tables, "odd keys", name.clone()));
        places.push(Place { tables, table: name.clone(), key: name });
    }
    for (n, place) in (1..).zip(&places) {
        place.create([row(0, n)]).await;
    }
    for (n, place) in (1..).zip(&places) {
        assert_eq!(place.all().await, [row(0, n)], "{:?} in {:?}", place.key, place.table);
    }
}

async fn largest_puts(tables: &impl Tables) {
    let place = Place::new(tables, "large", "key");
    let mut rows: Vec<Row> =
        (2..2 + MAX_COMMIT_ENTRIES as u64).map(|index| row(index, 1)).collect();
    place.create(rows.clone()).await;
    let ends = [(0, vec![7; MAX_STATE_BYTES]), (1, Vec::new())];
    let ends = ends.map(|(index, value)| Row { value: value.into(), ..row(index, 1) });
    place.create(ends.clone()).await;
    rows.splice(..0, ends);
    assert!(place.all().await == rows, "the rows differ");
}

async fn truncation(tables: &impl Tables) {
    let (place, other) = (Place::new(tables, "cut", "key"), Place::new(tables, "cut", "key2"));
    place.create([0, 2, 3, LAST_INDEX].map(|index| row(index, 1))).await;
    other.create([row(0, 1)]).await;
    place.truncate(3).await;
    place.truncate(1).await;
    assert_eq!(place.get(2).await, None);
    assert_refused(place.put(None, &row(1, 2)).await, "a new row below the floor");
    assert_refused(place.put(None, &row(2, 2)).await, "a removed row");
    assert_refused(place.put(Some(row(2, 1).fence), &row(2, 2)).await, "replacing a removed row");
    place.create([row(4, 1)]).await;
    assert_eq!(place.all().await, [3, 4, LAST_INDEX].map(|index| row(index, 1)));
    assert_eq!(other.all().await, [row(0, 1)]);

    let empty = Place::new(tables, "cut", "key3");
    empty.truncate(1).await;
    assert_refused(empty.put(None, &row(0, 1)).await, "a row below the floor of an empty key");
}

async fn clearing(tables: &impl Tables) {
    let (place, other) = (Place::new(tables, "clear", "key"), Place::new(tables, "clear2", "key"));
    place.create([row(5, 1)]).await;
    place.truncate(3).await;
    other.create([row(5, 1)]).await;
    tables.clear(&place.table, None).await.unwrap();
    tables.clear(&"tables/never written".into(), None).await.unwrap();
    assert_eq!(place.all().await, []);
    assert_eq!(other.all().await, [row(5, 1)]);
    place.create([row(0, 2), row(5, 2)]).await;
    assert_eq!(place.all().await, [row(0, 2), row(5, 2)]);
}

async fn clearing_under_a_sentinel(tables: &impl Tables) {
    // More keys than a store is likely to clear in one step, on both sides of the sentinel's.
    let places: Vec<_> =
        (0..1100).map(|key| Place::new(tables, "sentinel", key.to_string())).collect();
    let (watched, some) = (&places[1], || places.iter().step_by(100));
    let clear = async |version| {
        let Row { index, fence, .. } = row(LAST_INDEX, version);
        let sentinel = Sentinel { key: watched.key.clone(), index, fence };
        tables.clear(&watched.table, Some(&sentinel)).await.unwrap();
    };
    let count = async || join_all(some().map(Place::all)).await.concat().len();
    join_all(places.iter().map(|place| place.create([row(0, 1)]))).await;
    watched.create([row(LAST_INDEX, 1)]).await;

    clear(2).await;
    assert_eq!(count().await, some().count(), "a clear under another sentinel took rows");
    join_all([1, 1].map(&clear)).await;
    assert_eq!((count().await, watched.all().await), (0, vec![]), "a clear left rows");

    join_all(some().map(|place| place.create([row(0, 2)]))).await;
    clear(1).await;
    assert_eq!(count().await, some().count(), "a late clear took rows");
}

fn row(index: u64, version: u64) -> Row {
    let fence = Fence { length: version, commit: CommitId(u64::MAX - version) };
    Row { index, fence, value: Bytes::from(format!("\0{index} at {version}")) }
}

/// One key of one table.
struct Place<'a, T> {
    tables: &'a T,
    table: Table,
    key: Key,
}

impl<'a, T: Tables> Place<'a, T> {
    fn new(tables: &'a T, table: &str, key: impl Into<Key>) -> Self {
        Self { tables, table: format!("tables/{table}").into(), key: key.into() }
    }

    async fn get(&self, index: u64) -> Option<Row> {
        self.tables.get(&self.table, &self.key, index).await.unwrap()
    }

    async fn all(&self) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        loop {
            let from = rows.last().map_or(0, |row| row.index + 1);
            let page = self.tables.range(&self.table, &self.key, from, 1000).await.unwrap();
            let Some(first) = page.first() else { return rows };
            assert!(first.index >= from, "a range began before {from}");
            rows.extend(page);
        }
    }

    async fn put(&self, expected: Option<Fence>, row: &Row) -> Result<(), StoreError> {
        let puts = vec![Put { expected, row: row.clone() }];
        let verdicts = self.tables.put(&self.table, &self.key, puts).await;
        let [verdict] = verdicts.try_into().expect("one verdict for one row");
        verdict
    }

    async fn create(&self, rows: impl IntoIterator<Item = Row>) {
        let puts = rows.into_iter().map(|row| Put { expected: None, row }).collect();
        for verdict in self.tables.put(&self.table, &self.key, puts).await {
            verdict.expect("a new row");
        }
    }

    async fn truncate(&self, floor: u64) {
        self.tables.truncate(&self.table, &self.key, floor).await.unwrap();
    }
}
