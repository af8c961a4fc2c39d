//! The line in which due lanes wait for a worker.

use super::LaneId;

/// A first-in, first-out line of lanes, which any lane can leave in constant time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Turns {
    /// By lane.
    links: Vec<Link>,
    first: Option<LaneId>,
    last: Option<LaneId>,
    len: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Link {
    ahead: Option<LaneId>,
    behind: Option<LaneId>,
}

impl Turns {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn first(&self) -> Option<LaneId> {
        self.first
    }

    #[inline]
    pub(super) fn join(&mut self, lane: LaneId) {
        if self.links.len() <= lane {
            self.links.resize(lane + 1, Link::default());
        }
        self.links[lane].ahead = self.last;
        match self.last.replace(lane) {
            Some(ahead) => self.links[ahead].behind = Some(lane),
            None => self.first = Some(lane),
        }
        self.len += 1;
    }

    #[inline]
    pub(super) fn leave(&mut self, lane: LaneId) {
        let Link { ahead, behind } = std::mem::take(&mut self.links[lane]);
        match ahead {
            Some(ahead) => self.links[ahead].behind = behind,
            None => self.first = behind,
        }
        match behind {
            Some(behind) => self.links[behind].ahead = ahead,
            None => self.last = ahead,
        }
        self.len -= 1;
    }
}
