//! The log's behaviour, through its public API.

mod appending;
mod cli;
mod crashes;
mod damage;

mod format;
mod harness;
mod moves;
mod reading;
mod real_disk;
mod space;
mod trimming;
mod workload;
