//! Appends and groups that get offsets and places, while frames are cut and segments are made.

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::allocator::{Allocator, Placement, Room};
use crate::format::Point;
use crate::format::frame::HEADER_BYTES;

/// The bytes and records of each append.
const APPENDS: [(u64, u64); 4] = [(5, 1), (12, 3), (30, 1), (56, 2)];
const SEGMENT_BYTES: u64 = 104;
const DENSE: &str = "offsets are unique and dense";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: a caller reads the next offset in one step and advances it in another.
    split: bool,
    core: Allocator,
    segments: u64,
    peeked: [Option<u64>; 4],
    offsets: [Option<u64>; 4],
    /// The segment, start and end of each frame.
    frames: Vec<(u64, u64, u64)>,
    /// A flush has taken the last frame.
    is_cut: bool,
}

impl Shard {
    fn new(split: bool) -> Self {
        let core = Allocator::new(Point::default());
        let (peeked, offsets, frames) = Default::default();
        Self { split, core, segments: 0, peeked, offsets, frames, is_cut: false }
    }

    fn append(&mut self, who: usize) {
        if self.split && self.peeked[who].is_none() {
            self.peeked[who] = Some(self.core.head().offset);
            return;
        }
        let ((size, count), head) = (APPENDS[who], self.core.head().segment);
        let size_of = |segment| if segment < self.segments { SEGMENT_BYTES } else { 0 };
        let room = Room { here: size_of(head), next: size_of(head + 1) };
        let Some(placement) = self.core.place(size, count, room) else { return };
        match placement {
            Placement::Opens(Point { segment, position, .. }) => {
                self.frames.push((segment, position, position + HEADER_BYTES as u64));
            }
            Placement::Joins(_) => assert!(!self.is_cut, "it joined a frame that is being written"),
        }
        self.is_cut = false;
        self.frames.last_mut().unwrap().2 += size;
        self.offsets[who] = self.peeked[who].or(Some(placement.offset()));
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        for who in (0..APPENDS.len()).filter(|who| self.offsets[*who].is_none()) {
            next.add(format!("{who} appends"), |it| it.append(who));
        }
        next.add("a flush begins", |it| {
            it.core.cut();
            it.is_cut = true;
        });
        next.add("a segment is ready", |it| it.segments = it.core.head().segment + 2);
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(DENSE, |_, it: &Self| {
                let given = it.offsets.iter().zip(APPENDS);
                let given = given.filter_map(|(first, (_, count))| first.map(|it| it..it + count));
                let mut offsets: Vec<_> = given.flatten().collect();
                offsets.sort();
                offsets.into_iter().eq(0..it.core.head().offset)
            }),
            Property::always("frames follow one another in secured space", |_, it: &Self| {
                let mut previous = (0, 0);
                it.frames.iter().all(|&(segment, start, end)| {
                    let follows = [previous, (previous.0 + 1, 0)].contains(&(segment, start));
                    previous = (segment, end.next_multiple_of(8));
                    follows && segment < it.segments && end <= SEGMENT_BYTES
                })
            }),
            Property::sometimes("appends share a frame", |_, it: &Self| {
                it.offsets.iter().flatten().count() > it.frames.len()
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.offsets.iter().all(Option::is_some)
    }
}

#[test]
fn model_allocator() {
    check(Shard::new(false));
}

#[test]
fn a_frame_takes_64_kib_wherever_it_starts() {
    let (room, half) = (Room { here: 1 << 20, next: 0 }, (32 << 10) - HEADER_BYTES as u64 / 2);
    let mut core = Allocator::new(Point { position: 128 << 10, ..Point::default() });
    core.place(half, 1, room).unwrap();
    assert_eq!(core.place(half, 1, room), Some(Placement::Joins(1)));
    assert!(matches!(core.place(1, 1, room), Some(Placement::Opens(_))));
}

#[test]
fn an_empty_segment_is_never_skipped() {
    let room = Room { here: 64, next: 4096 };
    assert_eq!(Allocator::new(Point::default()).place(100, 1, room), None);
}

#[test]
fn guard_offset_split() {
    guard(Shard::new(true), DENSE);
}
