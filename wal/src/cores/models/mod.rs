//! Models of the cores. Each action is one step that a shell takes under the shard's lock.

mod admission;
mod allocator;
mod cursors;
mod fence;
mod pins;
mod resume;
mod trim;
mod watermark;

use std::fmt::Debug;
use std::hash::Hash;

use stateright::{Model, Property};
use testkit::model::{assert_safe, assert_violates, check_liveness};

use crate::format::Point;

/// A model whose state carries its own settings, and whose actions are named by text.
trait World: Clone + Debug + Eq + Hash + Send + Sync + 'static {
    /// Offers every step that can be taken now.
    fn steps(&self, next: &mut Steps<Self>);
    fn properties() -> Vec<Property<Checked<Self>>>;
    /// What must hold when no step is left.
    fn is_settled(&self) -> bool;
}

struct Steps<W> {
    from: W,
    taken: Vec<(String, W)>,
}

impl<W: World> Steps<W> {
    fn add(&mut self, name: impl Into<String>, step: impl FnOnce(&mut W)) {
        let mut world = self.from.clone();
        step(&mut world);
        self.taken.push((name.into(), world));
    }
}

struct Checked<W>(W);

impl<W: World> Model for Checked<W> {
    type State = W;
    type Action = (String, W);

    fn init_states(&self) -> Vec<W> {
        vec![self.0.clone()]
    }

    fn actions(&self, world: &W, actions: &mut Vec<Self::Action>) {
        let mut steps = Steps { from: world.clone(), taken: Vec::new() };
        world.steps(&mut steps);
        actions.append(&mut steps.taken);
    }

    fn next_state(&self, _: &W, (_, world): Self::Action) -> Option<W> {
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        W::properties()
    }
}

/// Every property holds, and every run ends settled.
fn check<W: World>(world: W) {
    assert_safe(Checked(world.clone()));
    check_liveness(&Checked(world), W::is_settled).unwrap();
}

fn guard<W: World>(world: W, property: &'static str) {
    assert_violates(Checked(world), property);
}

/// The point at `offset`, in a shard with one byte and one segment for each record.
fn point(offset: u64) -> Point {
    Point { segment: offset, position: 0, offset }
}
