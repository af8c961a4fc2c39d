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

    /// What is stored, and so what a restart finds.
    pub(crate) fn durable(self) -> Self {
        let stage = if self.stage == Stage::Fenced { Stage::Copying } else { self.stage };
        Self { stage, ..self }
    }

    /// Begins a move, or joins the one that has begun. Returns its stay.
    pub(crate) fn begin(&mut self) -> u64 {
        if self.stage == Stage::Home {
            *self = Self { stay: self.stay + 1, stage: Stage::Copying };
        }
        self.stay
    }

    /// Whether the move of this stay has been neither abandoned nor finished.
    pub(crate) fn is_current(self, stay: u64) -> bool {
        self.stay == stay && self.stage != Stage::Home
    }

    pub(crate) fn raise(&mut self, stay: u64) -> bool {
        self.step(stay, &[Stage::Copying], Stage::Fenced)
    }

    /// Lets appends in again after a failed attempt; the move itself stands.
    pub(crate) fn lower(&mut self, stay: u64) -> bool {
        self.step(stay, &[Stage::Fenced], Stage::Copying)
    }

    pub(crate) fn abandon(&mut self, stay: u64) -> bool {
        self.step(stay, &[Stage::Copying, Stage::Fenced], Stage::Home)
    }

    /// The source gives the shard up. This must be durable before the switch is sent.
    pub(crate) fn leave(&mut self, stay: u64) -> bool {
        self.step(stay, &[Stage::Fenced], Stage::Left)
    }

    /// The target takes the switch, which may reach it more than once.
    pub(crate) fn accept(&mut self, stay: u64) -> bool {
        self.step(stay, &[Stage::Arriving, Stage::Home], Stage::Home)
    }

    fn step(&mut self, stay: u64, from: &[Stage], to: Stage) -> bool {
        let allowed = self.stay == stay && from.contains(&self.stage);
        if allowed {
            self.stage = to;
        }
        allowed
    }
}
