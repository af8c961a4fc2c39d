use std::ops::Range;

use fenced_writer::{CommitId, Extent, Fence};

use crate::decide::{Batch, CatchUp, Kind, Miss, Step, Stop};
use crate::model::world::{fence, page};

/// A log and a view that answer every step, and note it.
struct Story {
    kind: Kind,
    log: Extent,
    view: Fence,
    skips_unretained: bool,
    /// How many entries the log gains before each read.
    growth: u64,
    longest_page: u64,
    /// The entries that the view fails on, and how.
    failing: (Range<u64>, Miss),
    /// The step that fails as a whole, counting from 0, and how.
    missing: Option<(usize, Miss)>,
}

fn story(kind: Kind, view: u64, log: u64) -> Story {
    let log = Extent { fence: fence(log), ..Extent::default() };
    let (view, failing) = (fence(view), (0..0, Miss::Rejected));
    Story {
        kind,
        log,
        view,
        skips_unretained: false,
        growth: 0,
        longest_page: u64::MAX,
        failing,
        missing: None,
    }
}

impl Story {
    fn failing(self, entries: Range<u64>, miss: Miss) -> Self {
        Self { failing: (entries, miss), ..self }
    }

    fn missing(self, step: usize, miss: Miss) -> Self {
        Self { missing: Some((step, miss)), ..self }
    }

    fn with_floor(self, origin: u64, floor: u64) -> Self {
        Self { log: Extent { origin, floor: fence(floor), ..self.log }, ..self }
    }

    fn sweep(self) -> Told {
        let core = CatchUp::sweep(self.kind, self.skips_unretained);
        self.tell(core, 0..0)
    }

    fn write(self, own: Range<u64>, remembered: Option<u64>) -> Told {
        let batch = Batch { before: Some(fence(own.start)), after: fence(own.end) };
        let core = CatchUp::sweep(self.kind, false).after(batch, remembered.map(fence));
        self.tell(core, own)
    }

    fn tell(mut self, mut core: CatchUp, own: Range<u64>) -> Told {
        let mut steps = Vec::new();
        loop {
            let step = core.step().clone();
            steps.push(match step {
                Step::Done(end) => return Told { steps: steps.join(", "), end, core },
                Step::ReadFence => "fence".into(),
                Step::ReadLog { from, limit } => format!("read {from}+{limit}"),
                Step::WriteBatch { from, .. } => format!("batch from {from}"),
                Step::WritePage { ref positions, .. } => format!("page {positions:?}"),
                Step::Reset { to, .. } => format!("reset {}", to.length),
                Step::SaveFence { to } => format!("save {}", to.length),
            });
            assert!(steps.len() < 100, "it does not end: {steps:?}");
            match self.missing {
                Some((number, miss)) if number + 1 == steps.len() => core.missed(miss),
                _ => self.answer(&mut core, step, own.clone()),
            }
        }
    }

    fn answer(&mut self, core: &mut CatchUp, step: Step, own: Range<u64>) {
        let (expected, positions) = match step {
            Step::WriteBatch { expected, from } => (expected, from.max(own.start)..own.end),
            Step::WritePage { expected, positions } => (expected, positions),
            Step::ReadLog { from, limit } => {
                self.log.fence = fence(self.log.fence.length + self.growth);
                let page = page(self.log, from, limit.min(self.longest_page));
                let first = page.clone().next().map(|position| fence(position + 1));
                return core.read_log(self.log, first, page.end - page.start);
            }
            Step::Reset { to, .. } => {
                self.view = to;
                return core.moved_to(to);
            }
            Step::SaveFence { .. } => return core.saved_fence(),
            Step::ReadFence | Step::Done(_) => return core.read_fence(self.view),
        };
        let (failing, miss) = self.failing.clone();
        let verdict = |position| if failing.contains(&position) { Err(miss) } else { Ok(()) };
        if self.kind == Kind::Rows {
            core.inserted(positions.map(|position| (fence(position + 1), verdict(position))));
        } else if expected != self.view {
            core.missed(Miss::Refused);
        } else if let Err(miss) = positions.clone().try_for_each(verdict) {
            core.missed(miss);
        } else {
            self.view = fence(positions.end);
            core.moved_to(self.view);
        }
    }
}

struct Told {
    steps: String,
    end: Result<(), Stop>,
    core: CatchUp,
}

impl Told {
    #[track_caller]
    fn is(self, steps: &str, end: Result<(), Stop>) -> Self {
        assert_eq!((self.steps.as_str(), self.end), (steps, end));
        self
    }

