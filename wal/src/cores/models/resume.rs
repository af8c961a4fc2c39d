//! A copy that is cut short again and again, onto a target with any past.

use stateright::Property;

use super::{Checked, Steps, World, check, guard, point};
use crate::cores::fence::{Fence, Stage};
use crate::cores::resume::{Holding, Resume, resume};

const FLOOR: u64 = 1;
const END: u64 = 4;
const STAY: u64 = 2;
/// Stands for a record that is not the source's.
const FOREIGN: u64 = 99;
const ONCE: &str = "each offset is copied exactly once";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Move {
    /// The guard: every attempt starts at the first retained offset.
    from_floor: bool,
    watermark: u64,
    target: Option<Holding>,
    /// What the target holds, of which its state records a prefix.
    records: Vec<u64>,
    copying_at: Option<u64>,
    refused: bool,
    crashes: u8,
}

impl Move {
    fn new(from_floor: bool, target: Option<Holding>) -> Self {
        let records = target.map_or(vec![], |it| vec![FOREIGN; it.end.offset as usize]);
        let (watermark, copying_at) = (FLOOR, None);
        Self { from_floor, watermark, target, records, copying_at, refused: false, crashes: 0 }
    }

    fn resume(&mut self) {
        let fence = Fence { stay: STAY, stage: Stage::Copying };
        let source = Holding { fence, oldest_segment: FLOOR, end: point(self.watermark) };
        match resume(source, self.target) {
            Resume::Refuse(_) => self.refused = true,
            Resume::At(at) => {
                self.records.truncate((at.offset - FLOOR) as usize);
                self.copying_at = Some(if self.from_floor { FLOOR } else { at.offset });
            }
            Resume::Rebuild => {
                let fence = Fence { stage: Stage::Arriving, ..fence };
                self.target = Some(Holding { fence, end: point(FLOOR), ..source });
                (self.records, self.copying_at) = (Vec::new(), Some(FLOOR));
            }
        }
    }
}

impl World for Move {
    fn steps(&self, next: &mut Steps<Self>) {
        next.add("append", |it| it.watermark = END.min(it.watermark + 1));
        let Some(at) = self.copying_at else { return next.add("resume", Self::resume) };
        if at < self.watermark {
            next.add("copy", |it| {
                it.records.push(at);
                it.copying_at = Some(at + 1);
            });
        }
        next.add("checkpoint", |it| it.target.as_mut().unwrap().end = point(at));
        if self.crashes < 2 {
            next.add("crash", |it| (it.copying_at, it.crashes) = (None, it.crashes + 1));
        }
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![Property::always(ONCE, |_, it: &Self| {
            it.copying_at.is_none_or(|at| it.records.iter().copied().eq(FLOOR..at))
        })]
    }

    fn is_settled(&self) -> bool {
        let is_precious = |Holding { fence, .. }| fence.admits() || fence.stay > STAY;
        if self.target.is_some_and(is_precious) {
            return self.refused && self.records.contains(&FOREIGN);
        }
        self.copying_at == Some(END)
    }
}

#[test]
fn model_move_resume() {
    check(Move::new(false, None));
    let pasts = [
        (STAY - 1, Stage::Arriving, FLOOR, 2),
        (STAY - 1, Stage::Left, FLOOR, 2),
        (STAY - 1, Stage::Home, FLOOR, 2),
        (STAY, Stage::Home, FLOOR, 2),
        (STAY, Stage::Arriving, FLOOR - 1, 2),
        (STAY, Stage::Arriving, FLOOR, END + 1),
        (STAY + 1, Stage::Arriving, FLOOR, 2),
    ];
    for (stay, stage, oldest_segment, end) in pasts {
        let target = Holding { fence: Fence { stay, stage }, oldest_segment, end: point(end) };
        check(Move::new(false, Some(target)));
    }
}

#[test]
fn guard_move_resume_from_floor() {
    guard(Move::new(true, None), ONCE);
}
