//! The rows that the two kinds of view store. A value's first byte says what follows.
//!
//! | Index | First byte | Then | Holds |
//! |---|---|---|---|
//! | 0 | 1 | commit (8 bytes, little-endian), encoded value | a whole-record value |
//! | 0 | 2 | commit | a deleted key's fence |
//! | position | 3 | encoded value | an entry's row |
//! | 2⁶³ − 2 | 4 | epoch, commit | a row view's saved fence |
//! | 2⁶³ − 1 | 5 | | the stamp, as the row's commit, under the key `stamp` |
//!
//! A row that gets replaced (1, 2 and 4) has its true commit in its value, and in its fence a
//! digest of that value. A put is conditional on the fence, so this way it is conditional on the
//! content: a value cached before a rebuild cannot be built on after it, though both were made
//! from the same prefix of the log. Digests are only read back, never recomputed.

use std::hash::BuildHasher;

use fenced_writer::limits::MAX_STATE_BYTES;
use fenced_writer::plumbing::{buffer, exact};
use fenced_writer::store::{Bytes, Row, StoreError};
use fenced_writer::{CommitId, Fence, Value, codec};
use foldhash::quality::FixedState;

use super::Viewed;
use crate::epoch_fence::EpochFence;

pub(super) const RECORD_INDEX: u64 = 0;
pub(super) const FENCE_INDEX: u64 = STAMP_INDEX - 1;
pub(super) const STAMP_INDEX: u64 = i64::MAX as u64;
pub(super) const STAMP_KEY: &str = "stamp";

const RECORD: u8 = 1;
const DELETED: u8 = 2;
const ENTRY: u8 = 3;
const FENCE: u8 = 4;
const STAMP: u8 = 5;

/// A whole-record value, or with `None` a deleted key.
pub(super) fn record_row<V: Value>(fence: Fence, value: Option<&V>) -> Result<Row, StoreError> {
    let commit = fence.commit.0.to_le_bytes();
    let value = match value {
        Some(value) => encode(&[&[RECORD], &commit], value)?,
        None => [&[DELETED][..], &commit].concat().into(),
    };
    Ok(replaceable(RECORD_INDEX, fence.length, value))
}

/// The fence of a [`record_row`], and its encoded value.
pub(super) fn record_of(row: &Row) -> Result<(Fence, Option<&[u8]>), StoreError> {
    record_in(row.fence, &row.value)
}

/// As [`record_of`], for a row's fence and value.
pub(super) fn record_in(stored: Fence, value: &[u8]) -> Result<(Fence, Option<&[u8]>), StoreError> {
    let (&tag, rest) = value.split_first().ok_or_else(foreign)?;
    let (commit, value) =
        number(rest).filter(|_| [RECORD, DELETED].contains(&tag)).ok_or_else(foreign)?;
    let fence = Fence { length: stored.length, commit: CommitId(commit) };
    Ok((fence, (tag == RECORD).then_some(value)))
}

pub(super) fn entry_row<R: Value>(fence: Fence, value: &R) -> Result<Row, StoreError> {
    Ok(Row { index: fence.length - 1, fence, value: encode(&[&[ENTRY]], value)? })
}

/// The encoded value of an [`entry_row`].
pub(super) fn entry_of(row: &Row) -> Result<&[u8], StoreError> {
    row.value.strip_prefix(&[ENTRY]).ok_or_else(foreign)
}

pub(super) fn fence_row(EpochFence { epoch, fence }: EpochFence) -> Row {
    let value = [&[FENCE][..], &epoch.to_le_bytes(), &fence.commit.0.to_le_bytes()].concat();
    replaceable(FENCE_INDEX, fence.length, value.into())
}

/// What a [`fence_row`] holds.
pub(super) fn fence_of(row: &Row) -> Result<EpochFence, StoreError> {
    let (epoch, rest) = row.value.strip_prefix(&[FENCE]).and_then(number).ok_or_else(foreign)?;
    let (commit, _) = number(rest).ok_or_else(foreign)?;
    Ok(EpochFence { epoch, fence: Fence { length: row.fence.length, commit: CommitId(commit) } })
}

pub(super) fn stamp_row(stamp: u64) -> Row {
    let fence = Fence { length: 1, commit: CommitId(stamp) };
    Row { index: STAMP_INDEX, fence, value: Bytes::from_static(&[STAMP]) }
}

pub(super) fn stamp_of(row: &Row) -> u64 {
    row.fence.commit.0
}

pub(super) fn viewed<V: Value>(fence: Fence, encoded: &[u8]) -> Result<Viewed<V>, StoreError> {
    Ok(Viewed { value: codec::decode(encoded).map_err(StoreError::permanent)?, fence })
}

/// The parts of `head`, then `value`.
fn encode<V: Value>(head: &[&[u8]], value: &V) -> Result<Bytes, StoreError> {
    let mut bytes = buffer(1);
    head.iter().for_each(|part| bytes.extend_from_slice(part));
    codec::encode_onto(&mut bytes, value).map_err(StoreError::permanent)?;
    if bytes.len() > MAX_STATE_BYTES {
        let cause = format!("the value is larger than the limit of {MAX_STATE_BYTES} bytes");
        return Err(StoreError::permanent(cause));
    }
    Ok(exact(bytes))
}

fn replaceable(index: u64, length: u64, value: Bytes) -> Row {
    let digest = CommitId(FixedState::default().hash_one(&value));
    Row { index, fence: Fence { length, commit: digest }, value }
}

fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u64::from_le_bytes(*number), rest))
}

fn foreign() -> StoreError {
    StoreError::permanent("the table holds another kind of view, or a newer format: rebuild it")
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: Fence = Fence { length: 3, commit: CommitId(0x0102) };
    const SAVED: EpochFence = EpochFence { epoch: 9, fence: AT };

    #[test]
    fn the_stored_forms_are_stable() {
        let value = record_row(AT, Some(&7u8)).unwrap();
        assert_eq!((value.index, &value.value[..]), (0, &b"\x01\x02\x01\0\0\0\0\0\0\x07"[..]));
        assert_eq!(record_of(&value).unwrap(), (AT, Some(&[7][..])));

        let deleted = record_row::<u8>(AT, None).unwrap();
        assert_eq!(&deleted.value[..], b"\x02\x02\x01\0\0\0\0\0\0");
        assert_eq!(record_of(&deleted).unwrap(), (AT, None));

        let entry = entry_row(AT, &7u8).unwrap();
        assert_eq!((entry.index, entry.fence, &entry.value[..]), (2, AT, &b"\x03\x07"[..]));

        let fence = fence_row(SAVED);
        assert_eq!(&fence.value[..], b"\x04\x09\0\0\0\0\0\0\0\x02\x01\0\0\0\0\0\0");
        assert_eq!((fence.index, fence_of(&fence).unwrap()), ((1 << 63) - 2, SAVED));

        let stamp = stamp_row(9);
        assert_eq!((stamp.index, stamp_of(&stamp), stamp.value[0]), ((1 << 63) - 1, 9, 5));
    }

    #[test]
    fn a_row_of_another_kind_or_cut_short_is_an_error() {
        let whole = [record_row(AT, Some(&7u8)).unwrap(), fence_row(SAVED)];
        assert!(entry_of(&whole[0]).is_err() && fence_of(&whole[0]).is_err());
        assert!(record_of(&whole[1]).is_err());
        for (row, length) in whole.iter().flat_map(|row| (0..9).map(move |length| (row, length))) {
            let cut = Row { value: row.value.slice(..length), ..row.clone() };
            assert!(record_of(&cut).is_err() && fence_of(&cut).is_err());
        }
    }
}