    /// Checks the confirmed prefix, and which of the first eight positions may be answered for.
    #[track_caller]
    fn confirms(self, prefix: Option<u64>, positions: &[u64]) {
        let held: Vec<_> = (0..8).filter(|position| self.core.holds(*position)).collect();
        assert_eq!((self.core.prefix(), &held[..]), (prefix.map(fence), positions));
    }
}

const FAILED: Result<(), Stop> = Err(Stop::Failed);

#[test]
fn the_usual_batch_is_one_write() {
    let record = story(Kind::Record, 1, 3).write(1..3, None);
    record.is("batch from 1", Ok(())).confirms(Some(3), &[0, 1, 2]);
    let rows = story(Kind::Rows, 1, 3).write(1..3, Some(1));
    rows.is("batch from 0", Ok(())).confirms(Some(3), &[1, 2]);
}

#[test]
fn a_view_is_asked_when_its_fence_cannot_be_guessed() {
    for remembered in [None, Some(0)] {
        story(Kind::Rows, 1, 3).write(1..3, remembered).is("fence, batch from 1", Ok(()));
    }
    story(Kind::Record, 2, 2).write(2..2, None).is("fence", Ok(())).confirms(Some(2), &[0, 1]);
}

#[test]
fn a_write_closes_a_gap_and_goes_no_further_than_its_batch() {
    story(Kind::Record, 1, 9)
        .write(3..5, None)
        .is("batch from 3, fence, read 0+5, page 1..5", Ok(()));
    story(Kind::Record, 7, 9).write(3..5, None).is("batch from 3, fence, read 6+1", Ok(()));
    story(Kind::Rows, 1, 1025)
        .write(1024..1025, None)
        .is("fence, read 0+1025, page 1..1025", Ok(()));
    assert_eq!(story(Kind::Record, 2, 16_386).write(16_385..16_386, None).end, Ok(()));
}

#[test]
fn a_gap_out_of_reach_is_left_to_the_sweeper_but_rows_land_past_it() {
    let record = story(Kind::Record, 2, 16_387).write(16_386..16_387, None);
    record.is("batch from 16386, fence, read 1+1", Err(Stop::Behind { entries: 16_385 }));
    let rows = story(Kind::Rows, 2, 1027).write(1026..1027, None);
    let rows = rows.is("fence, read 1+1, batch from 2", Err(Stop::Behind { entries: 1025 }));
    assert!(rows.core.holds(1026) && !rows.core.holds(1025));
}

#[test]
fn a_sweep_reads_growing_pages_and_saves_a_row_views_fence_after_each() {
    let steps = "fence, read 0+16, page 0..16, read 15+257, page 16..272, \
                 read 271+4097, page 272..4368, read 4367+4097, page 4368..5000";
    story(Kind::Record, 0, 5000).sweep().is(steps, Ok(()));
    let steps = "fence, read 0+16, page 0..16, save 16, read 15+257, page 16..20, save 20";
    story(Kind::Rows, 0, 20).sweep().is(steps, Ok(()));
    story(Kind::Record, 4, 4).sweep().is("fence, read 3+17", Ok(()));
}

#[test]
fn entries_so_large_that_a_page_holds_one_are_caught_up_with() {
    let steps = "fence, read 0+17, read 1+16, page 1..2, read 1+257, read 2+256, page 2..3";
    Story { longest_page: 1, ..story(Kind::Record, 1, 3) }.sweep().is(steps, Ok(()));
}

#[test]
fn a_sweep_follows_a_growing_log_but_not_for_ever() {
    let told = Story { growth: 100, ..story(Kind::Record, 0, 0) }.sweep();
    assert_eq!((told.end, told.core.prefix()), (Ok(()), Some(fence(200))));
    let told = Story { growth: 4200, ..story(Kind::Record, 0, 0) }.sweep();
    assert!(told.end.is_ok() && told.core.prefix() > Some(fence(8 * 4200)));
}

#[test]
fn a_whole_record_view_gets_as_far_as_the_entry_at_fault() {
    let steps = "batch from 0, fence, read 0+1, page 0..1, read 0+3, page 1..3, \
                 fence, read 0+2, page 1..2";
    let told = story(Kind::Record, 0, 3).failing(1..2, Miss::Rejected).write(0..3, None);
    told.is(steps, FAILED).confirms(Some(1), &[0]);
    let alone = story(Kind::Record, 2, 3).failing(2..3, Miss::Rejected).write(2..3, None);
    alone.is("batch from 2", FAILED).confirms(None, &[]);
}

