//! Commit, then project: read-side views that always catch up with their log.
//!
//! A [`ProjectedWriter`] commits each batch through a [`FencedWriter`], then brings the key's views
//! up to date with a second, fenced write. No entry is projected twice, a view is always a
//! projection of its log, and an input answered [`Answer::Projected`] is in every view. Whatever a
//! failure or a crash leaves undone, the writer's own [`Sweeper`] finishes.
//!
//! ```
//! use fenced_writer::{Entry, FencedWriter, MemoryStore, Write};
//! use projected_writer::{ProjectedWriter, RecordTable, Views};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = MemoryStore::new();
//! let fenced = FencedWriter::new(store.clone(), |balance: &mut i64, amount: &i64, _| {
//!     *balance += amount;
//!     *balance
//! });
//! let turnover = RecordTable::new(store, "turnover", |sum: &mut i64, entry: &Entry<i64, i64>| {
//!     *sum += entry.input.abs();
//! });
//! let accounts = ProjectedWriter::new(fenced, Views::new().record(turnover.clone())).into_lanes();
//!
//! accounts.submit(Write::new("alice", "deposit-1", 1000)).await?;
//! let answer = accounts.submit(Write::new("alice", "order-17", -250)).await?;
//! assert!(answer.is_projected());
//! assert_eq!(answer.outcome, 750);
//! assert_eq!(turnover.get("alice").await?.map(|viewed| viewed.value), Some(1250));
//! # Ok(())
//! # }
//! ```
//!
//! | Kind of view | Holds | In a store's tables | In another system |
//! |---|---|---|---|
//! | whole-record | one value for each key | [`RecordTable`] | [`RecordView`] |
//! | row | one row for each entry | [`RowTable`] | [`RowView`] |
//!
//! [`FencedWriter`]: fenced_writer::FencedWriter

mod answer;
#[cfg(feature = "test-util")]
pub mod conformance;
mod decide;
mod epoch_fence;
mod error;
#[cfg(test)]
mod model;
#[cfg(feature = "postgres")]
mod postgres;
mod tables;
mod view;
mod views;
mod writer;

pub use answer::Answer;
pub use error::{Fault, ViewError};
#[cfg(feature = "postgres")]
pub use postgres::{Sql, SqlProjection, SqlView};
pub use tables::{RecordTable, RowTable, Viewed};
pub use view::{RecordView, RowView, View};
pub use views::Views;
pub use writer::{Builder, Progress, ProjectedWriter, SweepStatus, Sweeper};

#[cfg(doctest)]
#[doc = include_str!("../../docs/views.md")]
struct Manual;
