//! The suites pass both built-in views, and fail weakened ones.

use fenced_writer::Key;
use projected_writer::RecordView;
use projected_writer::conformance::{record_view, row_view};

use crate::harness::{rows, totals};
use crate::rigged::{Rigged, Weakening};
use crate::simulation::Unfenced;

async fn check_record(view: impl RecordView<i64, i64>, tables: Rigged) {
    let count = async |key: Key| totals(&tables).get(key).await.unwrap().map_or(0, |v| v.value.0);
    record_view(view, |_| (1, 1), count).await;
}

async fn check_rows(tables: Rigged) {
    let positions = async |key: Key| {
        let page = rows(&tables).page(&key, 0, 100).await.unwrap();
        let writes = |position| tables.rig().row_writes[&(key.clone(), position)];
        page.iter().flat_map(|row| vec![row.position(); writes(row.position())]).collect()
    };
    row_view(rows(&tables), |_| (1, 1), positions).await;
}

#[tokio::test]
async fn both_tables_conform() {
    let tables = Rigged::default();
    check_record(totals(&tables), tables.clone()).await;
    check_rows(tables).await;
}

#[tokio::test]
#[should_panic(expected = "must be refused")]
async fn an_unfenced_record_view_does_not() {
    let tables = Rigged::default();
    check_record(Unfenced(totals(&tables)), tables).await;
}

#[tokio::test]
#[should_panic(expected = "each row must be written once")]
async fn unconditional_rows_do_not() {
    let tables = Rigged::default();
    tables.rig().weakening = Some(Weakening::UnconditionalRows);
    check_rows(tables).await;
}
