//! A store's figures.

/// What an [`EmbeddedStore`](super::EmbeddedStore) has done since it was opened, and holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Records appended to the log. Each holds all the writes that gathered during the one before.
    pub log_appends: u64,
    /// Syncs of the log.
    pub log_syncs: u64,
    /// The size of the log's files.
    pub log_bytes: u64,
    /// The size of the index's files.
    pub index_bytes: u64,
    /// The bytes of the log that the materialiser has yet to move into the index.
    pub lag_bytes: u64,
    /// How many times it has done so.
    pub ingestions: u64,
    /// About how much of the memory budget is in use.
    pub memory_bytes: u64,
    /// Whether a write was refused for want of disk space, and no entry has been let in since.
    pub is_full: bool,
}

impl Stats {
    /// The size of all the store's files.
    pub fn disk_bytes(&self) -> u64 {
        self.log_bytes + self.index_bytes
    }
}
