//! Pins that are taken, raised and cleared while the shard trims all that it can.

use stateright::Property;

use super::{Checked, Steps, World, check, guard};
use crate::cores::cursors::Cursors;
use crate::cores::pins::Pins;
use crate::cores::trim::{Claims, floor};

const WATERMARK: u64 = 3;
const BELOW_PINS: &str = "the floor is never above a live pin";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Pin {
    #[default]
    NotYet,
    At(u64),
    Cleared,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Shard {
    /// The guard: the highest pin stands for all.
    floor_max: bool,
    core: Pins,
    pins: [Pin; 3],
    first: u64,
}

impl Shard {
    fn live(&self) -> impl Iterator<Item = u64> {
        self.pins.into_iter().filter_map(|pin| if let Pin::At(at) = pin { Some(at) } else { None })
    }

    fn blocked_floor(&self) -> Option<u64> {
        if self.floor_max { self.live().max() } else { self.core.floor() }
    }
}

impl World for Shard {
    fn steps(&self, next: &mut Steps<Self>) {
        for (who, pin) in self.pins.into_iter().enumerate() {
            for to in 0..=WATERMARK {
                next.add(format!("{who} pins {to}"), |it| match pin {
                    Pin::NotYet if it.core.take(to, it.first) => it.pins[who] = Pin::At(to),
                    Pin::At(from) => it.pins[who] = Pin::At(it.core.raise(from, to)),
                    _ => {}
                });
            }
            if let Pin::At(at) = pin {
                next.add(format!("{who} is cleared"), |it| {
                    it.core.clear(at);
                    it.pins[who] = Pin::Cleared;
                });
            }
        }
        next.add("trim", |it| {
            let (cursors, pinned) = (&Cursors::default(), it.blocked_floor());
            let (watermark, requested) = (WATERMARK, WATERMARK.min(it.first + 1));
            let claims =
                Claims { watermark, cursors, ceiling: 0, requested, pinned, moving: false };
            it.first = it.first.max(floor(claims).0);
        });
    }

    fn properties() -> Vec<Property<Checked<Self>>> {
        vec![
            Property::always(BELOW_PINS, |_, it: &Self| it.live().all(|pin| it.first <= pin)),
            Property::always("only live pins block", |_, it: &Self| {
                it.core.floor() == it.live().min()
            }),
        ]
    }

    fn is_settled(&self) -> bool {
        self.first == WATERMARK && self.core == Pins::default()
    }
}

#[test]
fn model_pins() {
    check(Shard::default());
}

#[test]
fn guard_blocked_floor_max() {
    guard(Shard { floor_max: true, ..Shard::default() }, BELOW_PINS);
}
