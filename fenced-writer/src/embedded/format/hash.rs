//! The two hashes that are part of the format.

use std::hash::Hasher;

use siphasher::{sip, sip128};

use super::head::ShelfName;
use super::keys::Tree;

/// Where a key lives: decided by SipHash-1-3 of its bytes, with an all-zero hash key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place(u64);

impl Place {
    pub(crate) fn of(key: &str) -> Self {
        Self(sip::SipHasher13::new().hash(key.as_bytes()))
    }

    pub(crate) fn shard(self, shards: usize) -> usize {
        self.0 as u32 as usize % shards
    }

    pub(crate) fn tree(self) -> Tree {
        Tree::history((self.0 >> 32) as usize)
    }
}

/// Stands for an id of one key: 96 bits of SipHash-1-3 under the store's [`Secret`].
///
/// Were two ids of one key to collide, the second would be refused, and never taken for a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(u64, u32);

impl Fingerprint {
    pub(crate) const BYTES: usize = 12;

    pub(crate) fn parts(self) -> (u64, u32) {
        (self.0, self.1)
    }

    /// Sorts as the fingerprint does.
    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        let bytes = (u128::from(self.0) << 32 | u128::from(self.1)).to_be_bytes();
        *bytes.last_chunk().expect("twelve of sixteen bytes")
    }

    #[inline]
    pub(crate) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let [wide @ .., a, b, c, d] = bytes;
        Self(u64::from_be_bytes(wide), u32::from_be_bytes([a, b, c, d]))
    }
}

/// A store's random hash key, so that nobody can choose ids that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) u128);

impl Secret {
    /// Stands for a key in the filter, where a collision costs only a lookup.
    pub(crate) fn of_key(self, key: &str) -> Fingerprint {
        self.fingerprint(key, &[])
    }

    /// Stands for a shelf, likewise. Clearing a table makes all of its shelves new.
    pub(crate) fn of_shelf(self, name: &ShelfName) -> Fingerprint {
        Self(self.0 ^ u128::from(name.epoch)).fingerprint(&name.key, name.table.as_bytes())
    }

    /// The fingerprint of `name` within `key`.
    #[inline]
    pub(crate) fn fingerprint(self, key: &str, name: &[u8]) -> Fingerprint {
        let mut hasher = sip128::SipHasher13::new_with_keys(self.0 as u64, (self.0 >> 64) as u64);
        hasher.write(key.as_bytes());
        // No text holds this byte, so the boundary cannot shift.
        hasher.write(&[0xff]);
        hasher.write(name);
        let hash = sip128::Hasher128::finish128(&hasher);
        Fingerprint(hash.h1, hash.h2 as u32)
    }
}
