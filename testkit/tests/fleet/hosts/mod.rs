//! The software of each kind of host.

mod client;
mod node;
mod storage;

pub(crate) use client::Client;
pub(crate) use node::{run_node, run_sweeper};
pub(crate) use storage::{Hardware, Storage};
