//! Where a shard can move to.

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use crate::disk::Folder;
use crate::format::shard_name;
use crate::{Directory, Disk, Result};

/// Storage that a shard can move to and live on, such as a directory on another host.
///
/// The shard's handles stay in this process, and its writes, syncs and reads go to the
/// [`Directory`] that the target gives. A failed write or sync there stops the shard as on any disk,
/// so a target across a network should ride out short outages itself.
///
/// If the log's [`Disk`] does not block, neither may the target.
#[async_trait]
pub trait Target: Debug + Send + Sync + 'static {
    /// The name that the log stores, to ask for this target when it is next opened.
    fn name(&self) -> &str;

    /// As [`Disk::lock`], for the target's directory of this name. Once it returns, no call made
    /// through an earlier lock may still take effect, however late it arrives.
    async fn lock(&self, directory: &str, create: bool) -> io::Result<Box<dyn Directory>>;
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Directory(Arc<dyn Disk>, PathBuf),
    Target(Arc<dyn Target>),
}

impl Place {
    pub(crate) async fn lock(&self, shard: u32, create: bool) -> Result<Folder> {
        let name = shard_name(shard);
        match self {
            Self::Directory(disk, path) => Folder::lock(&**disk, &path.join(name), create).await,
            Self::Target(target) => {
                Folder::new(target.lock(&name, create).await, &Path::new(target.name()).join(&name))
            }
        }
    }
}
