//! Opening a log: look at everything first, and change nothing unless all of it is sound.

mod survey;

use std::path::Path;

use crate::builder::Settings;
use crate::disk::Folder;
use crate::format::stored::{Address, Manifest, ShardState, Stored};
use crate::format::twin::{Found, Twin};
use crate::format::{Identity, segment_name, shard_name};
use crate::read::scan::{Limit, Scanner};
use crate::shard::Segments;
use crate::{Access, Builder, Error, Result};
use survey::Survey;

/// The log's own directory.
#[derive(Debug)]
pub(crate) struct Root {
    pub(crate) folder: Folder,
}

/// A shard that is durable up to `stored.synced` and ready for appends there.
#[derive(Debug)]
pub(crate) struct Recovered {
    pub(crate) folder: Folder,
    pub(crate) twin: Twin,
    pub(crate) stored: ShardState,
    pub(crate) segments: Segments,
}

pub(crate) async fn open(builder: &Builder, path: &Path) -> Result<(Root, Vec<Recovered>)> {
    let folder = Folder::lock(&*builder.disk, path, true).await?;
    let (manifest, found) = match Manifest::find(&folder).await? {
        Some(ready @ (Manifest { ready: true, .. }, _)) => ready,
        unfinished => create(builder, path, &folder, unfinished.map(|(_, found)| found)).await?,
    };
    let count = manifest.homes.len();
    if let Some(asked) = builder.shards.filter(|asked| *asked != count) {
        return Err(Error::Invalid(format!("shards is {asked}, but the log has {count}")));
    }
    let mut surveyed = Vec::new();
    for shard in 0..count as u32 {
        let home = path.join(shard_name(shard));
        let home = match Folder::lock(&*builder.disk, &home, false).await {
            Err(error) if error.is_not_found() => Err(Error::damaged(home, "the shard is missing")),
            locked => locked,
        }?;
        let (stored, found) = ShardState::load(&home).await?;
        if stored.identity != (Identity { log: manifest.id, shard }) {
            return Err(ShardState::damaged(&home, "it belongs to another shard or log"));
        }
        let survey = Survey::take(&home, &stored, builder.settings.verify_bytes).await?;
        surveyed.push((home, stored, found, survey));
    }
    Twin::open(&folder, Manifest::NAME, Some(&found)).await?;
    let mut shards = Vec::new();
    for (home, stored, found, survey) in surveyed {
        shards.push(revive(home, stored, &found, survey, &builder.settings).await?);
    }
    Ok((Root { folder }, shards))
}

/// The manifest is written before the shards and marked ready after them, so that a creation cut
/// short can be told from a log that has lost files.
async fn create(
    builder: &Builder,
    path: &Path,
    folder: &Folder,
    unfinished: Option<Found>,
) -> Result<(Manifest, Found)> {
    let disk = &*builder.disk;
    if unfinished.is_none() {
        match Folder::lock(disk, &path.join(shard_name(0)), false).await {
            Err(error) if error.is_not_found() => {}
            other => return Err(other.err().unwrap_or_else(|| Manifest::lost(folder))),
        }
        if ShardState::find(folder).await?.is_some() {
            return Err(Error::Invalid(format!("{} is one shard, not a log", path.display())));
        }
    }
    let homes = vec![(0, Address::Inside); builder.shards.unwrap_or(1)];
    let mut manifest = Manifest { id: disk.unique_id(), ready: false, homes };
    let mut twin = Twin::open(folder, Manifest::NAME, unfinished.as_ref()).await?;
    twin.write(&manifest.encode()).await?;
    for shard in 0..manifest.homes.len() as u32 {
        let home = Folder::lock(disk, &path.join(shard_name(shard)), true).await?;
        let identity = Identity { log: manifest.id, shard };
        let stored = ShardState { identity, closed: true, ..ShardState::default() };
        let mut state = Twin::open(&home, ShardState::NAME, None).await?;
        state.reserve(stored.reserved_bytes()).await?;
        state.write(&stored.encode()).await?;
        home.unlock().await;
    }
    manifest.ready = true;
    twin.write(&manifest.encode()).await?;
    Manifest::load(folder).await
}

/// Makes what the survey found durable, and begins a new life there.
async fn revive(
    folder: Folder,
    mut stored: ShardState,
    found: &Found,
    mut survey: Survey,
    settings: &Settings,
) -> Result<Recovered> {
    // First, since it may be this state that makes the strays dispensable.
    let mut twin = Twin::open(&folder, ShardState::NAME, Some(found)).await?;
    for stray in &survey.strays {
        folder.remove(&segment_name(*stray)).await?;
    }
    rewrite(&folder, stored.identity, &survey).await?;
    stored.life += 1;
    stored.closed = false;
    stored.synced = survey.end;
    twin.reserve(stored.reserved_bytes()).await?;
    twin.write(&stored.encode()).await?;
    survey.segments.open_writers(&folder, survey.end.segment, settings.max_flushes).await?;
    Ok(Recovered { folder, twin, stored, segments: survey.segments })
}

/// A sync alone would not do: after a failed one, the kernel keeps the pages but calls them clean.
async fn rewrite(folder: &Folder, identity: Identity, survey: &Survey) -> Result<()> {
    let (mut at, mut buffer) = (survey.synced, Vec::new());
    while at.offset < survey.end.offset {
        let limit: Limit = survey.segments.limit(at.segment, survey.end);
        let mut scanner = Scanner::open(folder, identity, at.segment, Access::Write).await?;
        while at.offset < limit.offset {
            let run = scanner.read(at, limit, &mut buffer).await?;
            scanner.file.write(&buffer[..run.bytes()], at.position).await?;
            at = run.end;
        }
        scanner.file.sync().await?;
        at = at.next_segment();
    }
    Ok(())
}
