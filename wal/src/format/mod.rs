//! The bytes on disk, as `docs/log-format.md` describes them.

pub(crate) mod frame;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod twin;

/// A place between two frames. Points order as the log does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Point {
    pub(crate) segment: u64,
    /// The byte in the segment's file.
    pub(crate) position: u64,
    /// The offset of the next record.
    pub(crate) offset: u64,
}

impl Point {
    pub(crate) fn next_segment(self) -> Self {
        Self { segment: self.segment + 1, position: 0, offset: self.offset }
    }
}

/// Which shard of which log some bytes belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) log: u128,
    pub(crate) shard: u32,
}

pub(crate) fn shard_name(index: u32) -> String {
    format!("shard-{index:04}")
}

pub(crate) fn segment_name(number: u64) -> String {
    format!("{number:016}.seg")
}

pub(crate) fn segment_number(name: &str) -> Option<u64> {
    let number = name.strip_suffix(".seg")?.parse().ok()?;
    (segment_name(number) == name).then_some(number)
}
