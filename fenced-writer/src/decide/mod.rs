//! The cores: every decision that exactly-once rests on, with no await, clock, lock or I/O.

mod deletion;
mod doubt;
mod draft;
mod fold;
#[cfg(test)]
mod model;
mod retry;
mod round;
#[cfg(test)]
mod tests;

pub(crate) use deletion::Deletion;
pub(crate) use fold::{Rules, Stamp};
pub(crate) use retry::{Contention, Retry};
pub(crate) use round::{Next, Round};
