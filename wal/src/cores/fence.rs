//! Whether this copy of a shard is its home, and how a move changes that.

/// `stay` rises with every move begun, so it tells a stale move or copy from the current one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fence {
    pub(crate) stay: u64,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    #[default]
    Home,
    /// Still the home, while its records are copied.
    Copying,
    /// Assigns no offsets. Stored as `Copying`: no switch has been sent, so a restart may unfence.
    #[expect(dead_code)]
    Fenced,
    /// The switch may have been sent. There is no way back from here.
    Left,
    /// A target's copy, until it is sent the switch.
    Arriving,
}

impl Fence {
    /// Asked under the same lock that assigns the offset.
    #[inline]
    pub(crate) fn admits(self) -> bool {
        matches!(self.stage, Stage::Home | Stage::Copying)
    }

    pub(crate) fn holds_trim(self) -> bool {
        self.stage != Stage::Home
    }
}
