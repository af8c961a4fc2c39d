//! Numbers and byte strings.

use crate::embedded::error::{Error, Result};
use crate::{CommitId, Fence};

/// Appends values to a buffer.
pub(crate) trait Output {
    /// Seven bits a byte, lowest first.
    fn number(&mut self, number: u64);
    /// Eight bytes, lowest first.
    fn word(&mut self, word: u64);
    /// A length, then the bytes.
    fn bytes(&mut self, bytes: &[u8]);
    /// A length, then the commit unless the fence is the start.
    fn fence(&mut self, fence: Fence);
}

impl Output for Vec<u8> {
    #[inline]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline]
    fn word(&mut self, word: u64) {
        self.extend_from_slice(&word.to_le_bytes());
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn fence(&mut self, fence: Fence) {
        let named = fence.commit != CommitId(0);
        self.number(fence.length << 1 | u64::from(named));
        if named {
            self.word(fence.commit.0);
        }
    }
}

/// Takes what [`Output`] wrote off the front of a slice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

/// Stored bytes that this format cannot have written. Small, so that decoding stays in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

pub(crate) type Parsed<T> = Result<T, Malformed>;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::damaged("stored bytes do not decode")
    }
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Parsed<u8> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn number(&mut self) -> Parsed<u64> {
        let (mut number, mut shift) = (0, 0);
        while shift < u64::BITS {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
        Err(Malformed)
    }

    #[inline]
    pub(crate) fn word(&mut self) -> Parsed<u64> {
        let (word, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    #[inline]
    pub(crate) fn take(&mut self, length: u64) -> Parsed<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).map_err(|_| Malformed)?).ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Parsed<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    #[inline]
    pub(crate) fn text(&mut self) -> Parsed<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    #[inline]
    pub(crate) fn fence(&mut self) -> Parsed<Fence> {
        let tagged = self.number()?;
        let commit = CommitId(if tagged & 1 == 1 { self.word()? } else { 0 });
        Ok(Fence { length: tagged >> 1, commit })
    }
}
