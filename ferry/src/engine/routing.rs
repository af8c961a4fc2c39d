//! What a layer supplies to the engine.

use super::LaneId;

/// How inputs of type `I` find their lanes, and what the inner service is given.
pub trait Routing<I>: Send + Sync + 'static {
    /// Finds lanes by key.
    type Table: Table<Key: Send> + Send;
    /// Orders the inputs that wait in one lane, lowest first.
    type Rank: Ord + Send;
    /// A batch, as the inner service takes it.
    type Request: Send;

    /// The input's key, and its rank if inputs are ranked. Runs outside the engine's lock.
    fn route(&self, input: &I) -> (<Self::Table as Table>::Key, Option<Self::Rank>);

    /// Wraps one lane's inputs.
    fn request(key: <Self::Table as Table>::Key, inputs: Vec<I>) -> Self::Request;
}

/// A two-way map between keys and the lanes that exist now. It is never iterated, so no behaviour
/// depends on its order.
pub trait Table: Default {
    /// Names a lane.
    type Key: Clone;

    /// The key's lane, if it has one.
    fn find(&self, key: &Self::Key) -> Option<LaneId>;

    /// Records the lane of a key that has none.
    fn insert(&mut self, key: Self::Key, lane: LaneId);

    /// The key of a lane that is recorded.
    fn key(&self, lane: LaneId) -> &Self::Key;

    /// Forgets a lane that is recorded, and returns its key.
    fn remove(&mut self, lane: LaneId) -> Self::Key;
}

/// A batch of either layer, as the adapters see it.
pub trait Batched {
    /// One caller's input.
    type Input;

    /// The inputs, in order.
    fn inputs(&mut self) -> &mut Vec<Self::Input>;

    /// Removes the inputs from `at` on, as a batch of their own.
    fn split_off(&mut self, at: usize) -> Self;
}

impl<I> Batched for Vec<I> {
    type Input = I;

    fn inputs(&mut self) -> &mut Self {
        self
    }

    fn split_off(&mut self, at: usize) -> Self {
        Vec::split_off(self, at)
    }
}

/// Sends every input to the same lane.
#[derive(Debug)]
pub(crate) struct OneLane;

impl<I: Send> Routing<I> for OneLane {
    type Table = Option<LaneId>;
    type Rank = ();
    type Request = Vec<I>;

    #[inline]
    fn route(&self, _: &I) -> ((), Option<()>) {
        ((), None)
    }

    fn request((): (), inputs: Vec<I>) -> Vec<I> {
        inputs
    }
}

impl Table for Option<LaneId> {
    type Key = ();

    #[inline]
    fn find(&self, (): &()) -> Option<LaneId> {
        *self
    }

    #[inline]
    fn insert(&mut self, (): (), lane: LaneId) {
        *self = Some(lane);
    }

    #[inline]
    fn key(&self, _: LaneId) -> &() {
        &()
    }

    #[inline]
    fn remove(&mut self, _: LaneId) {
        *self = None;
    }
}
