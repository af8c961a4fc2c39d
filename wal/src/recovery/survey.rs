//! Finds where a shard ends and whether it is damaged, without writing.

use std::collections::VecDeque;

use crate::disk::Folder;
use crate::format::Point;
use crate::format::stored::{ShardState, Stored};
use crate::read::scan::{Limit, Scanner};
use crate::shard::{Segment, Segments};
use crate::{Access, Error, Result};

#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) segments: Segments,
    /// The end of the unbroken run of frames.
    pub(crate) end: Point,
    /// How much of that is known to have been synced.
    pub(crate) synced: Point,
    /// Segment files outside the live range: trimmed, or never put to use.
    pub(crate) strays: Vec<u64>,
}

impl Survey {
    /// Reads all that is past the recorded sync, and about `depth` bytes before it.
    pub(crate) async fn take(folder: &Folder, stored: &ShardState, depth: u64) -> Result<Self> {
        let segments = Segments::new(stored.live.start);
        let survey = Self { segments, end: stored.synced, synced: stored.synced, strays: vec![] };
        let mut surveyor = Surveyor { folder, stored, survey, buffer: Vec::new() };
        surveyor.list().await?;
        surveyor.verify(depth).await?;
        if !stored.closed {
            surveyor.follow().await?;
            surveyor.look_past_the_end().await?;
        }
        Ok(surveyor.survey)
    }
}

struct Surveyor<'a> {
    folder: &'a Folder,
    stored: &'a ShardState,
    survey: Survey,
    buffer: Vec<u8>,
}

impl Surveyor<'_> {
    async fn open(&self, segment: u64) -> Result<Scanner> {
        Scanner::open(self.folder, self.stored.identity, segment, Access::Read).await
    }

    /// As when the state alone was restored from a backup.
    fn outdated(&self) -> Error {
        ShardState::damaged(self.folder, "it is older than the segments")
    }

    /// Checks that every live segment is there, and learns where each durable one starts.
    async fn list(&mut self) -> Result<()> {
        let ShardState { live, synced, .. } = self.stored;
        let mut allowed = 0..=self.stored.first;
        for number in live.clone() {
            let mut scanner = self.open(number).await?;
            let mut segment = Segment::new(scanner.file.size().await?);
            if (number, 0) < (synced.segment, synced.position) {
                let damaged = |reason| Error::damaged(scanner.file.path().into(), reason);
                let unreadable = damaged("the first frame's header fails its checksum");
                let misplaced = damaged("the first frame is out of sequence");
                let first = match scanner.header(0).await? {
                    Some(header) => {
                        self.survey.segments.bound_last(header.end(Point::default()).position);
                        header.first
                    }
                    // The flaw may lie among trimmed records, which reading them will show.
                    None if number == live.start && self.stored.first > 0 => 0,
                    None => return Err(unreadable),
                };
                if !allowed.contains(&first) || first >= synced.offset {
                    return Err(misplaced);
                }
                segment.first = Some(first);
                allowed = first + 1..=u64::MAX;
            }
            if number >= synced.segment {
                let end = if number == synced.segment { synced.position } else { 0 };
                if scanner.header(end).await?.is_some_and(|next| next.life > self.stored.life) {
                    return Err(self.outdated());
                }
            }
            self.survey.segments.push(segment);
        }
        for number in self.folder.segments().await? {
            if number >= live.end && self.open(number).await?.header(0).await?.is_some() {
                return Err(self.outdated());
            }
            if !live.contains(&number) {
                self.survey.strays.push(number);
            }
        }
        Ok(())
    }

    /// Reads the newest retained records that are known to be durable; any flaw there is damage.
    async fn verify(&mut self, depth: u64) -> Result<()> {
        let synced = self.stored.synced;
        let mut at = self.survey.segments.newest(synced.segment, depth).unwrap_or(synced);
        while at < synced {
            let limit = self.survey.segments.limit(at.segment, synced);
            let limit = Limit { retained: self.stored.first, ..limit };
            let mut scanner = self.open(at.segment).await?;
            while at.offset < limit.offset {
                self.survey.segments.mark(at);
                at = scanner.read(at, limit, &mut self.buffer).await?.end;
            }
            self.survey.segments.seal(at);
            if at.segment < synced.segment {
                at = at.next_segment();
            } else if at != synced {
                return Err(scanner.damage(at, "the frames do not end where the state says"));
            }
        }
        Ok(())
    }

    /// Follows this life's frames from the recorded sync to the first flaw.
    async fn follow(&mut self) -> Result<()> {
        let mut at = self.survey.end;
        let mut unsynced = VecDeque::from([at]);
        while let Some(position) = self.survey.segments.get(at.segment).map(|it| it.size) {
            let limit =
                Limit { position, offset: u64::MAX, life: Some(self.stored.life), retained: 0 };
            let mut scanner = self.open(at.segment).await?;
            loop {
                let run = match scanner.read(at, limit, &mut self.buffer).await {
                    Err(Error::Damaged(_)) => break,
                    run => run?,
                };
                self.survey.segments.mark(at);
                for (start, header) in &run.frames {
                    while unsynced.get(1).is_some_and(|next| next.offset <= header.synced) {
                        unsynced.pop_front();
                    }
                    unsynced.push_back(header.end(*start));
                }
                at = run.end;
                self.survey.end = at;
            }
            self.survey.segments.seal(at);
            if at.position == 0 {
                break;
            }
            at = at.next_segment();
        }
        self.survey.synced = unsynced[0];
        Ok(())
    }

    /// The flaw at the end is a torn write, unless a frame beyond it says that it had been synced.
    async fn look_past_the_end(&mut self) -> Result<()> {
        let end = self.survey.end;
        let (mut synced, mut flaw) = (0, end);
        for number in end.segment..self.stored.live.end {
            let from = if number == end.segment { end.position } else { 0 };
            let (mut frames, mut life) = (0, 0);
            let mut scanner = self.open(number).await?;
            let search = scanner.search(from, |_, header| {
                life = life.max(header.life);
                if header.life == self.stored.life {
                    synced = synced.max(header.synced);
                    frames += 1;
                }
            });
            search.await?;
            if life > self.stored.life {
                return Err(self.outdated());
            }
            if synced > end.offset {
                let reason = "a frame that had been synced is missing or fails its checksum";
                return Err(self.open(flaw.segment).await?.damage(flaw, reason));
            }
            // With no frame in the rest of its segment, the next one is the likelier place.
            if frames == 0 && number == end.segment && end.position > 0 {
                flaw = end.next_segment();
            }
        }
        Ok(())
    }
}
