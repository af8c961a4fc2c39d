//! Trimming while records arrive, cursors come and move, and the ceiling rises.

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::cursors::{Cursors, Role};
use crate::cores::trim::{Claims, floor};

const RECORDS: u64 = 2;
const CURSORS: [(&str, Role); 4] = [
    ("fast", Role::Consumer),
    ("slow", Role::Consumer),
    ("index", Role::Materialiser),
    ("", Role::StableFrontier),
];
const NOT_STRANDED: &str = "no lagging consumer is stranded";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: trims to the cursor that is furthest ahead.
    floor_max: bool,
    cursors: Cursors,
    watermark: u64,
    ceiling: u64,
    requested: u64,
    first: u64,
}

impl Shard {
    fn floor(&self) -> u64 {
        let Self { watermark, ceiling, requested, .. } = *self;
        let cursors = &self.cursors;
        match cursors.iter().map(|(_, _, position)| position).max() {
            Some(furthest) if self.floor_max => furthest,
            _ => {
                floor(Claims {
                    watermark,
                    cursors,
                    ceiling,
                    requested,
                    pinned: None,
                    moving: false,
                })
                .0
            }
        }
    }

    fn has(&self, role: Role) -> bool {
        self.cursors.iter().any(|(_, other, _)| other == role)
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        next.add("append", |it| it.watermark = RECORDS.min(it.watermark + 1));
        next.add("the ceiling rises", |it| it.ceiling = (RECORDS - 1).min(it.watermark));
        next.add("told to trim", |it| it.requested = it.watermark);
        next.add("trim", |it| it.first = it.first.max(it.floor()));
        for (name, role) in CURSORS {
            next.add(format!("{name:?} comes or acknowledges"), |it| {
                match it.cursors.position(name) {
                    Some(at) => _ = it.cursors.merge(name, RECORDS.min(at + 1), it.watermark),
                    None => _ = it.cursors.register(name, role, it.first),
                }
            });
        }
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(NOT_STRANDED, |_, it: &Self| {
                it.cursors.iter().all(|(_, role, position)| {
                    it.first <= position || (role == Role::Consumer && it.first <= it.ceiling)
                })
            }),
            Property::always("an unconsumed log keeps all until told", |_, it: &Self| {
                let consumed = it.has(Role::Consumer) || it.has(Role::Materialiser);
                consumed || it.first <= it.requested.max(it.ceiling)
            }),
            Property::always("only durable records go", |_, it: &Self| it.first <= it.watermark),
            Property::sometimes("the ceiling overtakes a consumer", |_, it: &Self| {
                it.cursors.position("slow").is_some_and(|position| position < it.first)
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.first == RECORDS
    }
}

#[test]
fn model_trim() {
    check(Shard::default());
}

#[test]
fn a_lone_cursor_frees_what_it_has_passed_and_is_named_for_the_rest() {
    let cases = [
        (Role::Consumer, 5, 5, Some("consumer \"a\"")),
        (Role::Consumer, 9, 9, None),
        (Role::Materialiser, 5, 5, Some("materialiser \"a\"")),
        (Role::StableFrontier, 1, 1, Some("the stable frontier")),
        (Role::StableFrontier, 5, 2, Some("the lack of a consumer")),
    ];
    for (role, position, first, name) in cases {
        let cursors = &mut Cursors::default();
        cursors.register("a", role, position);
        let claims =
            Claims { watermark: 9, cursors, ceiling: 0, requested: 2, pinned: None, moving: false };
        let (at, holder) = floor(claims);
        assert_eq!((at, holder.map(|it| it.to_string()).as_deref()), (first, name));
    }
}

#[test]
fn guard_trim_floor_max() {
    guard(Shard { floor_max: true, ..Shard::default() }, NOT_STRANDED);
}
