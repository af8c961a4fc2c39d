//! What the tests of several Ferry crates share.

pub mod history;
pub mod model;
pub mod seeds;
