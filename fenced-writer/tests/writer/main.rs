//! The fenced writer as its users see it, over the memory store.

mod answers;
mod bad_input;
mod conformance;
mod encoding;
mod failures;
mod harness;
mod lanes;
mod reads;
mod removal;
mod schema;
mod simulation;
