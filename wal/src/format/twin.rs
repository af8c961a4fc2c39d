//! A small value kept in two files that are overwritten in place, one after the other.
//!
//! A crash tears at most one copy, and a value counts only once both hold it, so losing either
//! copy later loses nothing. Unlike a rename, an overwrite needs no free space.

use bytes::{Buf, BufMut};

use crate::disk::{Folder, Handle};
use crate::{Access, Error, Result};

const MAGIC: &[u8; 8] = b"FERRYWAL";
const VERSION: u32 = 1;
const ENVELOPE_BYTES: usize = 28;
const BLOCK_BYTES: u64 = 4096;
/// Above any value that the limits on shards, cursors and addresses allow.
const MAX_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub(crate) struct Twin {
    copies: [Handle; 2],
    generation: u64,
    capacity: u64,
}

/// The newer of the copies that are whole.
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) value: Vec<u8>,
    generation: u64,
    copy: usize,
}

impl Twin {
    /// Changes nothing. `None` if neither copy is whole.
    pub(crate) async fn find(folder: &Folder, name: &str) -> Result<Option<Found>> {
        let mut newest: Option<Found> = None;
        for (copy, name) in names(name).iter().enumerate() {
            let mut file = match folder.open(name, Access::Read).await {
                Err(error) if error.is_not_found() => continue,
                opened => opened?,
            };
            let mut bytes = vec![0; file.size().await?.min(MAX_BYTES) as usize];
            file.read(&mut bytes, 0).await?;
            let Some((version, generation, value)) = unwrap(&bytes) else { continue };
            if version > VERSION {
                return Err(Error::NewerFormat { file: file.path().into(), version });
            }
            if newest.as_ref().is_none_or(|other| other.generation < generation) {
                newest = Some(Found { value: value.to_vec(), generation, copy });
            }
        }
        Ok(newest)
    }

    /// Opens both copies for writing, and makes what was `found` durable in both.
    pub(crate) async fn open(folder: &Folder, name: &str, found: Option<&Found>) -> Result<Self> {
        let [a, b] = names(name);
        let mut copies =
            [folder.open(&a, Access::Create).await?, folder.open(&b, Access::Create).await?];
        folder.sync().await?;
        let capacity = copies[0].size().await?.min(copies[1].size().await?);
        if let Some(found) = found {
            // The copy that was read may be only in the cache. Writing it the same bytes cannot
            // tear it, and it must be durable before the other is put at risk.
            let bytes = wrap(found.generation, &found.value);
            for copy in [found.copy, 1 - found.copy] {
                copies[copy].write(&bytes, 0).await?;
                copies[copy].sync().await?;
            }
        }
        Ok(Self { copies, generation: found.map_or(0, |found| found.generation), capacity })
    }

    /// Secures the space for a value of this size.
    pub(crate) async fn reserve(&mut self, value_bytes: usize) -> Result<()> {
        let capacity = ((ENVELOPE_BYTES + value_bytes) as u64).next_multiple_of(BLOCK_BYTES);
        if capacity > self.capacity {
            for copy in &mut self.copies {
                let size = copy.size().await?;
                copy.write_zeros(size, capacity).await?;
            }
            self.capacity = capacity;
        }
        Ok(())
    }

    /// After a failure the value may be either, and the twin must be opened anew before it is
    /// written again.
    pub(crate) async fn write(&mut self, value: &[u8]) -> Result<()> {
        self.generation += 1;
        let bytes = wrap(self.generation, value);
        for copy in &mut self.copies {
            copy.write(&bytes, 0).await?;
            copy.sync().await?;
        }
        Ok(())
    }
}

pub(crate) fn names(name: &str) -> [String; 2] {
    [format!("{name}.a"), format!("{name}.b")]
}

fn wrap(generation: u64, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ENVELOPE_BYTES + value.len());
    bytes.put_slice(MAGIC);
    bytes.put_u32_le(VERSION);
    bytes.put_u32_le(value.len() as u32);
    bytes.put_u64_le(generation);
    bytes.put_slice(value);
    bytes.put_u32_le(crc32fast::hash(&bytes));
    bytes
}

/// The version, generation and value of a whole copy.
pub(super) fn unwrap(bytes: &[u8]) -> Option<(u32, u64, &[u8])> {
    let mut rest = bytes.strip_prefix(MAGIC)?;
    let version = rest.try_get_u32_le().ok()?;
    let length = rest.try_get_u32_le().ok()?;
    let generation = rest.try_get_u64_le().ok()?;
    let (value, mut rest) = rest.split_at_checked(length as usize)?;
    let checked = &bytes[..bytes.len() - rest.len()];
    let whole = rest.try_get_u32_le().ok()? == crc32fast::hash(checked);
    whole.then_some((version, generation, value))
}
