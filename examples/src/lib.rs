//! An exactly-once ledger service built on Ferry: accounts that take concurrent credits and
//! debits, and never overdraw.
//!
//! ```
//! use fenced_writer::MemoryStore;
//! use ledger::Ledger;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let ledger = Ledger::new(MemoryStore::new());
//! assert_eq!(ledger.post("alice", "pay-1", 1000).await?.outcome, Ok(1000));
//! assert!(ledger.post("alice", "pay-1", 1000).await?.replayed);
//!
//! let app: axum::Router = axum::Router::new().nest("/ledger", ledger::router(ledger));
//! # Ok(())
//! # }
//! ```

mod account;
mod audit;
mod http;
mod metrics;
mod service;

pub use account::{Line, Outcome, Refusal, Summary};
pub use audit::Audit;
pub use http::{Limits, router, serve};
pub use metrics::Metrics;
pub use service::{Backend, Ledger, Posted, Settings};

#[cfg(doctest)]
#[doc = include_str!("../../docs/ledger.md")]
struct Manual;
