//! The log's own directory: its lock, and the manifest that says where each shard is.

use std::path::{Component, Path, PathBuf};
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
            Address::Directory(path) if self.disk.blocks() => on_disk(self.path.join(path)),
            Address::Directory(path) => on_disk(path.into()),
            Address::Target(name) => {
                let target = self.targets.iter().find(|target| target.name() == name);
                target.cloned().map(Place::Target).ok_or_else(|| {
                    Error::Invalid(format!("a shard is at target {name:?}, which was not given"))
                })
            }
        }
    }

    /// What a home at `address` records as its owner; nothing if it is under this directory.
    pub(crate) fn claim_on(&self, address: &Address) -> Result<String> {
        match address {
            Address::Inside => Ok(String::new()),
            Address::Directory(path) if self.disk.blocks() && Path::new(path).is_relative() => {
                Ok(String::new())
            }
            _ => storable(&self.path),
        }
    }

    /// The same for a home that `owner` has claimed. A log that was renamed keeps its shards, but a
    /// copy of its directory must not write to the original's.
    pub(crate) async fn take_over(&self, home: &Address, owner: &str) -> Result<String> {
        let claim = self.claim_on(home)?;
        if claim.is_empty() || owner.is_empty() || claim == owner {
            return Ok(claim);
        }
        let is_owned = match Folder::lock(&*self.disk, owner.as_ref(), false).await {
            Err(error) if error.is_not_found() => false,
            Err(Error::Locked(_)) => true,
            other => Manifest::find(&other?).await?.is_some_and(|(it, _)| it.id == self.id),
        };
        if is_owned {
            return Err(Error::Invalid(format!(
                "the shard in {home} belongs to the log in {owner}, of which {claim} is a copy"
            )));
        }
        Ok(claim)
    }

    /// The address by which a later opening will find `directory`.
    pub(crate) fn address_of(&self, directory: &Path) -> Result<Address> {
        let path = resolve(&*self.disk, directory)?;
        // Relative if it is under the log's directory, so that the two can be renamed together.
        let within = path.strip_prefix(&self.path).ok().filter(|_| self.disk.blocks());
        if path == self.path {
            return Ok(Address::Inside);
        }
        storable(within.unwrap_or(&path)).map(Address::Directory)
    }
}

fn storable(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| text.len() <= MAX_ADDRESS_BYTES);
    text.map(Into::into).ok_or_else(|| {
        let path = path.display();
        Error::Invalid(format!("{path} is not UTF-8 of at most {MAX_ADDRESS_BYTES} bytes"))
    })
}

/// One spelling for each directory, which depends on no working directory or link, though the
/// directory may not exist yet.
fn resolve(disk: &dyn Disk, path: &Path) -> Result<PathBuf> {
    if !disk.blocks() {
        return Ok(path.components().collect());
    }
    let absolute = std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?;
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            Component::Normal(name) => {
                resolved.push(name);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
            root => resolved.push(root),
        }
    }
    Ok(resolved)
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
