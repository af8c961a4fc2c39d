//! What the tests of several Ferry crates share.

pub mod history;
pub mod model;
#[cfg(unix)]
pub mod postgres;
pub mod seeds;
