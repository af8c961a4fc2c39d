//! Fences: names for the prefixes of a key's log.

/// Names a prefix of a key's log by its length and by the commit that wrote its last position.
///
/// A length alone would not do: a database restored from a backup reaches the same lengths again
/// with other entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fence {
    /// How many positions the prefix covers, which is also the next position. Below 2⁶³.
    pub length: u64,
    /// The commit that wrote position `length - 1`.
    pub commit: CommitId,
}

impl Fence {
    /// The fence of a key that was never written.
    pub const START: Self = Self { length: 0, commit: CommitId(0) };
}

/// A number that tells one attempt to commit from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommitId(pub u64);

/// Where a key's log begins and ends: `origin <= floor.length <= fence.length`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Extent {
    /// The position at which the state last started from its default: 0, or the position after
    /// the key's latest deletion. A deletion takes one position, so that no fence is used twice.
    pub origin: u64,
    /// The prefix that retention or deletion removed. Its length is the first retained position.
    pub floor: Fence,
    /// The whole log.
    pub fence: Fence,
}

impl Extent {
    /// Whether the key has a state: it was written, and not deleted since.
    pub fn exists(&self) -> bool {
        self.origin < self.fence.length
    }
}
