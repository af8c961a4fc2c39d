//! Model checks of the core, and shuttle's searches of the shell.

mod handoffs;
mod model;
mod proofs;
mod world;

use super::{LaneId, Table};

/// A key table that a checker can hash: each lane's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct SmallTable([Option<u8>; 8]);

impl Table for SmallTable {
    type Key = u8;

    fn find(&self, key: &u8) -> Option<LaneId> {
        self.0.iter().position(|held| *held == Some(*key))
    }

    fn insert(&mut self, key: u8, lane: LaneId) {
        assert_eq!(self.0[lane].replace(key), None);
    }

    fn key(&self, lane: LaneId) -> &u8 {
        self.0[lane].as_ref().expect("a recorded lane")
    }

    fn remove(&mut self, lane: LaneId) -> u8 {
        self.0[lane].take().expect("a recorded lane")
    }
}
