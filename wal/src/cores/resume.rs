//! Where a move's copying goes on, given what its target holds.

use super::fence::{Fence, Stage};
use crate::format::Point;

/// The records that a copy of the shard holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Holding {
    pub(crate) fence: Fence,
    pub(crate) oldest_segment: u64,
    pub(crate) end: Point,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resume {
    /// The target is a prefix of the source that ends here.
    At(Point),
    /// Nothing on the target can be built on, and nobody needs it.
    Rebuild,
    Refuse(&'static str),
}

pub(crate) fn resume(source: Holding, target: Option<Holding>) -> Resume {
    let Some(target) = target else { return Resume::Rebuild };
    let this_move = Fence { stay: source.fence.stay, stage: Stage::Arriving };
    if target.fence == this_move {
        let is_prefix = target.oldest_segment == source.oldest_segment && target.end <= source.end;
        if is_prefix { Resume::At(target.end) } else { Resume::Rebuild }
    } else if target.fence.stay >= source.fence.stay {
        Resume::Refuse("the target has seen a later move of this shard")
    } else if matches!(target.fence.stage, Stage::Arriving | Stage::Left) {
        Resume::Rebuild
    } else {
        Resume::Refuse("the target holds a copy of this shard that takes itself for the home")
    }
}
