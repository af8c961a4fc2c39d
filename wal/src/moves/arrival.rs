//! The target's side of a move: its files, and its record of how much they hold.

use tokio::task::JoinHandle;

use crate::cores::fence::{Fence, Stage};
use crate::cores::resume::{Holding, Resume, resume};
use crate::disk::{Folder, Handle};
use crate::executor::{self, Executor};
use crate::format::stored::{Address, ShardState, Stored};
use crate::format::twin::Twin;
use crate::format::{Point, segment_name};
use crate::shard::{Segment, Segments};
use crate::{Access, Error, Result};

/// Each write is synced while the next is made, and no later, so that appends to the same device
/// never queue behind much.
#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) folder: Folder,
    twin: Twin,
    /// What its state file says.
    pub(super) stored: ShardState,
    pub(super) segments: Segments,
    open: Option<(u64, Handle)>,
    /// The sync of the last write, which has that descriptor meanwhile.
    syncing: Option<JoinHandle<Result<(u64, Handle)>>>,
}

/// A target that has taken the switch.
pub(super) struct Home {
    pub(super) folder: Folder,
    pub(super) twin: Twin,
    pub(super) stored: ShardState,
    pub(super) segments: Segments,
}

fn holding(stored: &ShardState) -> Holding {
    Holding { fence: stored.fence, oldest_segment: stored.live.start, end: stored.synced }
}

impl Arrival {
    /// Takes up what an earlier attempt at this move left in `folder`, or else starts at `start`.
    pub(super) async fn open(folder: Folder, source: &ShardState, start: Point) -> Result<Self> {
        let refuse =
            |why: &str| Err(Error::NotMoved(format!("{}: {why}", folder.path().display())));
        let (held, found) = ShardState::find(&folder).await?.unzip();
        let numbers = folder.segments().await?;
        let present = |number| numbers.binary_search(&number).is_ok();
        let is_foreign = match &held {
            Some(held) => held.identity != source.identity,
            None => !numbers.is_empty(),
        };
        if is_foreign {
            return refuse("the target holds another log's data");
        }
        let resumed = match resume(holding(source), held.as_ref().map(holding)) {
            Resume::Refuse(why) => return refuse(why),
            Resume::At(_) => held.filter(|held| held.live.clone().all(present)),
            Resume::Rebuild => None,
        };
        let mut twin = Twin::open(&folder, ShardState::NAME, found.as_ref()).await?;
        twin.reserve(source.reserved_bytes()).await?;
        let fence = Fence { stay: source.fence.stay, stage: Stage::Arriving };
        let stored = ShardState { identity: source.identity, fence, ..ShardState::default() };
        let segments = Segments::new(start.segment);
        let mut arrival = Self { folder, twin, stored, segments, open: None, syncing: None };
        match resumed {
            Some(held) => arrival.adopt(held).await?,
            None => arrival.rebuild(start).await?,
        }
        Ok(arrival)
    }

    async fn adopt(&mut self, held: ShardState) -> Result<()> {
        self.stored = held;
        super::remove_segments(&self.folder, self.stored.live.clone()).await?;
        self.segments = Segments::new(self.stored.live.start);
        for number in self.stored.live.clone() {
            let mut file = self.folder.open(&segment_name(number), Access::Read).await?;
            self.segments.push(Segment::new(file.size().await?));
        }
        Ok(())
    }

    /// Disowns all that the target holds before removing it.
    pub(super) async fn rebuild(&mut self, start: Point) -> Result<()> {
        let live = start.segment..start.segment;
        let empty = ShardState { first: start.offset, live, synced: start, ..self.stored.clone() };
        self.open = None;
        self.twin.write(&empty.encode()).await?;
        self.adopt(empty).await
    }

