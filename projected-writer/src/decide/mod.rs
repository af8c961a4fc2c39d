//! The cores: every decision that safety rests on, with no await, clock, lock or I/O.

mod catch_up;
mod roster;
mod standing;
#[cfg(test)]
mod tests;
mod troubles;

pub(crate) use catch_up::{Batch, CatchUp, FIRST_PAGE, Kind, Miss, Step, Stop};
pub(crate) use roster::{Roster, Terms, shared_prefix};
pub(crate) use troubles::{Failure, MAX_KEYS, Troubles};
