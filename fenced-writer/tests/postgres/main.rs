//! The PostgreSQL store against real servers. Run with `--features postgres -- --ignored`.

#![cfg(all(unix, feature = "postgres"))]

mod contract;
mod faults;
mod growth;
mod harness;
mod neighbours;
mod setup;
mod tls;
mod turns;
