//! Stories about the cores, for what the models leave out: paging, retention, the roster, backoff.

mod catch_up;
mod roster;
mod troubles;
