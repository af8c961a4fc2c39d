//! The log's behaviour, through its public API.

mod appending;
mod cli;
mod crashes;
mod damage;

mod fleet;
mod format;
mod harness;
mod moves;
mod network;
mod reading;
mod real_disk;
mod space;
mod stalled;
mod trimming;
mod workload;
