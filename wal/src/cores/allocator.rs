//! Gives each append its offsets and its place on disk in one step, or neither.

use crate::format::Point;
use crate::format::frame::{self, HEADER_BYTES};

/// A frame takes no more appends once it is this long, so that a reader never checks much more
/// than it asked for.
const FRAME_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Allocator {
    /// Where the last append ended; inside the open frame, if there is one.
    head: Point,
    open_frame: Option<u64>,
}

/// The sizes of the head's segment and the one after it; 0 for one that is not ready.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub(crate) here: u64,
    pub(crate) next: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Placement {
    /// In the open frame, with this first offset.
    Joins(u64),
    /// In a new frame that starts here.
    Opens(Point),
}

impl Placement {
    pub(crate) fn offset(self) -> u64 {
        match self {
            Self::Joins(offset) | Self::Opens(Point { offset, .. }) => offset,
        }
    }
}

impl Allocator {
    pub(crate) fn new(head: Point) -> Self {
        Self { head, open_frame: None }
    }

    /// Places `count` records of `size` encoded bytes in all. Without room, nothing changes.
    #[inline]
    pub(crate) fn place(&mut self, size: u64, count: u64, room: Room) -> Option<Placement> {
        let placement = self.find(size, room)?;
        if let Placement::Opens(start) = placement {
            self.open_frame = Some(start.position);
            self.head = Point { position: start.position + HEADER_BYTES as u64, ..start };
        }
        self.head.position += size;
        self.head.offset += count;
        Some(placement)
    }

    #[inline]
    pub(crate) fn find(&self, size: u64, room: Room) -> Option<Placement> {
        let end = self.head.position + size;
        if self.open_frame.is_some_and(|start| end - start <= FRAME_BYTES) && end <= room.here {
            return Some(Placement::Joins(self.head.offset));
        }
        let head = self.head();
        let framed = HEADER_BYTES as u64 + size;
        if head.position + framed <= room.here {
            Some(Placement::Opens(head))
        } else if head.position > 0 && framed <= room.next {
            // Never from an empty segment: recovery takes one for the end of the log.
            Some(Placement::Opens(head.next_segment()))
        } else {
            None
        }
    }

    /// Closes the open frame, because it is about to be written.
    pub(crate) fn cut(&mut self) {
        *self = Self::new(self.head());
    }

    /// Where a new frame would start.
    #[inline]
    pub(crate) fn head(&self) -> Point {
        Point { position: frame::aligned(self.head.position), ..self.head }
    }
}
