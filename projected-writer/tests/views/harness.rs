//! A running sum with one view of each kind.

use std::time::{Duration, SystemTime};

use fenced_writer::store::{Catalog, Tables};
use fenced_writer::{Context, Entry, FencedWriter, Receipt, Write};
use projected_writer::{Answer, Fault, ProjectedWriter, RecordTable, RowTable, Views};
use tokio::time::Instant;

use crate::rigged::{ROWS, Rigged};

/// How many entries, and their sum.
pub(crate) type Total = (u64, i64);
pub(crate) type Writer<St = Rigged> = ProjectedWriter<St, Total, i64, i64>;
pub(crate) type Totals<T = Rigged> = RecordTable<T, Total, i64, i64>;
pub(crate) type Rows<T = Rigged> = RowTable<T, (String, i64, i64), i64, i64>;
pub(crate) type Answered = Answer<Receipt<i64, i64>>;

pub(crate) const TOTALS: &str = "totals";
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// An input that makes both views panic.
pub(crate) const POISON: i64 = -13;

pub(crate) fn add(total: &mut Total, amount: &i64) -> i64 {
    *total = (total.0 + 1, total.1 + amount);
    total.1
}

pub(crate) fn totals<T: Tables>(tables: &T) -> Totals<T> {
    RecordTable::new(tables.clone(), TOTALS, |total: &mut Total, entry: &Entry<i64, i64>| {
        assert_ne!(entry.input, POISON, "poison");
        add(total, &entry.input);
    })
}

pub(crate) fn rows<T: Tables>(tables: &T) -> Rows<T> {
    RowTable::new(tables.clone(), ROWS, |entry: &Entry<i64, i64>| {
        assert_ne!(entry.input, POISON, "poison");
        (entry.id.to_string(), entry.input, entry.outcome)
    })
}

pub(crate) fn fenced<St: Catalog>(
    store: &St,
    seed: u64,
    start: Instant,
) -> FencedWriter<St, Total, i64, i64> {
    let step = |total: &mut Total, amount: &i64, _: Context| add(total, amount);
    let clock = move || SystemTime::UNIX_EPOCH + start.elapsed();
    FencedWriter::builder(store.clone(), step).seed(seed).clock(clock).build().unwrap()
}

/// A log and its views, in two systems.
pub(crate) struct Fixture {
    pub(crate) log: Rigged,
    pub(crate) tables: Rigged,
    start: Instant,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self { log: Rigged::default(), tables: Rigged::default(), start: Instant::now() }
    }

    pub(crate) fn fenced(&self) -> FencedWriter<Rigged, Total, i64, i64> {
        fenced(&self.log, fastrand::u64(..), self.start)
    }

    pub(crate) fn record(&self) -> Views<i64, i64> {
        Views::new().record(totals(&self.tables))
    }

    pub(crate) fn both(&self) -> Views<i64, i64> {
        self.record().rows(rows(&self.tables))
    }

    pub(crate) fn writer(&self, views: Views<i64, i64>) -> Writer {
        ProjectedWriter::new(self.fenced(), views)
    }

    pub(crate) fn unswept(&self, views: Views<i64, i64>) -> Writer {
        ProjectedWriter::builder(self.fenced(), views).without_sweeper().build().unwrap()
    }

    pub(crate) async fn total(&self, key: &str) -> Option<Total> {
        totals(&self.tables).get(key).await.unwrap().map(|viewed| viewed.value)
    }

    pub(crate) async fn positions(&self, key: &str) -> Vec<u64> {
        let page = rows(&self.tables).page(key, 0, usize::MAX).await.unwrap();
        page.iter().map(|row| row.position()).collect()
    }

    pub(crate) async fn pending(&self) -> Vec<String> {
        let page = self.log.pending(None, 100).await.unwrap();
        page.iter().map(|pending| pending.key.to_string()).collect()
    }
}

/// Writes one batch, whose ids count from `first_id`.
pub(crate) async fn write(
    writer: &Writer,
    key: &str,
    first_id: u64,
    amounts: &[i64],
) -> Vec<Answered> {
    let writes = (first_id..).zip(amounts).map(|(id, amount)| Write::new(key, id, *amount));
    writer.write(key.into(), writes.collect()).await.into_iter().map(Result::unwrap).collect()
}

pub(crate) async fn one(writer: &Writer, key: &str, id: u64, amount: i64) -> Answered {
    write(writer, key, id, &[amount]).await.remove(0)
}

pub(crate) fn fault<T>(answer: &Answer<T>) -> Option<&Fault> {
    match answer {
        Answer::Projected(_) => None,
        Answer::Committed(_, cause) => Some(cause.fault()),
    }
}
