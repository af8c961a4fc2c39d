//! How states, inputs, outcomes and view values become bytes.
//!
//! The encoding is MessagePack with named fields. It describes itself, so a type can gain a field
//! marked `#[serde(default)]` or lose one, and it is exact for floats, bytes and maps with any key.

pub(crate) mod buffer;
mod survey;

use std::io;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::buffer::{buffer, exact};
use self::survey::survey;
use crate::error::{Error, Part, catch_panic};
use crate::limits::{MAX_INPUT_BYTES, MAX_STATE_BYTES};

/// A type that can be stored: `#[derive(Serialize, Deserialize, PartialEq)]` is enough.
///
/// `PartialEq` tells a resend from a mismatch, and lets every value be checked to read back as it
/// was before it is stored.
pub trait Value: Serialize + DeserializeOwned + PartialEq + Send + 'static {}

impl<T: Serialize + DeserializeOwned + PartialEq + Send + 'static> Value for T {}

/// Encodes a state or a view's value.
///
/// # Errors
///
/// [`Error::TooLarge`] past [`MAX_STATE_BYTES`]. [`Error::Unencodable`] if the value cannot be
/// encoded or would not read back equal.
pub fn encode<T: Value>(value: &T) -> Result<Bytes, Error> {
    let mut bytes = buffer(1);
    encode_onto(&mut bytes, value)?;
    Ok(exact(bytes))
}

/// As [`encode`], at the end of `bytes`.
///
/// # Errors
///
/// As for [`encode`]. Part of the value may then have been added.
pub fn encode_onto<T: Value>(bytes: &mut Vec<u8>, value: &T) -> Result<(), Error> {
    append(bytes, value, Part::State, MAX_STATE_BYTES)
}

/// Decodes what [`encode`] made.
///
/// # Errors
///
/// [`Error::Undecodable`] if the bytes are not a `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    read(bytes).map_err(|cause| Error::Undecodable { position: None, cause: cause.into() })
}

/// MessagePack's mark for an array of two: a payload is `[input, outcome]`.
const PAIR: u8 = 0x92;

/// Starts an entry's payload.
pub(crate) fn append_input<I: Value>(bytes: &mut Vec<u8>, input: &I) -> Result<(), Error> {
    bytes.push(PAIR);
    append(bytes, input, Part::Input, MAX_INPUT_BYTES)
}

/// Ends an entry's payload.
pub(crate) fn append_outcome<O: Value>(bytes: &mut Vec<u8>, outcome: &O) -> Result<(), Error> {
    append(bytes, outcome, Part::Outcome, MAX_INPUT_BYTES)
}

pub(crate) fn decode_payload<I: Value, O: Value>(
    payload: &[u8],
    position: u64,
) -> Result<(I, O), Error> {
    read(payload)
        .map_err(|cause| Error::Undecodable { position: Some(position), cause: cause.into() })
}

/// Whether two inputs have the same content. Digests are compared where `==` cannot tell, which
/// is when they hold a NaN.
pub(crate) fn same<I: Value>(first: &I, again: &I) -> bool {
    let compare = || first == again || (holds_nan(first) && survey(first) == survey(again));
    catch_panic(compare).unwrap_or(false)
}

#[expect(clippy::eq_op, reason = "only a NaN makes a value differ from itself")]
fn holds_nan<T: PartialEq>(value: &T) -> bool {
    value != value
}

/// Encodes, then reads back: a value that is stored wrongly, or cannot be read, is lost for good.
fn append<T: Value>(bytes: &mut Vec<u8>, value: &T, part: Part, limit: usize) -> Result<(), Error> {
    let start = bytes.len();
    let mut sink = Limited { bytes, room: Some(limit) };
    let written = catch_panic(|| {
        survey(value).map_err(|error| error.to_string())?;
        // The readable forms, since serde expects those inside tagged enums and flattened structs.
        let mut serializer =
            rmp_serde::Serializer::new(&mut sink).with_struct_map().with_human_readable();
        value.serialize(&mut serializer).map_err(|error| error.to_string())?;
        let stored: T = read(&sink.bytes[start..])
            .map_err(|cause| format!("it would not read back: {cause}"))?;
        if stored == *value || holds_nan(value) {
            return Ok(());
        }
        Err("it would read back as another value (does `==` see a skipped field?)".to_owned())
    });
    written.flatten().map_err(|cause| match sink.room {
        None => Error::TooLarge { part, limit },
        Some(_) => Error::Unencodable { part, cause: cause.into() },
    })
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    catch_panic(|| T::deserialize(&mut deserializer).map_err(|error| error.to_string())).flatten()
}

/// Stops an oversized value at the limit, rather than after encoding all of it.
struct Limited<'a> {
    bytes: &'a mut Vec<u8>,
    /// `None` once the limit was passed.
    room: Option<usize>,
}

impl io::Write for Limited<'_> {
    #[inline]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.write_all(data).map(|()| data.len())
    }

    #[inline]
    fn write_all(&mut self, data: &[u8]) -> io::Result<()> {
        self.room = self.room.and_then(|room| room.checked_sub(data.len()));
        self.room.ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
