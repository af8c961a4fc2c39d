//! A **proposal**: a write as flat bytes, on its way from its caller to the check.
//!
//! The caller's allocations are freed while they are still in its processor's cache, and the
//! flusher reads a whole batch from one buffer. The bytes never leave the process.

use smallvec::SmallVec;

use crate::embedded::format::block;
use crate::embedded::format::hash::{Fingerprint, Secret};
use crate::embedded::format::head::ShelfName;
use crate::embedded::format::item::{self, List, RowItem};
use crate::embedded::format::wire::{Input, Output, Parsed};
use crate::store::{Commit, Micros, Put};
use crate::{CommitId, Extent, Fence};

const COMMIT: u8 = 0;
const PUTS: u8 = 1;

/// More than the fixed fields of a proposal take, and more than those of a put.
const FIXED_BYTES: usize = 128;
const PUT_BYTES: usize = 56;

pub(super) enum Proposal<'a> {
    Commit(ProposedCommit<'a>),
    Puts(ProposedPuts<'a>),
}

/// A [`Commit`], with the fingerprints of its ids.
pub(super) struct ProposedCommit<'a> {
    pub(super) key: &'a str,
    pub(super) expected: Fence,
    pub(super) extent: Extent,
    pub(super) time: Micros,
    pub(super) version: u32,
    pub(super) state: &'a [u8],
    /// About how much of the index the entries will take.
    pub(super) weight: u64,
    fingerprints: &'a [[u8; Fingerprint::BYTES]],
    pub(super) entries: List<'a>,
}

pub(super) struct ProposedPuts<'a> {
    /// Its epoch is set by each check.
    pub(super) name: ShelfName,
    pub(super) puts: SmallVec<ProposedPut<'a>, 1>,
}

/// A [`Put`].
pub(super) struct ProposedPut<'a> {
    pub(super) expected: Option<Fence>,
    pub(super) row: RowItem<'a>,
}

impl<'a> Proposal<'a> {
    #[inline]
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        match bytes[0] {
            COMMIT => Self::Commit(ProposedCommit::of(bytes)),
            _ => Self::Puts(ProposedPuts::of(bytes)),
        }
    }
}

impl<'a> ProposedCommit<'a> {
    pub(super) fn encode(commit: &Commit, secret: Secret) -> Vec<u8> {
        let Commit { key, expected, record, entries } = commit;
        let weights =
            entries.iter().map(|entry| block::weight(entry.id.as_bytes(), &entry.payload));
        let weight: u64 = weights.sum();
        let mut out =
            Vec::with_capacity(FIXED_BYTES + key.len() + record.state.len() + weight as usize);
        out.push(COMMIT);
        out.bytes(key.as_bytes());
        write_fence(&mut out, *expected);
        out.number(record.extent.origin);
        write_fence(&mut out, record.extent.floor);
        write_fence(&mut out, record.extent.fence);
        out.word(record.time.0);
        out.number(record.version.into());
        out.bytes(&record.state);
        out.number(weight);
        out.number((entries.len() * Fingerprint::BYTES) as u64);
        for entry in entries {
            out.extend_from_slice(&secret.fingerprint(key, entry.id.as_bytes()).to_bytes());
        }
        item::write_entries(&mut out, entries);
        out
    }

    #[inline]
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self::read(&mut Input(&bytes[1..])).expect("encoded by this process")
    }

    #[inline]
    fn read(input: &mut Input<'a>) -> Parsed<Self> {
        Ok(Self {
            key: input.text()?,
            expected: read_fence(input)?,
            extent: Extent {
                origin: input.number()?,
                floor: read_fence(input)?,
                fence: read_fence(input)?,
            },
            time: Micros(input.word()?),
            version: input.number()? as u32,
            state: input.bytes()?,
            weight: input.number()?,
            fingerprints: input.bytes()?.as_chunks().0,
            entries: List::rest(input)?,
        })
    }

    #[inline]
    pub(super) fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        self.fingerprints.iter().copied().map(Fingerprint::from_bytes)
    }
}

impl<'a> ProposedPuts<'a> {
    pub(super) fn encode(table: &str, key: &str, puts: &[Put]) -> Vec<u8> {
        let rows: usize = puts.iter().map(|put| PUT_BYTES + put.row.value.len()).sum();
        let mut out = Vec::with_capacity(FIXED_BYTES + table.len() + key.len() + rows);
        out.push(PUTS);
        out.bytes(table.as_bytes());
        out.bytes(key.as_bytes());
        for Put { expected, row } in puts {
            out.push(expected.is_some().into());
            write_fence(&mut out, expected.unwrap_or_default());
            out.word(row.index);
            write_fence(&mut out, row.fence);
            out.bytes(&row.value);
        }
        out
    }

    #[inline]
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self::read(&mut Input(&bytes[1..])).expect("encoded by this process")
    }

    #[inline]
    fn read(input: &mut Input<'a>) -> Parsed<Self> {
        let name = ShelfName { table: input.text()?.into(), epoch: 0, key: input.text()?.into() };
        let mut puts = SmallVec::new();
        while !input.is_empty() {
            let expected = (input.byte()? == 1).then_some(read_fence(input)?);
            let row =
                RowItem { index: input.word()?, fence: read_fence(input)?, value: input.bytes()? };
            puts.push(ProposedPut { expected, row });
        }
        Ok(Self { name, puts })
    }
}

/// Whole words, since nothing has checked yet that a length is in range.
#[inline]
fn write_fence(out: &mut Vec<u8>, fence: Fence) {
    out.word(fence.length);
    out.word(fence.commit.0);
}

#[inline]
fn read_fence(input: &mut Input<'_>) -> Parsed<Fence> {
    Ok(Fence { length: input.word()?, commit: CommitId(input.word()?) })
}
