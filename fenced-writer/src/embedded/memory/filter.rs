//! A fixed-size Bloom filter over all that a shard has stored.

use std::hint::black_box;

use crate::embedded::format::hash::Fingerprint;

/// Below this many bits for each fingerprint, more than a few lookups in a hundred go astray.
const GOOD_BITS: u64 = 10;

/// Below this many, the filter is no help, and not worth filling.
const USEFUL_BITS: u64 = 3;

const BLOCKS_A_PAGE: usize = 4096 / size_of::<u128>();

/// Answers "never seen" for most new ids, keys and shelves with one memory access, where the
/// index would need one for each of its sorted runs. It lives only in memory, and is no part of
/// correctness: until it has been filled from the index, it answers "perhaps".
#[derive(Debug)]
pub(crate) struct Filter {
    blocks: Vec<u128>,
    /// Which pages have been written. Reading one first would cost a second page fault, and an
    /// interrupt on every other core.
    written: Vec<bool>,
    complete: bool,
    inserted: u64,
    removed: u64,
}

impl Filter {
    /// An incomplete filter.
    pub(crate) fn new(bytes: usize) -> Self {
        let blocks = vec![0; bytes.div_ceil(size_of::<u128>())];
        let written = vec![false; blocks.len().div_ceil(BLOCKS_A_PAGE)];
        Self { blocks, written, complete: false, inserted: 0, removed: 0 }
    }

    #[inline]
    pub(crate) fn may_contain(&self, fingerprint: Fingerprint) -> bool {
        let (block, bits) = self.locate(fingerprint);
        !self.complete || self.read(block) & bits == bits
    }

    #[inline]
    pub(crate) fn insert(&mut self, fingerprint: Fingerprint) {
        let (block, bits) = self.locate(fingerprint);
        let old = self.read(block);
        self.inserted += u64::from(old & bits != bits);
        self.blocks[block] = old | bits;
        let written = &mut self.written[block / BLOCKS_A_PAGE];
        // Only once, or the table's lines would move between cores with every record.
        if !*written {
            *written = true;
        }
    }

    /// Brings the fingerprints' blocks into the processor's cache.
    #[inline]
    pub(crate) fn warm(&self, fingerprints: impl Iterator<Item = Fingerprint>) {
        black_box(fingerprints.fold(0, |sum, of| sum ^ self.read(self.locate(of).0) as u64));
    }

    /// Declares that everything stored has been inserted.
    pub(crate) fn complete(&mut self) {
        self.complete = true;
    }

    /// Counts ids that the store has forgotten, whose bits stay set.
    pub(crate) fn note_removed(&mut self, ids: u64) {
        self.removed += ids;
    }

    /// Whether the filter is crowded, and mostly with what has been removed.
    pub(crate) fn is_stale(&self) -> bool {
        self.inserted > self.bits() / GOOD_BITS && self.removed > self.inserted / 2
    }

    pub(crate) fn is_saturated(&self, scanned: u64) -> bool {
        scanned > self.bits() / USEFUL_BITS
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(self.blocks.as_slice())
    }

    #[inline]
    fn read(&self, block: usize) -> u128 {
        if self.written[block / BLOCKS_A_PAGE] { self.blocks[block] } else { 0 }
    }

    fn bits(&self) -> u64 {
        self.bytes() as u64 * 8
    }

    /// One block, and four bits in each half of it.
    #[inline]
    fn locate(&self, fingerprint: Fingerprint) -> (usize, u128) {
        let (wide, narrow) = fingerprint.parts();
        let block = ((u128::from(wide) * self.blocks.len() as u128) >> 64) as usize;
        let half = |hash: u32| (0..4).fold(0u64, |bits, n| bits | 1 << ((hash >> (6 * n)) & 63));
        (block, u128::from(half(wide as u32)) << 64 | u128::from(half(narrow)))
    }
}
