//! An index in memory that can crash and fail.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;
use std::{fmt, mem};

use parking_lot::Mutex;
use tokio::sync::watch;
use wal::sim::Crash;

use super::{Index, Sink, Usage, Visit};
use crate::embedded::error::{Error, Result};
use crate::embedded::format::keys::Tree;
use crate::embedded::format::reaper::Reaper;

/// A tree merges after this many ingestions.
const GATHERED: u32 = 4;

/// Stands in for the key-value engine of a simulated store. A handle: clones share the contents.
///
/// Each read, each merge, and the writing and the syncing of each ingestion is one **step**. What
/// was written and not synced survives a kill, and may not survive a power loss. A crash makes the
/// open store's calls fail from then on; crash its `SimDisk` too, and open the store again.
#[derive(Clone)]
pub struct FakeIndex {
    world: Arc<Mutex<World>>,
    held: watch::Sender<bool>,
    pub(crate) closing: Arc<AtomicUsize>,
}

#[derive(Clone)]
struct World {
    trees: BTreeMap<(usize, usize), FakeTree>,
    random: fastrand::Rng,
    /// Counts the openings and crashes. A store works only while this stands.
    life: u64,
    steps: u64,
    crash_at: Option<(u64, Crash)>,
    fail_at: Option<u64>,
    failure_rate: f64,
    capacity: u64,
    latency: Duration,
}

type Change = (Vec<u8>, Option<Vec<u8>>);

#[derive(Clone, Default)]
struct FakeTree {
    items: Arc<BTreeMap<Vec<u8>, Vec<u8>>>,
    bytes: u64,
    /// Takes the tree back to what is durable.
    undo: Vec<Change>,
    gathered: u32,
}

impl FakeIndex {
    /// An empty index, whose faults are drawn from `seed`.
    pub fn new(seed: u64) -> Self {
        Self::of(World {
            trees: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            life: 0,
            steps: 0,
            crash_at: None,
            fail_at: None,
            failure_rate: 0.0,
            capacity: u64::MAX,
            latency: Duration::ZERO,
        })
    }

    fn of(world: World) -> Self {
        let (world, held) = (Arc::new(Mutex::new(world)), watch::Sender::new(false));
        Self { world, held, closing: Arc::default() }
    }

    /// A separate index with today's contents.
    #[must_use]
    pub fn copy(&self) -> Self {
        Self::of(self.world.lock().clone())
    }

    /// Crashes now.
    pub fn crash(&self, crash: Crash) {
        self.world.lock().crash(crash);
    }

    /// How many steps have been taken, which is also the number of the next.
    pub fn steps(&self) -> u64 {
        self.world.lock().steps
    }

    /// Crashes instead of taking this step.
    pub fn crash_at(&self, step: u64, crash: Crash) {
        self.world.lock().crash_at = Some((step, crash));
    }

    /// Makes this one step fail.
    pub fn fail_at(&self, step: u64) {
        self.world.lock().fail_at = Some(step);
    }

    /// Makes each step fail with this probability.
    pub fn fail_randomly(&self, probability: f64) {
        self.world.lock().failure_rate = probability;
    }

    /// Limits the bytes of keys and values, with a merge's output while it is being written.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.world.lock().capacity = bytes.unwrap_or(u64::MAX);
    }

    /// Makes each piece of work on the index take up to twice this long.
    pub fn set_latency(&self, latency: Duration) {
        self.world.lock().latency = latency;
    }

    /// Keeps the materialiser, merges, opening and closing waiting. Reads go on.
    pub fn hold(&self, hold: bool) {
        self.held.send_replace(hold);
    }

    /// The bytes of all keys and values.
    pub fn used_bytes(&self) -> u64 {
        self.world.lock().used_bytes()
    }

    pub(in crate::embedded) fn open(&self, shards: usize) -> Vec<Arc<dyn Index>> {
        let world = &mut *self.world.lock();
        world.life += 1;
        let open = |shard| Opened { world: self.world.clone(), shard, life: world.life };
        (0..shards).map(|shard| Arc::new(open(shard)) as _).collect()
    }

    pub(crate) async fn released(&self) {
        let _ = self.held.subscribe().wait_for(|held| !held).await;
    }

    pub(crate) async fn slowly<T>(&self, job: impl FnOnce() -> T) -> T {
        self.pause().await;
        let outcome = job();
        self.pause().await;
        outcome
    }

    async fn pause(&self) {
        let delay = {
            let world = &mut *self.world.lock();
            world.latency.mul_f64(world.random.f64())
        };
        match delay {
            Duration::ZERO => tokio::task::yield_now().await,
            delay => tokio::time::sleep(delay).await,
        }
    }
}

impl fmt::Debug for FakeIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeIndex").field("steps", &self.steps()).finish_non_exhaustive()
    }
}

