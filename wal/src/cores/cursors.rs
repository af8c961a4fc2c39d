//! Named positions that only move forward, and the lowest of each role.

use std::collections::BTreeMap;

/// What a [`Cursor`](crate::Cursor) stands for, which decides how firmly it holds the trim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Holds records until it acknowledges them or they pass the retention ceiling.
    Consumer,
    /// Holds records until it has durably applied them, whatever the ceiling.
    Materialiser,
    /// Holds records until every replica has them, whatever the ceiling.
    StableFrontier,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cursors(BTreeMap<String, (Role, u64)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Unknown,
    BeyondWatermark,
}

impl Cursors {
    /// Adds a cursor at `position` unless the name is taken. Returns the role that the name has.
    pub(crate) fn register(&mut self, name: &str, role: Role, position: u64) -> Role {
        self.0.entry(name.to_owned()).or_insert((role, position)).0
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Merges a report, which may have been overtaken by a later one on its way here.
    pub(crate) fn merge(&mut self, name: &str, next: u64, watermark: u64) -> Result<(), Refusal> {
        let (_, position) = self.0.get_mut(name).ok_or(Refusal::Unknown)?;
        if next > watermark {
            return Err(Refusal::BeyondWatermark);
        }
        *position = next.max(*position);
        Ok(())
    }

    /// Pulls every cursor back to `end`, after a repair has cut the shard there.
    #[cfg(feature = "cli")]
    pub(crate) fn clamp(&mut self, end: u64) {
        self.0.values_mut().for_each(|(_, position)| *position = end.min(*position));
    }

    pub(crate) fn position(&self, name: &str) -> Option<u64> {
        self.0.get(name).map(|(_, position)| *position)
    }

    /// The position and name of the cursor of this role that is furthest behind.
    pub(crate) fn floor(&self, role: Role) -> Option<(u64, &str)> {
        let of_role = self.iter().filter(|(_, other, _)| *other == role);
        of_role.map(|(name, _, position)| (position, name)).min()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Role, u64)> {
        self.0.iter().map(|(name, (role, position))| (name.as_str(), *role, *position))
    }
}
