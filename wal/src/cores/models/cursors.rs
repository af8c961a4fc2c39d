//! Two consumers whose reports arrive in any order, some beyond the watermark.

use std::collections::BTreeSet;

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::cursors::{Cursors, Role};

const NAMES: [&str; 2] = ["a", "b"];
const WATERMARK: u64 = 3;
const NEVER_BACK: &str = "a stale report never moves a cursor back";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: a report replaces the cursor.
    last_writer_wins: bool,
    core: Cursors,
    on_their_way: BTreeSet<(usize, u64)>,
    highest_accepted: [u64; 2],
}

impl Shard {
    fn new(last_writer_wins: bool) -> Self {
        let mut core = Cursors::default();
        NAMES.iter().for_each(|name| _ = core.register(name, Role::Consumer, 0));
        let reports = (0..2).flat_map(|who| (0..=WATERMARK + 1).map(move |next| (who, next)));
        Self { last_writer_wins, core, on_their_way: reports.collect(), highest_accepted: [0; 2] }
    }

    fn positions(&self) -> [u64; 2] {
        NAMES.map(|name| self.core.position(name).unwrap())
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        for &(who, report) in &self.on_their_way {
            next.add(format!("{} reports {report}", NAMES[who]), |it| {
                it.on_their_way.remove(&(who, report));
                if it.last_writer_wins {
                    it.core.remove(NAMES[who]);
                }
                // As a consumer does whenever it starts.
                it.core.register(NAMES[who], Role::Consumer, 0);
                if it.core.merge(NAMES[who], report, WATERMARK).is_ok() {
                    it.highest_accepted[who] = it.highest_accepted[who].max(report);
                }
            });
        }
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(NEVER_BACK, |_, it: &Self| it.positions() == it.highest_accepted),
            Property::always("no cursor passes the watermark", |_, it: &Self| {
                it.positions().iter().all(|position| *position <= WATERMARK)
            }),
            Property::always("the floor is the lowest cursor", |_, it: &Self| {
                it.core.floor(Role::Consumer).map(|(at, _)| at) == it.positions().into_iter().min()
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.positions() == [WATERMARK; 2]
    }
}

#[test]
fn model_cursors() {
    check(Shard::new(false));
}

#[test]
#[cfg(feature = "cli")]
fn a_repair_pulls_back_only_the_cursors_past_its_cut() {
    let mut shard = Shard::new(false);
    shard.core.merge("a", 1, WATERMARK).unwrap();
    shard.core.merge("b", 3, WATERMARK).unwrap();
    shard.core.clamp(2);
    assert_eq!(shard.positions(), [1, 2]);
}

#[test]
fn guard_cursor_last_writer_wins() {
    guard(Shard::new(true), NEVER_BACK);
}
