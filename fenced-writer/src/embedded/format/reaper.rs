//! Decides which items a merge of the index drops.

use super::keys::{BLOCKS, IDS, Parts, ROWS};
use super::wire::{Input, Parsed};

/// Is shown a merge's items in order. Floors and epochs only rise, so an item that any version of
/// one rules out is gone for good, and a merge that lacks the newest version merely keeps more.
#[derive(Debug, Default)]
pub(crate) struct Reaper {
    floor: Bound,
    epoch: Bound,
}

/// The latest floor or epoch seen, and the prefix of the items that it governs.
#[derive(Debug, Default)]
struct Bound {
    prefix: Vec<u8>,
    least: u64,
}

impl Reaper {
    /// Whether the item stays. One that does not decode stays, for a reader to report.
    #[inline]
    pub(crate) fn keeps(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.judge(key, value).unwrap_or(true)
    }

    fn judge(&mut self, key: &[u8], value: &[u8]) -> Parsed<bool> {
        let mut parts = Parts::of(key);
        let Some(kind @ (BLOCKS | IDS | ROWS)) = key.first().copied() else { return Ok(true) };
        parts.skip_text()?;
        if kind == ROWS {
            if parts.0.is_empty() {
                return self.epoch.note(key, value);
            }
            if parts.number()? < self.epoch.for_item(key) {
                return Ok(false);
            }
            parts.skip_text()?;
        }
        if parts.0.is_empty() {
            return self.floor.note(key, value);
        }
        let floor = self.floor.for_item(key);
        Ok(match kind {
            BLOCKS => parts.number()? > floor,
            IDS => Input(value).number()? >= floor,
            _ => parts.number()? >= floor,
        })
    }
}

impl Bound {
    fn note(&mut self, key: &[u8], value: &[u8]) -> Parsed<bool> {
        self.least = Input(value).number()?.max(self.for_item(key));
        key.clone_into(&mut self.prefix);
        Ok(true)
    }

    fn for_item(&self, key: &[u8]) -> u64 {
        if self.least > 0 && key.starts_with(&self.prefix) { self.least } else { 0 }
    }
}
