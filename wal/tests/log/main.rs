//! The log's behaviour, through its public API.

mod crashes;
mod harness;
mod workload;
