//! Opening a log: look at everything first, and change nothing unless all of it is sound.

mod root;
mod survey;

use crate::builder::Settings;
use crate::cores::fence::Stage;
use crate::disk::Folder;
use crate::format::stored::{Address, ShardState, Stored};
use crate::format::twin::{Found, Twin};
use crate::format::{Identity, segment_name};
use crate::read::scan::Scanner;
use crate::shard::Segments;
use crate::{Access, Error, Result, moves};
pub(crate) use root::Root;
pub(crate) use survey::Survey;

/// A shard's home, locked and as it was left.
#[derive(Debug)]
pub(crate) struct Located {
    pub(crate) folder: Folder,
    pub(crate) home: Address,
    pub(crate) stored: ShardState,
    found: Found,
    /// Earlier homes that led here, because a move was cut short after its switch.
    left: Vec<(Folder, Found)>,
}

/// A shard that is durable up to `stored.synced` and ready for appends there.
#[derive(Debug)]
pub(crate) struct Recovered {
    pub(crate) folder: Folder,
    pub(crate) home: Address,
    pub(crate) twin: Twin,
    pub(crate) stored: ShardState,
    pub(crate) segments: Segments,
}

pub(crate) async fn recover(root: &Root, settings: &Settings) -> Result<Vec<Recovered>> {
    let mut surveyed = Vec::new();
    for shard in 0..root.shards {
        let located = Located::find(root, shard).await?;
        let survey = Survey::take(&located.folder, &located.stored, settings.verify_bytes).await?;
        surveyed.push((located, survey));
    }
    root.reassert().await?;
    let mut shards = Vec::new();
    for (located, survey) in surveyed {
        shards.push(located.revive(root, survey, settings).await?);
    }
    Ok(shards)
}

impl Located {
    /// Goes where the manifest says, and on from each home that the shard has left.
    pub(crate) async fn find(root: &Root, shard: u32) -> Result<Self> {
        Self::find_from(root, shard, root.home_of(shard).await).await
    }

    pub(crate) async fn find_from(root: &Root, shard: u32, start: (u64, Address)) -> Result<Self> {
        let (mut stay, mut home) = start;
        let (mut left, mut handed_over) = (Vec::new(), None);
        loop {
            let folder = match root.place(&home)?.lock(shard, false).await {
                Err(Error::Io { path, cause, .. })
                    if cause.kind() == std::io::ErrorKind::NotFound =>
                {
                    Err(Error::damaged(path, "the shard is missing"))
                }
                locked => locked,
            }?;
            let (mut stored, found) = ShardState::load(&folder).await?;
            if stored.identity != (Identity { log: root.id, shard }) {
                return Err(ShardState::damaged(&folder, "it belongs to another shard or log"));
            }
            if stored.fence.stage == Stage::Arriving && handed_over == Some(stored.synced) {
                stored.fence.accept(stay);
            }
            match stored.fence.stage {
                stage if stage == Stage::Arriving || stored.fence.stay < stay => {
                    return Err(ShardState::damaged(&folder, "it is a stale copy of the shard"));
                }
                Stage::Left => {
                    (stay, home) = (stored.fence.stay, stored.destination);
                    handed_over = Some(stored.synced);
                    left.push((folder, found));
                }
                _ => {
                    stored.owner = root.take_over(&home, &stored.owner).await?;
                    return Ok(Self { folder, home, stored, found, left });
                }
            }
        }
    }

    /// Makes the states that were read durable, as they must be before anything rests on them.
    pub(crate) async fn reassert(&self) -> Result<Twin> {
        for (folder, found) in &self.left {
            Twin::open(folder, ShardState::NAME, Some(found)).await?;
        }
        Twin::open(&self.folder, ShardState::NAME, Some(&self.found)).await
    }

    /// Makes what the survey found durable, and begins a new life there.
    async fn revive(
        self,
        root: &Root,
        mut survey: Survey,
        settings: &Settings,
    ) -> Result<Recovered> {
        let mut twin = self.reassert().await?;
        let Self { folder, home, mut stored, left, .. } = self;
        for stray in &survey.strays {
            folder.remove(&segment_name(*stray)).await?;
        }
        rewrite(&folder, stored.identity, &survey).await?;
        stored.life = stored.life.wrapping_add(1);
        stored.closed = false;
        stored.synced = survey.end;
        twin.reserve(stored.reserved_bytes()).await?;
        twin.write(&stored.encode()).await?;
        for (earlier, _) in &left {
            moves::remove_segments(earlier, 0..0).await?;
            earlier.unlock().await;
        }
        root.record(stored.identity.shard, stored.fence.stay, &home).await?;
        survey.segments.open_writers(&folder, survey.end.segment, settings.max_flushes).await?;
        Ok(Recovered { folder, home, twin, stored, segments: survey.segments })
    }
}

/// A sync alone would not do: after a failed one, the kernel keeps the pages but calls them clean.
pub(crate) async fn rewrite(folder: &Folder, identity: Identity, survey: &Survey) -> Result<()> {
    let (mut at, mut buffer) = (survey.synced, Vec::new());
    while at.offset < survey.end.offset {
        let limit = survey.segments.limit(at.segment, survey.end);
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
