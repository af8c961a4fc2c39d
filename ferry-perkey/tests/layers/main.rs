//! Both layers through their public API. They share one engine, so most stories run on both.

mod adapters;
mod batches;
mod failures;
mod first_use;
mod keys;
mod lanes;
mod middleware;
mod observing;
mod reference;
mod reuse;
mod rig;
mod room;
mod runtimes;
mod settings;
mod shutdown;
mod simulation;
mod stress;
