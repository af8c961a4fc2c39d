//! The operating system's files.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{Access, Directory, Disk, File};
use crate::yielding::give_way;

const FREED_AT_ONCE: u64 = 2 << 20;
const READ_ONLY: [io::ErrorKind; 2] =
    [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem];

/// The operating system's file system: the default [`Disk`]. Its calls block.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsDisk;

#[async_trait]
impl Disk for OsDisk {
    fn blocks(&self) -> bool {
        true
    }

    async fn lock(&self, path: &Path, create: bool) -> io::Result<Box<dyn Directory>> {
        // The process may change its working directory while the log is open.
        let path = std::path::absolute(path)?;
        if create {
            create_durably(&path)?;
        }
        // The directory's lock cannot be deleted, and the file's reaches the other hosts of a share.
        let entries = cfg!(unix).then(|| fs::File::open(&path)).transpose()?;
        let mut directory = OsDirectory { path, lock: None, entries };
        directory.entries.iter().try_for_each(fs::File::try_lock)?;
        directory.lock = match options(Access::Create).open(directory.path.join("lock")) {
            // One who may only read, such as `ferry-wal verify` on a snapshot.
            Err(error) if cfg!(unix) && READ_ONLY.contains(&error.kind()) => None,
            lock => Some(lock?),
        };
        directory.lock.iter().try_for_each(fs::File::try_lock)?;
        Ok(Box::new(directory))
    }
}

fn create_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    if !parent.is_dir() {
        create_durably(parent)?;
    }
    fs::create_dir_all(path)?;
    // Also when it was there already, since whoever made it may have died before this sync.
    match cfg!(unix).then(|| fs::File::open(parent)) {
        // A service is often given a directory inside one that it may not read.
        Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        Some(parent) => parent?.sync_all(),
        None => Ok(()),
    }
}

/// Gives a removed file's blocks back a few at a time. All at once, that can occupy the core and
/// the device for as long as fifty syncs.
fn free_gently(file: &fs::File) -> io::Result<()> {
    let metadata = file.metadata()?;
    #[cfg(unix)]
    let has_no_name = std::os::unix::fs::MetadataExt::nlink(&metadata) == 0;
    #[cfg(not(unix))]
    let has_no_name = false;

    let mut size = metadata.len();
    while has_no_name && size > FREED_AT_ONCE {
        size -= FREED_AT_ONCE;
        file.set_len(size)?;
        give_way();
    }
    Ok(())
}

fn options(access: Access) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(access != Access::Read).create(access == Access::Create);
    options
}

#[derive(Debug)]
struct OsDirectory {
    path: PathBuf,
    lock: Option<fs::File>,
    /// Windows cannot sync a directory; NTFS journals its entries.
    entries: Option<fs::File>,
}

#[async_trait]
impl Directory for OsDirectory {
    async fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    async fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        Ok(Box::new(OsFile(options(access).open(self.path.join(name))?)))
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        let file = options(Access::Write).open(&path);
        fs::remove_file(path)?;
        // The file is gone whether or not this works.
        let _ = file.and_then(|file| free_gently(&file));
        Ok(())
    }

    async fn sync(&self) -> io::Result<()> {
        self.entries.as_ref().map_or(Ok(()), fs::File::sync_all)
    }

    async fn free_space(&self) -> io::Result<u64> {
        fs4::available_space(&self.path)
    }

    async fn unlock(&self) {
        self.release();
    }
}

impl OsDirectory {
    fn release(&self) {
        // If this fails, closing the descriptor releases the lock a little later.
        self.lock.iter().chain(&self.entries).for_each(|file| _ = file.unlock());
    }
}

impl Drop for OsDirectory {
    /// A child process that is being spawned shares the descriptors, so closing them is not enough.
    fn drop(&mut self) {
        self.release();
    }
}

/// Each has a descriptor of its own, so it can seek, which every system offers alike.
#[derive(Debug)]
struct OsFile(fs::File);

#[async_trait]
impl File for OsFile {
    async fn size(&mut self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    async fn read_at(&mut self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.0.seek(SeekFrom::Start(position))?;
        self.0.read(buffer)
    }

    async fn write_at(&mut self, bytes: &[u8], position: u64) -> io::Result<usize> {
        self.0.seek(SeekFrom::Start(position))?;
        self.0.write(bytes)
    }

    async fn sync(&mut self) -> io::Result<()> {
        self.0.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_a_file_spares_its_hard_links() {
        let home = tempfile::tempdir().unwrap();
        let (file, link) = (home.path().join("file"), home.path().join("link"));
        fs::File::create(&file).unwrap().set_len(3 * FREED_AT_ONCE).unwrap();
        fs::hard_link(&file, &link).unwrap();
        let directory = pollster::block_on(OsDisk.lock(home.path(), false)).unwrap();
        pollster::block_on(directory.remove("file")).unwrap();
        assert!(!file.exists());
        assert_eq!(fs::metadata(link).unwrap().len(), 3 * FREED_AT_ONCE);
    }
}