    async fn file(&mut self, number: u64) -> Result<&mut Handle> {
        if self.open.as_ref().is_none_or(|(open, _)| *open != number) {
            let file = self.folder.open(&segment_name(number), Access::Create).await?;
            if number == self.segments.live().end {
                self.folder.sync().await?;
                self.segments.push(Segment::new(0));
            }
            self.open = Some((number, file));
        }
        Ok(&mut self.open.as_mut().expect("it was just opened").1)
    }

    /// Whether the target has exactly these bytes `at`.
    pub(super) async fn has(&mut self, bytes: &[u8], at: Point) -> Result<bool> {
        let mut held = vec![0; bytes.len()];
        let count = self.file(at.segment).await?.read(&mut held, at.position).await?;
        Ok(held[..count] == *bytes)
    }

    pub(super) async fn write(&mut self, bytes: &[u8], at: Point, on: &Executor) -> Result<()> {
        self.file(at.segment).await?.write_gently(bytes, at.position).await?;
        self.grow(at.segment, at.position + bytes.len() as u64);
        let (number, mut file) = self.open.take().expect("it was just written");
        self.settle().await?;
        self.syncing = Some(on.spawn(async move { file.sync().await.map(|()| (number, file)) }));
        Ok(())
    }

    /// Secures a segment's space up to `size`.
    pub(super) async fn extend(&mut self, number: u64, size: u64) -> Result<()> {
        self.settle().await?;
        let from = self.segments.room(number).here;
        let file = self.file(number).await?;
        file.write_zeros(from, size).await?;
        file.sync().await?;
        self.grow(number, size);
        Ok(())
    }

    fn grow(&mut self, number: u64, size: u64) {
        let segment = self.segments.get_mut(number).expect("its file was made");
        segment.size = segment.size.max(size);
    }

    /// Waits until all that was written is durable.
    async fn settle(&mut self) -> Result<()> {
        if let Some(mut sync) = self.syncing.take() {
            self.open = Some(executor::join(&mut sync).await??);
        }
        Ok(())
    }

    /// Records that everything before `end` is here, which is where a later attempt resumes.
    pub(super) async fn checkpoint(&mut self, end: Point) -> Result<()> {
        self.settle().await?;
        (self.stored.synced, self.stored.live) = (end, self.segments.live());
        self.twin.write(&self.stored.encode()).await
    }

    /// Takes over the source's cursors and numbering, so that only the switch is lacking.
    pub(super) async fn complete(&mut self, source: ShardState) -> Result<()> {
        self.settle().await?;
        let (fence, live) = (self.stored.fence, self.segments.live());
        self.stored =
            ShardState { fence, live, closed: true, destination: Address::Inside, ..source };
        self.twin.reserve(self.stored.reserved_bytes()).await?;
        self.twin.write(&self.stored.encode()).await
    }

    /// The same complete copy through a new lock, after a switch whose fate is unknown.
    pub(super) async fn reopen(folder: Folder, complete: &ShardState) -> Result<Self> {
        let (stored, found) = ShardState::load(&folder).await?;
        if (stored.identity, stored.synced) != (complete.identity, complete.synced) {
            return Err(ShardState::damaged(&folder, "it is not the copy that was made"));
        }
        let twin = Twin::open(&folder, ShardState::NAME, Some(&found)).await?;
        let segments = Segments::new(stored.live.start);
        let mut arrival = Self {
            folder,
            twin,
            stored: ShardState::default(),
            segments,
            open: None,
            syncing: None,
        };
        arrival.adopt(stored).await?;
        Ok(arrival)
    }

    pub(super) async fn switch(self, stay: u64, max_flushes: usize) -> Result<Home> {
        let Self { folder, mut twin, mut stored, mut segments, .. } = self;
        if !stored.fence.accept(stay) {
            return Err(ShardState::damaged(&folder, "it belongs to another move"));
        }
        stored.closed = false;
        twin.write(&stored.encode()).await?;
        segments.open_writers(&folder, stored.synced.segment, max_flushes).await?;
        Ok(Home { folder, twin, stored, segments })
    }
}