impl World {
    fn crash(&mut self, crash: Crash) {
        self.life += 1;
        for tree in self.trees.values_mut() {
            if crash == Crash::PowerLoss {
                let undo = mem::take(&mut tree.undo);
                if !undo.is_empty() && self.random.bool() {
                    undo.into_iter().rev().for_each(|change| drop(tree.change(change)));
                }
            }
        }
    }

    fn used_bytes(&self) -> u64 {
        self.trees.values().map(|tree| tree.bytes).sum()
    }

    fn need(&self, bytes: u64) -> Result<()> {
        let fits = self.used_bytes() + bytes <= self.capacity;
        if fits { Ok(()) } else { Err(Error::index("the simulated index is full")) }
    }
}

impl FakeTree {
    /// Returns the change that undoes this one.
    fn change(&mut self, (key, value): Change) -> Change {
        self.bytes += size(&key, value.as_deref());
        let items = Arc::make_mut(&mut self.items);
        let old = match value {
            Some(value) => items.insert(key.clone(), value),
            None => items.remove(&key),
        };
        self.bytes -= size(&key, old.as_deref());
        (key, old)
    }
}

fn size(key: &[u8], value: Option<&[u8]>) -> u64 {
    value.map_or(0, |value| (key.len() + value.len()) as u64)
}

/// One shard's index, as one opening of the store sees it.
struct Opened {
    world: Arc<Mutex<World>>,
    shard: usize,
    life: u64,
}

impl Opened {
    fn step<T>(&self, tree: Tree, act: impl FnOnce(&mut FakeTree) -> T) -> Result<T> {
        let world = &mut *self.world.lock();
        let step = world.steps;
        if world.life == self.life {
            world.steps += 1;
            if let Some((_, crash)) = world.crash_at.take_if(|(at, _)| *at == step) {
                world.crash(crash);
            }
        }
        if world.life != self.life {
            return Err(Error::index("the simulated index has crashed"));
        }
        if world.fail_at == Some(step) || world.random.f64() < world.failure_rate {
            return Err(Error::index("a simulated failure"));
        }
        Ok(act(world.trees.entry((self.shard, tree.0)).or_default()))
    }

    fn peek<T: Default>(&self, tree: Tree, look: impl FnOnce(&FakeTree) -> T) -> T {
        self.world.lock().trees.get(&(self.shard, tree.0)).map(look).unwrap_or_default()
    }
}

impl Index for Opened {
    fn get(&self, tree: Tree, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.step(tree, |tree| tree.items.get(key).cloned())
    }

    fn scan(&self, tree: Tree, from: &[u8], to: &[u8], visit: &mut Visit<'_>) -> Result<()> {
        let items = self.step(tree, |tree| tree.items.clone())?;
        for (key, value) in items.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to))) {
            if !visit(key, value)? {
                break;
            }
        }
        Ok(())
    }

    fn ingest(&self, tree: Tree, fill: &mut dyn FnMut(&mut dyn Sink) -> Result<()>) -> Result<()> {
        let mut changes: Vec<Change> = Vec::new();
        fill(&mut changes)?;
        assert!(changes.is_sorted_by(|a, b| a.0 < b.0), "an ingestion's keys must ascend");
        let bytes = changes.iter().map(|(key, value)| size(key, value.as_deref())).sum();
        self.world.lock().need(bytes)?;
        self.step(tree, |tree| {
            let undo: Vec<_> = changes.into_iter().map(|change| tree.change(change)).collect();
            tree.undo.extend(undo);
            tree.gathered += 1;
        })?;
        self.step(tree, |tree| tree.undo.clear())
    }

    fn tidy(&self, tree: Tree) -> Result<bool> {
        let is_due = self.peek(tree, |tree| tree.gathered >= GATHERED);
        if is_due { self.reclaim(tree).map(|()| true) } else { Ok(false) }
    }

    fn reclaim(&self, tree: Tree) -> Result<()> {
        let (mut reaper, mut dead, mut kept) = (Reaper::default(), Vec::new(), 0);
        for (key, value) in &*self.peek(tree, |tree| tree.items.clone()) {
            match reaper.keeps(key, value) {
                true => kept += size(key, Some(value)),
                false => dead.push((key.clone(), None)),
            }
        }
        self.world.lock().need(kept)?;
        self.step(tree, |tree| {
            dead.into_iter().for_each(|change| drop(tree.change(change)));
            (tree.undo, tree.gathered) = (Vec::new(), 0);
        })
    }

    fn interrupt(&self) {}

    fn usage(&self, tree: Tree) -> Usage {
        self.peek(tree, |tree| Usage { bytes: tree.bytes, crowded: tree.gathered >= 2 * GATHERED })
    }

    fn free_space(&self) -> Result<u64> {
        let world = self.world.lock();
        Ok(world.capacity.saturating_sub(world.used_bytes()))
    }

    fn cached_bytes(&self) -> u64 {
        0
    }
}

impl Sink for Vec<Change> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push((key.to_vec(), Some(value.to_vec())));
        Ok(())
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.push((key.to_vec(), None));
        Ok(())
    }
}
