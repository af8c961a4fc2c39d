//! Each kind of view conforms, directly and through pgbouncer.

use fenced_writer::{Entry, Key};
use projected_writer::conformance::{record_view, row_view};
use projected_writer::{RecordTable, RowTable};

use crate::harness::{POOLER, SERVER, Totals, store};

async fn all_conform(url: &str, schema: &'static str) {
    let (store, make) = (store(url, schema).await, |_| (1, ()));

    let add = |total: &mut i64, entry: &Entry<i64, ()>| *total += entry.input;
    let record = RecordTable::new(store.clone(), "record", add);
    let total = async |key: Key| record.get(key).await.unwrap().map_or(0, |it| it.value as u64);
    record_view(record.clone(), make, total).await;

    let rows = RowTable::new(store, "rows", |entry: &Entry<i64, ()>| entry.input);
    let positions = async |key: Key| {
        rows.page(key, 0, 100).await.unwrap().iter().map(|row| row.position()).collect()
    };
    row_view(rows.clone(), make, positions).await;

    let totals = Totals::create(schema);
    record_view(totals.view(url).await, make, async |key: Key| totals.of(&key)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn views_conform_directly() {
    all_conform(&SERVER.url(), "direct").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn views_conform_through_pgbouncer() {
    all_conform(&POOLER, "pooled").await;
}
