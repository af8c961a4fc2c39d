//! Buffers to encode into.

use bytes::Bytes;

/// Up to this size, copying a buffer is cheaper than having the allocator resize it.
const SMALL_BYTES: usize = 512;

/// Room for that many values of the usual size.
#[inline]
pub fn buffer(values: usize) -> Vec<u8> {
    Vec::with_capacity(SMALL_BYTES.max(values * 32))
}

/// Gives up the spare room, since caches and stores count only the length.
#[inline]
pub fn exact(buffer: Vec<u8>) -> Bytes {
    match buffer.len() {
        ..=SMALL_BYTES => Bytes::copy_from_slice(&buffer),
        _ => buffer.into_boxed_slice().into(),
    }
}
