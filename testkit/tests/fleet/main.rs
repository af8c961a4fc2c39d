//! The shipped stack as a fleet inside turmoil, judged by the history checker.
//!
//! ```text
//! clients ─▶ nodes (lanes, writers) ─▶ store ◀─ sweeper
//!                                   └▶ views ◀──┘
//! ```

mod account;
mod fleet;
mod hosts;
mod nemesis;
mod panics;
mod pruning;
mod remote;
mod scenarios;
mod wire;
mod world;