#[test]
fn a_missing_row_holds_up_no_later_one_unless_the_view_is_down() {
    let poisoned = || story(Kind::Rows, 0, 20).failing(1..2, Miss::Rejected);
    let steps = "fence, read 0+16, page 0..16, save 1, read 16+256, page 16..20";
    poisoned().sweep().is(steps, FAILED).confirms(Some(1), &[0]);
    poisoned().write(0..4, Some(0)).is("batch from 0", FAILED).confirms(Some(1), &[0, 2, 3]);

    let failing = |miss| story(Kind::Rows, 0, 20).failing(0..20, miss).sweep();
    failing(Miss::Rejected).is("fence, read 0+16, page 0..16, read 16+256, page 16..20", FAILED);
    failing(Miss::Unavailable).is("fence, read 0+16, page 0..16", FAILED);
}

#[test]
fn a_view_that_refuses_though_its_fence_stands_is_given_up_on() {
    let told = story(Kind::Record, 1, 2).failing(1..2, Miss::Refused).write(1..2, None);
    told.is(&["batch from 1, fence"; 4].join(", "), FAILED);
}

#[test]
fn a_failed_step_ends_it_unless_a_batchs_rows_can_still_land() {
    for miss in [Miss::Refused, Miss::Rejected, Miss::Unavailable] {
        story(Kind::Record, 0, 3).missing(0, miss).sweep().is("fence", FAILED);
        story(Kind::Rows, 1, 5).missing(1, miss).write(3..5, None).is("fence, read 0+5", FAILED);
        story(Kind::Rows, 1, 5).missing(0, miss).write(1..5, Some(1)).is("batch from 0", FAILED);
    }
    let unreadable = story(Kind::Rows, 1, 5).with_floor(1, 1).missing(2, Miss::Rejected);
    let told = unreadable.write(3..5, None).is("fence, read 0+5, read 1+4, batch from 1", FAILED);
    told.confirms(Some(1), &[0, 3, 4]);
}

#[test]
fn a_deleted_key_is_reset_and_then_filled() {
    let deleted = || story(Kind::Record, 1, 5).with_floor(3, 3);
    deleted().sweep().is("fence, read 0+17, reset 3, read 2+17, read 3+16, page 3..5", Ok(()));
    assert!(deleted().missing(2, Miss::Refused).sweep().end.is_ok());
    deleted().missing(2, Miss::Rejected).sweep().is("fence, read 0+17, reset 3", FAILED);
}

#[test]
fn only_a_row_view_is_asked_what_it_has_past_a_deletion_whose_entries_are_gone() {
    let (gone, looks) = (Err(Stop::Unretained { first: 4 }), "fence, read 0+17, fence, read 0+17");
    story(Kind::Record, 1, 5).with_floor(2, 4).sweep().is(looks, gone);
    story(Kind::Rows, 1, 5).with_floor(1, 4).sweep().is(looks, gone);
    let steps = format!("{looks}, reset 2, save 2, read 1+17, fence, read 1+17");
    story(Kind::Rows, 1, 5).with_floor(2, 4).sweep().is(&steps, gone);
}

#[test]
fn entries_that_are_gone_stop_a_view_on_the_second_look_unless_it_may_skip_them() {
    let pruned = |kind| story(kind, 1, 5).with_floor(0, 3);
    let gone = Err(Stop::Unretained { first: 3 });
    pruned(Kind::Record).sweep().is("fence, read 0+17, fence, read 0+17", gone);
    pruned(Kind::Rows).sweep().is("fence, read 0+17, fence, read 0+17", gone);
    pruned(Kind::Rows).write(4..5, None).confirms(None, &[4]);
    let told = Story { skips_unretained: true, ..pruned(Kind::Record) }.sweep();
    assert!(
        told.steps.starts_with("fence, read 0+17, fence, read 0+17, reset 3") && told.end.is_ok()
    );
}

#[test]
fn a_fence_that_is_not_of_this_log_is_not_built_on() {
    let diverged = Err(Stop::Diverged);
    let foreign = Fence { length: 2, commit: CommitId(99) };
    let told = Story { view: foreign, ..story(Kind::Record, 0, 5) }.sweep();
    told.is("fence, read 1+17", diverged).confirms(None, &[]);
    story(Kind::Record, 7, 5).sweep().is("fence, read 6+17", diverged);
    story(Kind::Rows, 0, 0).write(2..3, None).is("fence, read 0+3", diverged);
}
