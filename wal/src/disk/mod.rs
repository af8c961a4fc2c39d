//! What the log asks of a disk.

mod folder;
mod os;

use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use async_trait::async_trait;

pub(crate) use folder::{Folder, Handle};
pub use os::OsDisk;

/// Storage for a log. Implement it with [`async_trait`](https://docs.rs/async-trait).
#[async_trait]
pub trait Disk: Debug + Send + Sync + 'static {
    /// Whether calls block the thread that polls them. If so, the log polls them on threads of its
    /// own; if not, on tasks of the tokio runtime that opened it.
    fn blocks(&self) -> bool;

    /// Takes a directory for this caller alone, until it is unlocked or dropped. With `create`,
    /// the directory durably exists once this returns.
    ///
    /// # Errors
    /// [`WouldBlock`](io::ErrorKind::WouldBlock) if someone else has it, and
    /// [`NotFound`](io::ErrorKind::NotFound) if it is absent.
    async fn lock(&self, path: &Path, create: bool) -> io::Result<Box<dyn Directory>>;

    /// A name for a new log that no other has. A simulation takes it from its seed.
    fn unique_id(&self) -> u128 {
        let keyed = RandomState::new();
        u128::from(keyed.hash_one(0)) << 64 | u128::from(keyed.hash_one(1))
    }
}

/// A locked directory. A crash may undo any change to its entries made since the last sync.
#[async_trait]
pub trait Directory: Debug + Send + Sync + 'static {
    /// The names of its files, in any order.
    async fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a new descriptor on a file.
    async fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames a file atomically, replacing any that has the new name.
    async fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    async fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the entries durable.
    async fn sync(&self) -> io::Result<()>;
    /// How many more bytes can be stored here.
    async fn free_space(&self) -> io::Result<u64>;
    /// Lets someone else take the directory.
    async fn unlock(&self);
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading a file that exists.
    Read,
    /// Reading and writing a file that exists.
    Write,
    /// Reading and writing a file, which is made if absent and otherwise keeps its bytes.
    Create,
}

/// One descriptor on a file. A crash may undo any sector written since the last sync.
#[async_trait]
pub trait File: Debug + Send + Sync + 'static {
    /// The file's size in bytes.
    async fn size(&mut self) -> io::Result<u64>;
    /// Reads some bytes and says how many; 0 means the end of the file.
    async fn read_at(&mut self, buffer: &mut [u8], position: u64) -> io::Result<usize>;
    /// Writes some of the bytes and says how many.
    async fn write_at(&mut self, bytes: &[u8], position: u64) -> io::Result<usize>;
    /// Makes the size, and all that this descriptor wrote, durable.
    async fn sync(&mut self) -> io::Result<()>;
}
