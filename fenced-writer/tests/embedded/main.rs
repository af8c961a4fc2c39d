//! The embedded store, on a real directory and in simulation.
#![cfg(feature = "embedded")]

mod conformance;
