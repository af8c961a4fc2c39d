//! A frame: a header, then records that are checked, and so kept or lost, together.

use bytes::{Buf, BufMut};

use super::{Identity, Point};

pub(crate) const HEADER_BYTES: usize = 40;
/// A body ends with a table of its records' lengths. Unlike a length before each record, that can be
/// walked without waiting for one load after another.
pub(crate) const LENGTH_BYTES: usize = 4;
/// Frames start at multiples of this, which makes them quick to find past a hole.
pub(crate) const ALIGNMENT: usize = 8;
const MAGIC: [u8; 4] = *b"FRM1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    /// Which opening of the shard wrote the frame.
    pub(crate) life: u32,
    pub(crate) first: u64,
    /// The watermark when the frame was written.
    pub(crate) synced: u64,
    pub(crate) count: u32,
    pub(crate) length: u32,
    pub(crate) checksum: u32,
}

impl Header {
    pub(crate) fn encode(&self, identity: Identity, at: Point) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut rest = &mut bytes[..];
        rest.put_slice(&MAGIC);
        rest.put_u32_le(self.life);
        rest.put_u64_le(self.first);
        rest.put_u64_le(self.synced);
        rest.put_u32_le(self.count);
        rest.put_u32_le(self.length);
        rest.put_u32_le(self.checksum);
        let seal = seal(&bytes, identity, at);
        bytes[HEADER_BYTES - 4..].copy_from_slice(&seal.to_le_bytes());
        bytes
    }

    /// The header that `bytes` start with, if it was written for this place. `at.offset` is unused.
    #[inline]
    pub(crate) fn decode(bytes: &[u8], identity: Identity, at: Point) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_BYTES>()?;
        let mut rest = bytes.strip_prefix(&MAGIC)?;
        let header = Self {
            life: rest.get_u32_le(),
            first: rest.get_u64_le(),
            synced: rest.get_u64_le(),
            count: rest.get_u32_le(),
            length: rest.get_u32_le(),
            checksum: rest.get_u32_le(),
        };
        let sound = header.count > 0 && header.first.checked_add(header.count.into()).is_some();
        (sound && rest.get_u32_le() == seal(bytes, identity, at)).then_some(header)
    }

    /// Whether `body` is what was written, and is exactly `count` records.
    pub(crate) fn matches(&self, body: &[u8]) -> bool {
        let table = u64::from(self.count) * LENGTH_BYTES as u64;
        let Some(data) = (body.len() as u64).checked_sub(table) else { return false };
        crc32fast::hash(body) == self.checksum
            && lengths(&body[data as usize..]).map(|length| length as u64).sum::<u64>() == data
    }

    /// Where the next frame starts, if this one starts `at`.
    pub(crate) fn end(&self, at: Point) -> Point {
        Point {
            segment: at.segment,
            position: aligned(at.position + HEADER_BYTES as u64 + u64::from(self.length)),
            offset: self.first + u64::from(self.count),
        }
    }
}

/// The header's own checksum also covers where it belongs, so that nothing from a reused file's
/// past, from another log or from inside a record can pass for a frame.
fn seal(header: &[u8; HEADER_BYTES], identity: Identity, at: Point) -> u32 {
    let mut sealed = [0; 36 + HEADER_BYTES - 4];
    let mut rest = &mut sealed[..];
    rest.put_u128_le(identity.log);
    rest.put_u32_le(identity.shard);
    rest.put_u64_le(at.segment);
    rest.put_u64_le(at.position);
    rest.put_slice(&header[..HEADER_BYTES - 4]);
    crc32fast::hash(&sealed)
}

#[inline]
pub(crate) fn aligned(position: u64) -> u64 {
    position.next_multiple_of(ALIGNMENT as u64)
}

#[inline]
pub(crate) fn put_length(table: &mut Vec<u8>, record: &[u8]) {
    table.extend_from_slice(&(record.len() as u32).to_le_bytes());
}

#[inline]
pub(crate) fn lengths(table: &[u8]) -> impl Iterator<Item = usize> {
    table.as_chunks().0.iter().map(|length| u32::from_le_bytes(*length) as usize)
}

/// The records that `table` divides `data` into.
#[inline]
pub(crate) fn records<'a>(mut data: &'a [u8], table: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    lengths(table).map(move |length| data.split_off(..length).expect("the lengths were checked"))
}
