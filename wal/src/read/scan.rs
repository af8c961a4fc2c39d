//! Reads and checks a segment's frames: the one decoder behind reading, recovery and moves.

use std::ops::Range;

use crate::disk::{Folder, Handle};
use crate::format::frame::{self, ALIGNMENT, HEADER_BYTES, Header, LENGTH_BYTES};
use crate::format::{Identity, Point, segment_name};
use crate::{Access, Damage, Error, Result};

/// How much is read at once, unless one frame is larger.
pub(crate) const RUN_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Scanner {
    pub(crate) file: Handle,
    pub(crate) segment: u64,
    identity: Identity,
}

/// Where a scan must stop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    /// No larger than the file, which bounds what a wild length can allocate.
    pub(crate) position: u64,
    pub(crate) offset: u64,
    /// The only life whose frames count, past what is known to be durable.
    pub(crate) life: Option<u32>,
    /// The first retained offset. A flaw wholly below it harms nobody, and is stepped over.
    pub(crate) retained: u64,
}

/// Sound frames that follow one another. The buffer holds their bytes from its start.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) start: Point,
    pub(crate) frames: Vec<(Point, Header)>,
    pub(crate) end: Point,
}

impl Run {
    /// Where in the buffer the records from offset `from` on are, frame by frame.
    pub(crate) fn bodies(&self, buffer: &[u8], from: u64) -> Vec<Body> {
        let wanted = self.frames.iter().filter(|(at, header)| header.end(*at).offset > from);
        let bodies = wanted.map(|(at, header)| {
            let start = (at.position - self.start.position) as usize + HEADER_BYTES;
            let end = start + header.length as usize;
            let table = end - header.count as usize * LENGTH_BYTES;
            let kept = table + from.saturating_sub(header.first) as usize * LENGTH_BYTES;
            let skipped: usize = frame::lengths(&buffer[table..kept]).sum();
            Body { data: start + skipped..table, table: kept..end }
        });
        bodies.collect()
    }

    pub(crate) fn bytes(&self) -> usize {
        (self.end.position - self.start.position) as usize
    }
}

/// Where in a buffer some records and their lengths are.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub(crate) data: Range<usize>,
    pub(crate) table: Range<usize>,
}

enum Stop {
    /// The next frame needs this many bytes, and fewer were read.
    Short(u64),
    Flaw(&'static str),
}

impl Scanner {
    pub(crate) async fn open(
        folder: &Folder,
        identity: Identity,
        segment: u64,
        access: Access,
    ) -> Result<Self> {
        let name = segment_name(segment);
        match folder.open(&name, access).await {
            Ok(file) => Ok(Self { file, segment, identity }),
            Err(error) if error.is_not_found() && access != Access::Create => {
                Err(Error::damaged(folder.path_of(&name), "the segment is missing"))
            }
            Err(error) => Err(error),
        }
    }

    /// Reads at least one frame at `start`, or a flaw among trimmed records as a run of none. Fails
    /// with [`Error::Damaged`] at any other flaw.
    pub(crate) async fn read(
        &mut self,
        start: Point,
        limit: Limit,
        buffer: &mut Vec<u8>,
    ) -> Result<Run> {
        match self.read_frames(start, limit, buffer).await {
            Err(Error::Damaged(damage)) if start.offset < limit.retained => {
                let Some(end) = self.past_flaw(start, limit).await? else {
                    let first_lost = Point { offset: limit.retained, ..start };
                    return Err(self.damage(first_lost, damage.reason));
                };
                let run = Run { start, frames: Vec::new(), end };
                *buffer = vec![0; run.bytes()];
                Ok(run)
            }
            read => read,
        }
    }

    /// Where reading can go on without missing a retained record.
    async fn past_flaw(&mut self, flaw: Point, limit: Limit) -> Result<Option<Point>> {
        let mut next = Point { position: limit.position, offset: limit.offset, ..flaw };
        let search = self.search(flaw.position, |position, header| {
            if position > flaw.position && header.first > flaw.offset {
                next = next.min(Point { position, offset: header.first, ..flaw });
            }
        });
        search.await?;
        Ok((next.offset <= limit.retained && next.position > flaw.position).then_some(next))
    }

    async fn read_frames(
        &mut self,
        start: Point,
        limit: Limit,
        buffer: &mut Vec<u8>,
    ) -> Result<Run> {
        let available = limit.position.saturating_sub(start.position);
        let mut wanted = available.min(RUN_BYTES as u64) as usize;
        loop {
            if buffer.len() < wanted {
                *buffer = vec![0; wanted];
            }
            let got = self.file.read(&mut buffer[..wanted], start.position).await?;
            let mut run = Run { start, frames: Vec::new(), end: start };
            match self.parse(&buffer[..got], limit, &mut run) {
                _ if !run.frames.is_empty() => return Ok(run),
                Err(Stop::Short(needed)) if got == wanted && needed <= available => {
                    wanted = needed as usize;
                }
                Err(Stop::Flaw(reason)) => return Err(self.damage(start, reason)),
                _ => return Err(self.damage(start, "the file ends too soon")),
            }
        }
    }

    fn parse(&self, mut bytes: &[u8], limit: Limit, run: &mut Run) -> Result<(), Stop> {
        while run.end.offset < limit.offset {
            let at = run.end;
            if bytes.len() < HEADER_BYTES {
                return Err(Stop::Short(HEADER_BYTES as u64));
            }
            let header = Header::decode(bytes, self.identity, at);
            let header = header.ok_or(Stop::Flaw("a frame's header fails its checksum"))?;
            let end = header.end(at);
            let stale = limit.life.is_some_and(|life| life != header.life);
            if stale || header.first != at.offset || end.offset > limit.offset {
                return Err(Stop::Flaw("a frame is out of sequence"));
            }
            let size = end.position - at.position;
            let frame = usize::try_from(size).ok().and_then(|size| bytes.split_off(..size));
            let frame = frame.ok_or(Stop::Short(size))?;
            if !header.matches(&frame[HEADER_BYTES..][..header.length as usize]) {
                return Err(Stop::Flaw("a frame's records fail their checksum"));
            }
            run.frames.push((at, header));
            run.end = end;
        }
        Ok(())
    }

    /// The header at `position`, if there is a sound one.
    pub(crate) async fn header(&mut self, position: u64) -> Result<Option<Header>> {
        let mut bytes = [0; HEADER_BYTES];
        let got = self.file.read(&mut bytes, position).await?;
        Ok(Header::decode(&bytes[..got], self.identity, self.point(position)))
    }

    /// Shows `visit` every sound header from `position` to the end of the file, holes or not.
    pub(crate) async fn search(
        &mut self,
        mut position: u64,
        mut visit: impl FnMut(u64, Header),
    ) -> Result<()> {
        let size = self.file.size().await?;
        let stride = size.saturating_sub(position).min(RUN_BYTES as u64) as usize;
        let mut buffer = vec![0; stride + HEADER_BYTES];
        while position < size {
            let got = self.file.read(&mut buffer, position).await?;
            for skip in (0..got.min(stride)).step_by(ALIGNMENT) {
                let at = self.point(position + skip as u64);
                if let Some(header) = Header::decode(&buffer[skip..got], self.identity, at) {
                    visit(at.position, header);
                }
            }
            position += stride as u64;
        }
        Ok(())
    }

    fn point(&self, position: u64) -> Point {
        Point { segment: self.segment, position, offset: 0 }
    }

    pub(crate) fn damage(&self, at: Point, reason: &'static str) -> Error {
        let file = self.file.path().into();
        Damage { file, position: at.position, offset: Some(at.offset), reason }.into()
    }
}
