//! The ledger as its users meet it: the real binary, over HTTP.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, reason = "real processes run on real time")]

mod books;
mod clients;
mod commands;
mod crash;
mod harness;
mod interface;
mod library;
