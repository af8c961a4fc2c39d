//! The live segments, and a sparse index from offsets to places in them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::cores::allocator::Room;
use crate::disk::{Folder, Handle};
use crate::format::frame::ALIGNMENT;
use crate::format::{Point, segment_name};
use crate::read::scan::Limit;
use crate::{Access, Result};

/// The least distance between two marks: 16 bytes of memory for this much log.
const MARK_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub(crate) struct Segments {
    /// The number of the oldest.
    start: u64,
    list: VecDeque<Segment>,
}

#[derive(Debug)]
pub(crate) struct Segment {
    /// How many bytes are secured.
    pub(crate) size: u64,
    /// How many bytes its frames fill, once it is sealed. Too few by up to a frame if it was not read.
    pub(crate) used: u64,
    /// The offset of its first record, once it has one.
    pub(crate) first: Option<u64>,
    /// The offsets and positions of some frames, in order.
    marks: Vec<(u64, u64)>,
    /// Descriptors that no flush is using. All are opened before anything is written, so that each
    /// hears of every write-back error.
    pub(crate) writers: Vec<Handle>,
}

impl Segment {
    pub(crate) fn new(file_size: u64) -> Self {
        let size = file_size - file_size % ALIGNMENT as u64;
        Self { size, used: 0, first: None, marks: Vec::new(), writers: Vec::new() }
    }
}

impl Segments {
    pub(crate) fn new(start: u64) -> Self {
        Self { start, list: VecDeque::new() }
    }

    pub(crate) fn live(&self) -> Range<u64> {
        self.start..self.start + self.list.len() as u64
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &Segment)> {
        self.list.iter().enumerate().map(|(index, segment)| (self.start + index as u64, segment))
    }

    #[inline]
    pub(crate) fn get(&self, number: u64) -> Option<&Segment> {
        self.list.get(number.checked_sub(self.start)? as usize)
    }

    pub(crate) fn get_mut(&mut self, number: u64) -> Option<&mut Segment> {
        self.list.get_mut(number.checked_sub(self.start)? as usize)
    }

    pub(crate) fn push(&mut self, segment: Segment) {
        self.list.push_back(segment);
    }

    /// Takes out the oldest segment if it holds nothing from `first` on and takes no more writes.
    /// Returns its number and size.
    pub(crate) fn pop_trimmed(&mut self, first: u64, durable: Point) -> Option<(u64, u64)> {
        if self.start >= durable.segment || self.limit(self.start, durable).offset > first {
            return None;
        }
        let size = self.list.pop_front()?.size;
        self.start += 1;
        Some((self.start - 1, size))
    }

    #[inline]
    pub(crate) fn room(&self, number: u64) -> Room {
        let size = |number| self.get(number).map_or(0, |segment| segment.size);
        Room { here: size(number), next: size(number + 1) }
    }

    /// Notes that a segment's frames reach `end`.
    pub(crate) fn seal(&mut self, end: Point) {
        self.get_mut(end.segment).into_iter().for_each(|segment| segment.used = end.position);
    }

    /// The last segment was left because the next frame, of `bytes`, did not fit in it.
    pub(crate) fn bound_last(&mut self, bytes: u64) {
        self.list
            .back_mut()
            .into_iter()
            .for_each(|last| last.used = last.size.saturating_sub(bytes));
    }

    /// Notes that a frame starts at `at`.
    pub(crate) fn mark(&mut self, at: Point) {
        let Some(segment) = self.get_mut(at.segment) else { return };
        if at.position == 0 {
            segment.first = Some(at.offset);
        }
        let index = segment.marks.partition_point(|(_, position)| *position <= at.position);
        let previous = index.checked_sub(1).map_or(0, |index| segment.marks[index].1);
        if at.position >= previous + MARK_BYTES {
            segment.marks.insert(index, (at.offset, at.position));
        }
    }

    /// The last known start of a frame at or before `offset`, which must be retained and durable.
    pub(crate) fn seek(&self, offset: u64, hint: Option<Point>) -> Point {
        let index = self.list.partition_point(|it| it.first.is_some_and(|first| first <= offset));
        let index = index.checked_sub(1).expect("a retained offset is in a live segment");
        let (segment, Segment { first, marks, .. }) =
            (self.start + index as u64, &self.list[index]);
        let before = &marks[..marks.partition_point(|(marked, _)| *marked <= offset)];
        let (marked, position) = before.last().copied().or(first.zip(Some(0))).unwrap_or_default();
        let hint = hint.filter(|hint| hint.segment == segment && hint.offset <= offset);
        Point { segment, position, offset: marked }.max(hint.unwrap_or_default())
    }

    /// Where a segment's records end, in a shard that ends at `end`.
    pub(crate) fn limit(&self, number: u64, end: Point) -> Limit {
        let size = self.room(number).here;
        if number == end.segment {
            return Limit {
                position: end.position.min(size),
                offset: end.offset,
                life: None,
                retained: 0,
            };
        }
        let next = self.get(number + 1).and_then(|next| next.first);
        Limit { position: size, offset: next.unwrap_or(end.offset), life: None, retained: 0 }
    }

    /// Takes the sizes and descriptors of the same segments at a new home.
    pub(crate) fn rehome(&mut self, mut there: Self) {
        for (there, here) in there.list.iter_mut().zip(self.list.drain(..)) {
            (there.first, there.used, there.marks) = (here.first, here.used, here.marks);
        }
        *self = there;
    }

    /// The start of the oldest segment needed to cover `bytes` of those up to number `last`.
    pub(crate) fn newest(&self, last: u64, mut bytes: u64) -> Option<Point> {
        let mut start = None;
        for (number, segment) in self.iter().rev().skip_while(|(number, _)| *number > last) {
            let Some(offset) = segment.first else { continue };
            start = Some(Point { segment: number, position: 0, offset });
            bytes = bytes.saturating_sub(segment.size);
            if bytes == 0 {
                break;
            }
        }
        start
    }

    /// Where the oldest segment starts, in a shard that ends at `end`.
    pub(crate) fn start(&self, end: Point) -> Point {
        let offset = self.list.front().and_then(|oldest| oldest.first).unwrap_or(end.offset);
        Point { segment: self.start, position: 0, offset }
    }

    /// Opens the descriptors for flushing the segments from `from` on.
    pub(crate) async fn open_writers(
        &mut self,
        folder: &Folder,
        from: u64,
        n: usize,
    ) -> Result<()> {
        for (number, segment) in (self.start..).zip(&mut self.list) {
            if number >= from {
                segment.writers = open_writers(folder, number, n).await?;
            }
        }
        Ok(())
    }
}

pub(super) async fn open_writers(folder: &Folder, number: u64, n: usize) -> Result<Vec<Handle>> {
    let mut writers = Vec::new();
    for _ in 0..n {
        writers.push(folder.open(&segment_name(number), Access::Write).await?);
    }
    Ok(writers)
}
