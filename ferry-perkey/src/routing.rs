//! From an input to its lane.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use ferry::engine::{Batched, LaneId, Routing, Table};
use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::Batch;

pub(crate) type Extract<I, T> = Arc<dyn Fn(&I) -> T + Send + Sync>;

/// The user's closures.
pub(crate) struct ByKey<K, I, R> {
    pub(crate) key: Extract<I, K>,
    pub(crate) rank: Option<Extract<I, R>>,
    /// Seeded at random, since keys often come from outside.
    pub(crate) hasher: RandomState,
}

impl<K, I, R> Routing<I> for ByKey<K, I, R>
where
    K: Hash + Eq + Clone + Send + 'static,
    I: Send + 'static,
    R: Ord + Send + 'static,
{
    type Table = KeyTable<K>;
    type Rank = R;
    type Request = Batch<K, I>;

    #[inline]
    fn route(&self, input: &I) -> (Hashed<K>, Option<R>) {
        let key = (self.key)(input);
        let rank = self.rank.as_ref().map(|rank| rank(input));
        (Hashed { hash: self.hasher.hash_one(&key), key }, rank)
    }

    fn request(Hashed { key, .. }: Hashed<K>, inputs: Vec<I>) -> Batch<K, I> {
        Batch { key, inputs }
    }
}

impl<K, I, R> Clone for ByKey<K, I, R> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), rank: self.rank.clone(), hasher: self.hasher.clone() }
    }
}

impl<K: Clone, I> Batched for Batch<K, I> {
    type Input = I;

    fn inputs(&mut self) -> &mut Vec<I> {
        &mut self.inputs
    }

    fn split_off(&mut self, at: usize) -> Self {
        Self { key: self.key.clone(), inputs: self.inputs.split_off(at) }
    }
}

/// A key that was hashed once, before the engine's lock was taken.
#[derive(Clone, PartialEq)]
pub(crate) struct Hashed<K> {
    hash: u64,
    key: K,
}

/// The keys that have lanes now.
pub(crate) struct KeyTable<K> {
    lanes: HashTable<LaneId>,
    /// By lane.
    keys: Vec<Option<Hashed<K>>>,
}

impl<K> Default for KeyTable<K> {
    fn default() -> Self {
        Self { lanes: HashTable::new(), keys: Vec::new() }
    }
}

impl<K: Eq + Clone> Table for KeyTable<K> {
    type Key = Hashed<K>;

    #[inline]
    fn find(&self, key: &Hashed<K>) -> Option<LaneId> {
        self.lanes.find(key.hash, |&lane| self.key(lane) == key).copied()
    }

    fn insert(&mut self, key: Hashed<K>, lane: LaneId) {
        if self.keys.len() <= lane {
            self.keys.resize_with(lane + 1, || None);
        }
        self.lanes.insert_unique(key.hash, lane, |&lane| recorded(&self.keys, lane).hash);
        self.keys[lane] = Some(key);
    }

    #[inline]
    fn key(&self, lane: LaneId) -> &Hashed<K> {
        recorded(&self.keys, lane)
    }

    fn remove(&mut self, lane: LaneId) -> Hashed<K> {
        let entry = self.lanes.find_entry(recorded(&self.keys, lane).hash, |&it| it == lane);
        entry.expect("a lane with a key is in the table").remove();
        self.keys[lane].take().expect("a lane that exists has a key")
    }
}

fn recorded<K>(keys: &[Option<Hashed<K>>], lane: LaneId) -> &Hashed<K> {
    keys[lane].as_ref().expect("a lane that exists has a key")
}
