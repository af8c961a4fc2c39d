//! Views in PostgreSQL, against real servers. Run with `--features postgres -- --ignored`.

#![cfg(all(unix, feature = "postgres"))]

mod conformance;
mod harness;
mod sql_view;
