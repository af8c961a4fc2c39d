//! The embedded store, on a real directory and in simulation.
#![cfg(feature = "embedded")]

mod backup;
mod conformance;
mod crashes;
mod differential;
mod harness;
mod moves;
mod opening;
mod operations;
mod promises;
mod races;
mod space;
