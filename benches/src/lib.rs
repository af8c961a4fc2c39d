//! Ferry's workloads, written once for `cargo bench` and for the comparison with its peers.

#![allow(clippy::disallowed_methods, reason = "benchmarks measure real time")]

mod case;
pub mod comparison;
pub mod drive;
pub mod memory;
pub mod report;
mod rows;

pub use case::{Case, Figure, Side};

/// Every case of every row that was compiled in. Building the list runs nothing.
pub fn cases() -> Vec<Case> {
    rows::ALL.iter().flat_map(|cases| cases()).collect()
}
