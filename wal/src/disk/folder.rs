//! Directories and files that finish short calls and name themselves in errors.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Access, Directory, Disk, File};
use crate::format::segment_number;
use crate::yielding::give_way;
use crate::{Error, Result};

/// Zeros are written in pieces of this size. The kernel caches a file in units as large as the
/// writes that made it, and a small overwrite costs more the larger its unit.
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
/// Other bulk is written in pieces of this size, which take a few syncs' time at most.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    directory: Arc<dyn Directory>,
    path: Arc<Path>,
}

impl Folder {
    pub(crate) async fn lock(disk: &dyn Disk, path: &Path, create: bool) -> Result<Self> {
        // On an async disk a dropped log closes in the background, so give it a moment.
        let mut patience = if disk.blocks() { 0 } else { 100 };
        loop {
            match disk.lock(path, create).await {
                Err(error) if error.kind() == ErrorKind::WouldBlock && patience > 0 => {
                    patience -= 1;
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                locked => return Self::new(locked, path),
            }
        }
    }

    pub(crate) fn new(locked: io::Result<Box<dyn Directory>>, path: &Path) -> Result<Self> {
        match locked {
            Ok(directory) => Ok(Self { directory: directory.into(), path: path.into() }),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Locked(path.into())),
            Err(error) => Err(failed("open", path, error)),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.directory, &other.directory)
    }

    pub(crate) async fn list(&self) -> Result<Vec<String>> {
        let mut names = self.directory.list().await.map_err(|e| failed("list", &self.path, e))?;
        names.sort();
        Ok(names)
    }

    /// The numbers of the segment files, in order.
    pub(crate) async fn segments(&self) -> Result<Vec<u64>> {
        Ok(self.list().await?.iter().filter_map(|name| segment_number(name)).collect())
    }

    pub(crate) async fn open(&self, name: &str, access: Access) -> Result<Handle> {
        let path = self.path_of(name);
        let file = self.directory.open(name, access).await.map_err(|e| failed("open", &path, e))?;
        Ok(Handle { file, path })
    }

    pub(crate) async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.directory.rename(from, to).await.map_err(|e| failed("rename", &self.path_of(from), e))
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<()> {
        match self.directory.remove(name).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(failed("remove", &self.path_of(name), error))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn sync(&self) -> Result<()> {
        self.directory.sync().await.map_err(|e| Error::io("sync", &*self.path, e))
    }

    pub(crate) async fn free_space(&self) -> Result<u64> {
        self.directory.free_space().await.map_err(|e| failed("measure", &self.path, e))
    }

    pub(crate) async fn unlock(&self) {
        self.directory.unlock().await;
    }
}

/// A descriptor. It has one owner, so two syncs on it cannot overlap.
#[derive(Debug)]
pub(crate) struct Handle {
    file: Box<dyn File>,
    path: PathBuf,
}

impl Handle {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) async fn size(&mut self) -> Result<u64> {
        self.file.size().await.map_err(|e| failed("measure", &self.path, e))
    }

    /// Fills `buffer`, or as much of it as the file has bytes for, and says how much.
    pub(crate) async fn read(&mut self, buffer: &mut [u8], position: u64) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.file.read_at(&mut buffer[done..], position + done as u64).await {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(failed("read", &self.path, error)),
            }
        }
        Ok(done)
    }

    pub(crate) async fn write(&mut self, bytes: &[u8], position: u64) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.write_at(&bytes[done..], position + done as u64).await {
                Ok(0) => return Err(failed("write", &self.path, ErrorKind::WriteZero.into())),
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(failed("write", &self.path, error)),
            }
        }
        Ok(())
    }

    /// As [`write`](Self::write), for bulk work that must not hold up a flush.
    pub(crate) async fn write_gently(&mut self, bytes: &[u8], position: u64) -> Result<()> {
        self.write_pieces(bytes.chunks(PIECE_BYTES), position).await
    }

    pub(crate) async fn write_zeros(&mut self, from: u64, to: u64) -> Result<()> {
        let piece = |at: u64| &ZEROS[..(to - at).min(ZEROS.len() as u64) as usize];
        self.write_pieces((from..to).step_by(ZEROS.len()).map(piece), from).await
    }

    async fn write_pieces(
        &mut self,
        pieces: impl Iterator<Item = &[u8]>,
        start: u64,
    ) -> Result<()> {
        let mut position = start;
        for piece in pieces {
            if position > start {
                give_way();
            }
            self.write(piece, position).await?;
            position += piece.len() as u64;
        }
        Ok(())
    }

    /// Never fails with [`Error::Full`]: whatever the cause, a failed sync must not be retried.
    pub(crate) async fn sync(&mut self) -> Result<()> {
        self.file.sync().await.map_err(|e| Error::io("sync", &self.path, e))
    }
}

fn failed(action: &'static str, path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Error::Full,
        _ => Error::io(action, path, cause),
    }
}
