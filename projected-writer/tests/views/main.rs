//! The projected writer through its public API, on a virtual clock.

mod answers;
mod conformance;
mod harness;
mod lifecycle;
mod rigged;
mod simulation;
mod sweeping;
