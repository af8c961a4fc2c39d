//! The log's own directory: its lock, and the manifest that says where each shard is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use crate::disk::Folder;
use crate::format::stored::{Address, MAX_ADDRESS_BYTES, Manifest, ShardState, Stored};
use crate::format::twin::{Found, Twin};
use crate::format::{Identity, shard_name};
use crate::moves::Place;
use crate::{Builder, Disk, Error, Result, Target};

#[derive(Debug)]
pub(crate) struct Root {
    pub(crate) folder: Folder,
    pub(crate) id: u128,
    pub(crate) shards: u32,
    disk: Arc<dyn Disk>,
    path: PathBuf,
    targets: Vec<Arc<dyn Target>>,
    manifest: Mutex<Manifest>,
}

impl Root {
    /// Takes the lock. It writes only if it is to `create` the log and there is none.
    pub(crate) async fn open(builder: Builder, path: &Path, create: bool) -> Result<Self> {
        let Builder { disk, shards, targets, .. } = builder;
        let path = resolve(&*disk, path)?;
        let folder = Folder::lock(&*disk, &path, create).await?;
        let manifest = match Manifest::find(&folder).await? {
            Some((manifest, _)) if manifest.ready => manifest,
            unfinished => {
                if unfinished.is_none() {
                    check_vacant(&*disk, &path, &folder).await?;
                }
                if !create {
                    return Err(Error::Invalid(format!("{} holds no log", path.display())));
                }
                let unfinished = unfinished.map(|(_, found)| found);
                make(&*disk, &path, &folder, shards.unwrap_or(1), unfinished).await?
            }
        };
        let count = manifest.homes.len();
        if let Some(asked) = shards.filter(|asked| *asked != count) {
            return Err(Error::Invalid(format!("shards is {asked}, but the log has {count}")));
        }
        let (id, shards) = (manifest.id, count as u32);
        Ok(Self { folder, id, shards, disk, path, targets, manifest: manifest.into() })
    }

    pub(crate) async fn home_of(&self, shard: u32) -> (u64, Address) {
        self.manifest.lock().await.homes[shard as usize].clone()
    }

    /// Makes the manifest on disk durable in both copies.
    pub(crate) async fn reassert(&self) -> Result<Twin> {
        let (_, found) = Manifest::load(&self.folder).await?;
        Twin::open(&self.folder, Manifest::NAME, Some(&found)).await
    }

    /// Records a shard's home, unless that is what the manifest says already.
    pub(crate) async fn record(&self, shard: u32, stay: u64, home: &Address) -> Result<()> {
        let mut manifest = self.manifest.lock().await;
        if manifest.homes[shard as usize].1 == *home {
            return Ok(());
        }
        let mut changed = manifest.clone();
        changed.homes[shard as usize] = (stay, home.clone());
        self.reassert().await?.write(&changed.encode()).await?;
        *manifest = changed;
        Ok(())
    }

    pub(crate) fn place(&self, address: &Address) -> Result<Place> {
        let on_disk = |path| Ok(Place::Directory(self.disk.clone(), path));
        match address {
            Address::Inside => on_disk(self.path.clone()),
            Address::Directory(path) => on_disk(path.into()),
            Address::Target(name) => {
                let target = self.targets.iter().find(|target| target.name() == name);
                target.cloned().map(Place::Target).ok_or_else(|| {
                    Error::Invalid(format!("a shard is at target {name:?}, which was not given"))
                })
            }
        }
    }

    /// The address by which a later opening will find `directory`.
    pub(crate) fn address_of(&self, directory: &Path) -> Result<Address> {
        let path = resolve(&*self.disk, directory)?;
        match path.to_str().filter(|text| text.len() <= MAX_ADDRESS_BYTES) {
            _ if path == self.path => Ok(Address::Inside),
            Some(text) => Ok(Address::Directory(text.into())),
            None => Err(Error::Invalid(format!(
                "{} is not UTF-8 of at most {MAX_ADDRESS_BYTES} bytes",
                path.display()
            ))),
        }
    }
}

/// One spelling for each directory, whatever the working directory becomes.
fn resolve(disk: &dyn Disk, path: &Path) -> Result<PathBuf> {
    let absolute = if disk.blocks() { std::path::absolute(path) } else { Ok(path.into()) };
    Ok(absolute.map_err(|cause| Error::io("resolve", path, cause))?.components().collect())
}

/// Without a manifest, anything that looks like a shard is someone's data.
async fn check_vacant(disk: &dyn Disk, path: &Path, folder: &Folder) -> Result<()> {
    let has_shard = match Folder::lock(disk, &path.join(shard_name(0)), false).await {
        Err(error) if error.is_not_found() => false,
        locked => locked.map(|_| true)?,
    };
    if has_shard || folder.list().await?.iter().any(|name| name.starts_with("shard-")) {
        return Err(Manifest::lost(folder));
    }
    match ShardState::find(folder).await? {
        Some(_) => Err(Error::Invalid(format!("{} is one shard, not a log", path.display()))),
        None => Ok(()),
    }
}

/// The manifest is written before the shards and marked ready after them, so that a creation cut
/// short can be told from a log that has lost files.
async fn make(
    disk: &dyn Disk,
    path: &Path,
    folder: &Folder,
    shards: usize,
    unfinished: Option<Found>,
) -> Result<Manifest> {
    let homes = vec![(0, Address::Inside); shards];
    let mut manifest = Manifest { id: disk.unique_id(), ready: false, homes };
    let mut twin = Twin::open(folder, Manifest::NAME, unfinished.as_ref()).await?;
    // With room for every shard's address, since a full disk is the usual reason to move them.
    twin.reserve(manifest.encode().len() + shards * MAX_ADDRESS_BYTES).await?;
    twin.write(&manifest.encode()).await?;
    for shard in 0..shards as u32 {
        let home = Folder::lock(disk, &path.join(shard_name(shard)), true).await?;
        let identity = Identity { log: manifest.id, shard };
        let stored = ShardState { identity, closed: true, ..ShardState::default() };
        let found = Twin::find(&home, ShardState::NAME).await?;
        let mut state = Twin::open(&home, ShardState::NAME, found.as_ref()).await?;
        state.reserve(stored.reserved_bytes()).await?;
        state.write(&stored.encode()).await?;
        home.unlock().await;
    }
    manifest.ready = true;
    twin.write(&manifest.encode()).await?;
    Ok(manifest)
}
