//! Which records may be trimmed, and who holds the rest.

use std::fmt;

use super::cursors::{Cursors, Role};

/// Everything that has a say in trimming. Each offset is the first one to keep.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claims<'a> {
    pub(crate) watermark: u64,
    pub(crate) cursors: &'a Cursors,
    /// Records below this are past the retention ceiling.
    pub(crate) ceiling: u64,
    /// The highest offset given to `Shard::trim`.
    pub(crate) requested: u64,
    pub(crate) pinned: Option<u64>,
    pub(crate) moving: bool,
}

/// Who keeps the oldest retained record from being trimmed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Holder {
    /// The consumer of this name has not acknowledged it.
    Consumer(String),
    /// The materialiser of this name has not durably applied it.
    Materialiser(String),
    /// Some replica lacks it.
    StableFrontier,
    /// A [`Pin`](crate::Pin) holds it.
    Pin,
    /// The shard is being moved.
    Move,
    /// Nobody consumes the shard, and nobody has told it to trim.
    Unconsumed,
}

/// The offset below which every claim allows trimming, and the claim that stops it there, if that
/// is short of the watermark.
pub(crate) fn floor(claims: Claims<'_>) -> (u64, Option<Holder>) {
    let consumer = claims.cursors.floor(Role::Consumer);
    let materialiser = claims.cursors.floor(Role::Materialiser);
    let frontier = claims.cursors.floor(Role::StableFrontier);
    let unconsumed = consumer.is_none() && materialiser.is_none();
    let holds = [
        claims.moving.then_some((0, Holder::Move)),
        materialiser.map(|(at, name)| (at, Holder::Materialiser(name.into()))),
        consumer.map(|(at, name)| (at.max(claims.ceiling), Holder::Consumer(name.into()))),
        frontier.map(|(at, _)| (at, Holder::StableFrontier)),
        claims.pinned.map(|at| (at, Holder::Pin)),
        unconsumed.then_some((claims.requested.max(claims.ceiling), Holder::Unconsumed)),
    ];
    match holds.into_iter().flatten().min_by_key(|(at, _)| *at) {
        Some((at, holder)) if at < claims.watermark => (at, Some(holder)),
        _ => (claims.watermark, None),
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Consumer(name) => write!(f, "consumer {name:?}"),
            Self::Materialiser(name) => write!(f, "materialiser {name:?}"),
            Self::StableFrontier => f.write_str("the stable frontier"),
            Self::Pin => f.write_str("a pin"),
            Self::Move => f.write_str("a move"),
            Self::Unconsumed => f.write_str("the lack of a consumer"),
        }
    }
}
