//! The tests.

mod guards;
mod random;
mod scripted;
