//! Flushes that start in order, and succeed or fail in any.

use stateright::Property;

use super::{Checked, Steps, World, check, guard, point};
use crate::cores::watermark::Watermark;

const FLUSHES: usize = 5;
const NO_HOLE: &str = "no reader or acknowledgement passes a hole";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Disk {
    Writing,
    Synced,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: readers see up to the end of whichever flush finished last.
    raw_tail: bool,
    core: Watermark<usize>,
    flushes: Vec<Disk>,
    /// Whether each flush's callers were told of success.
    answers: [Option<bool>; FLUSHES],
    visible: usize,
}

impl Shard {
    fn new(raw_tail: bool) -> Self {
        let core = Watermark::new(point(0));
        Self { raw_tail, core, flushes: Vec::new(), answers: [None; FLUSHES], visible: 0 }
    }

    fn is_synced(&self, end: usize) -> bool {
        self.flushes[..end].iter().all(|flush| *flush == Disk::Synced)
    }

    fn answer(&mut self, flush: usize, success: bool) {
        assert_eq!(self.answers[flush].replace(success), None, "answered twice");
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        let started = self.flushes.len();
        if started < FLUSHES && !self.flushes.contains(&Disk::Failed) {
            next.add("start", |it| {
                it.core.start(point(started as u64 + 1), started);
                it.flushes.push(Disk::Writing);
            });
        }
        for flush in (0..started).filter(|flush| self.flushes[*flush] == Disk::Writing) {
            next.add(format!("{flush} is synced"), |it| {
                it.flushes[flush] = Disk::Synced;
                it.core.synced(point(flush as u64 + 1));
                while let Some(acknowledged) = it.core.advance() {
                    it.answer(acknowledged, true);
                }
                it.visible = if it.raw_tail { flush + 1 } else { it.core.point().offset as usize };
            });
            next.add(format!("{flush} fails"), |it| {
                it.flushes[flush] = Disk::Failed;
                it.core.fail().into_iter().for_each(|failed| it.answer(failed, false));
            });
        }
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(NO_HOLE, |_, it: &Self| {
                let acknowledged = it.answers.iter().rposition(|answer| *answer == Some(true));
                it.is_synced(it.visible) && it.is_synced(acknowledged.map_or(0, |last| last + 1))
            }),
            Property::sometimes("a flush overtakes another", |_, it: &Self| {
                it.flushes.starts_with(&[Disk::Writing, Disk::Synced])
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        let all_hear = self.answers[..self.flushes.len()].iter().all(Option::is_some);
        all_hear && (self.visible == FLUSHES || self.flushes.contains(&Disk::Failed))
    }
}

#[test]
fn model_watermark() {
    check(Shard::new(false));
}

#[test]
fn guard_watermark_raw_tail() {
    guard(Shard::new(true), NO_HOLE);
}
