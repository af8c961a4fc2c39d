//! The machinery under both layers. It is no part of the public API, and may change in any
//! release: `ferry-perkey` pins this crate's exact version.
//!
//! | Module | Job |
//! |---|---|
//! | `core` | Every decision: who is admitted, which lane is next, what a batch holds |
//! | `shell` | Holds the core under one lock, and acts on what it decides |
//! | `worker`, `crew`, `inner` | The tasks that make inner calls, and their reuse |
//! | `timer` | The task that tells the core when a deadline has passed |
//! | `reply`, `pages` | How an answer reaches its caller |
//! | `handle` | What users hold, with the inner service's type erased |
//! | `routing` | What a layer supplies: an input's lane and rank, and a batch's form |

#[cfg(test)]
mod checks;
mod core;
mod crew;
mod handle;
mod inner;
#[cfg(not(test))]
mod lock;
mod macros;
mod observe;
mod pages;
mod panics;
pub(crate) mod reply;
mod routing;
mod settings;
mod shell;
#[cfg_attr(test, path = "checks/sync.rs")]
mod sync;
mod timer;
mod worker;

pub use self::core::LaneId;
pub use self::handle::Handle;
pub use self::panics::panic_message;
pub(crate) use self::routing::OneLane;
pub use self::routing::{Batched, Routing, Table};
pub use self::settings::{Plan, Settings};
