//! The names that a write carries: its key and its id.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use smallvec::SmallVec;
use smol_str::{SmolStr, ToSmolStr};

use crate::limits::MAX_KEY_BYTES;
use crate::{Error, Part};

/// Names one log and its state: an account, a stock item, a stream.
///
/// Any text of up to [`MAX_KEY_BYTES`] is a key. Keys are compared
/// and ordered byte by byte, and are cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(SmolStr);

impl Key {
    /// The key's text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.len() > MAX_KEY_BYTES {
            return Err(Error::TooLarge { part: Part::Key, limit: MAX_KEY_BYTES });
        }
        Ok(())
    }
}

impl Deref for Key {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Key {
    #[inline]
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Key {
    #[inline]
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&String> for Key {
    fn from(text: &String) -> Self {
        Self(text.into())
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Self {
        key.clone()
    }
}

/// The number's decimal text, so `7` and `"7"` are one key.
impl From<u64> for Key {
    fn from(number: u64) -> Self {
        Self(number.to_smolstr())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one input within its key. An input sent again with the same id is not applied again.
///
/// An id is 1 to [`MAX_ID_BYTES`](crate::limits::MAX_ID_BYTES) bytes, text or not.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(SmallVec<u8, INLINE_ID_BYTES>);

/// Holds a UUID's text without an allocation.
const INLINE_ID_BYTES: usize = 40;

impl InputId {
    /// The id's bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The id's text, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }
}

// `SmallVec`'s own `clone` copies byte by byte.
impl Clone for InputId {
    #[inline]
    fn clone(&self) -> Self {
        self.as_bytes().into()
    }
}

impl From<&[u8]> for InputId {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from(bytes))
    }
}

impl<const N: usize> From<[u8; N]> for InputId {
    fn from(bytes: [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl From<Vec<u8>> for InputId {
    fn from(bytes: Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&str> for InputId {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for InputId {
    fn from(text: String) -> Self {
        text.as_bytes().into()
    }
}

impl From<&String> for InputId {
    fn from(text: &String) -> Self {
        text.as_bytes().into()
    }
}

/// The number's decimal text, so `7` and `"7"` are one id.
impl From<u64> for InputId {
    fn from(number: u64) -> Self {
        number.to_smolstr().as_str().into()
    }
}

/// The id's text, or its bytes with escapes if it is not text.
impl fmt::Display for InputId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(text) => text.fmt(f),
            None => self.0.escape_ascii().fmt(f),
        }
    }
}

impl fmt::Debug for InputId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}
