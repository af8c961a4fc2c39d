//! The index's trees, and the keys of their items.
//!
//! A floor sorts just before the items that it governs, so that a merge meets it first and can
//! drop what lies below it without looking anything up.

use std::ops::Deref;

use super::hash::Fingerprint;
use super::head::ShelfName;
use super::wire::{Malformed, Parsed};
use crate::Key;

/// Keys are spread over this many history trees, so that one merge needs a fraction of the room.
const HISTORY_TREES: usize = 8;

/// One value for each tree.
pub(crate) type PerTree<T> = [T; HISTORY_TREES + 1];

/// One of an index's sorted maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tree(pub(crate) usize);

impl Tree {
    /// Holds the heads, the pending keys and the checkpoint. The others hold entries and rows.
    pub(crate) const HEADS: Self = Self(0);

    pub(super) fn history(hash: usize) -> Self {
        Self(1 + hash % HISTORY_TREES)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..=HISTORY_TREES).map(Self)
    }

    pub(crate) fn histories() -> impl Iterator<Item = Self> {
        Self::all().skip(1)
    }
}

pub(crate) const BLOCKS: u8 = b'b';
pub(crate) const CHECKPOINT: u8 = b'c';
pub(crate) const HEADS: u8 = b'h';
pub(crate) const IDS: u8 = b'i';
pub(crate) const PENDING: u8 = b'p';
pub(crate) const ROWS: u8 = b'r';
pub(crate) const STAMP: u8 = b's';

/// Builds the key of an item, reusing its buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct ItemKey(Vec<u8>);

impl ItemKey {
    /// The key of a head, a pending key, a table's epoch, or the floor of a key's blocks or ids.
    pub(crate) fn new(kind: u8, name: &str) -> Self {
        let mut key = Self(Vec::with_capacity(name.len() + 32));
        key.set(kind, name);
        key
    }

    pub(crate) fn set(&mut self, kind: u8, name: &str) -> &mut Self {
        self.0.clear();
        self.0.push(kind);
        self.text(name)
    }

    /// The key of a shelf's summary.
    pub(crate) fn set_shelf(&mut self, name: &ShelfName) -> &mut Self {
        self.set(ROWS, &name.table).number(name.epoch).text(&name.key)
    }

    /// Adds a table's epoch, a block's end or a row's index: a length, then the digits.
    pub(crate) fn number(&mut self, number: u64) -> &mut Self {
        let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
        self.0.push(digits.len() as u8);
        self.0.extend_from_slice(digits);
        self
    }

    pub(crate) fn fingerprint(&mut self, fingerprint: Fingerprint) -> &mut Self {
        self.0.extend_from_slice(&fingerprint.to_bytes());
        self
    }

    /// Goes back to an earlier length, to build the key of a neighbour.
    pub(crate) fn truncate(&mut self, length: usize) -> &mut Self {
        self.0.truncate(length);
        self
    }

    /// UTF-8 has no 0xff, so adding one to each byte frees zero as an end that keeps the order.
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend(text.bytes().map(|byte| byte + 1));
        self.0.push(0);
        self
    }
}

impl Deref for ItemKey {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Takes the parts of an [`ItemKey`] off its front, from past the kind.
#[derive(Debug)]
pub(crate) struct Parts<'a>(pub(crate) &'a [u8]);

impl<'a> Parts<'a> {
    pub(crate) fn of(key: &'a [u8]) -> Self {
        Self(key.get(1..).unwrap_or_default())
    }

    pub(crate) fn skip_text(&mut self) -> Parsed<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0).ok_or(Malformed)?;
        let text = &self.0[..length];
        self.0 = &self.0[length + 1..];
        Ok(text)
    }

    pub(crate) fn text(&mut self) -> Parsed<Key> {
        let bytes: smallvec::SmallVec<u8, 64> =
            self.skip_text()?.iter().map(|byte| byte - 1).collect();
        str::from_utf8(&bytes).map(Key::from).map_err(|_| Malformed)
    }

    pub(crate) fn number(&mut self) -> Parsed<u64> {
        let length = usize::from(*self.0.split_off_first().ok_or(Malformed)?);
        let digits = self.0.split_off(..length).ok_or(Malformed)?;
        Ok(digits.iter().fold(0, |number, digit| number << 8 | u64::from(*digit)))
    }
}
