//! The simulated disk's directories and faults.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::Crash;
use super::inode::Inode;

pub(super) type Node = Arc<Mutex<Inode>>;

pub(super) struct Machine {
    pub(super) rng: Rng,
    pub(super) faults: Faults,
    pub(super) steps: u64,
    /// Rises at each crash, which cuts off whatever was opened before.
    pub(super) boot: u64,
    pub(super) directories: BTreeMap<PathBuf, Entries>,
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) crash_at: Option<(u64, Crash)>,
    pub(super) fail_at: Option<u64>,
    pub(super) failure_rate: f64,
    pub(super) short_calls: bool,
    pub(super) capacity: Option<u64>,
    pub(super) latency: Duration,
    pub(super) lying: bool,
}

#[derive(Default)]
pub(super) struct Entries {
    pub(super) current: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Change>,
    /// The step that took the lock.
    pub(super) locked_by: Option<u64>,
}

/// One atomic change to a directory; a rename has both parts.
pub(super) struct Change {
    pub(super) unlink: Option<String>,
    pub(super) link: Option<(String, Node)>,
}

impl Change {
    fn apply(&self, entries: &mut BTreeMap<String, Node>) {
        if let Some((name, node)) = &self.link {
            // Even if an earlier rename of it was lost, a file has only one name.
            entries.retain(|_, other| !Arc::ptr_eq(node, other));
            entries.insert(name.clone(), node.clone());
        }
        if let Some(name) = &self.unlink {
            entries.remove(name);
        }
    }
}

impl Entries {
    pub(super) fn change(&mut self, change: Change) {
        change.apply(&mut self.current);
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.clear();
        self.durable.clone_from(&self.current);
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        for change in self.unsynced.drain(..).filter(|_| rng.bool()) {
            change.apply(&mut self.durable);
        }
        self.current.clone_from(&self.durable);
        self.current.values().for_each(|node| node.lock().lose_power(rng));
    }
}

impl Machine {
    pub(super) fn new(seed: u64) -> Self {
        let (rng, faults) = (Rng::with_seed(seed), Faults::default());
        Self { rng, faults, steps: 0, boot: 0, directories: BTreeMap::new() }
    }

    pub(super) fn crash(&mut self, crash: Crash) {
        self.boot += 1;
        self.faults.crash_at = None;
        for entries in self.directories.values_mut() {
            entries.locked_by = None;
            if crash == Crash::PowerLoss {
                entries.lose_power(&mut self.rng);
            }
        }
    }

    /// Takes a step for a process of this `boot`, and says whether the call is to fail.
    pub(super) fn step(&mut self, boot: u64) -> io::Result<bool> {
        if boot == self.boot {
            let step = self.steps;
            self.steps += 1;
            match self.faults.crash_at {
                Some((at, crash)) if at == step => self.crash(crash),
                _ => {
                    let unlucky = self.rng.f64() < self.faults.failure_rate;
                    return Ok(unlucky || self.faults.fail_at == Some(step));
                }
            }
        }
        Err(io::Error::other("the simulated process has crashed"))
    }

    /// How many of `wanted` bytes one call moves.
    pub(super) fn portion(&mut self, wanted: usize) -> usize {
        let short = self.faults.short_calls && wanted > 1 && self.rng.bool();
        if short { self.rng.usize(1..wanted) } else { wanted }
    }

    pub(super) fn used_bytes(&self) -> u64 {
        let nodes = self.directories.values().flat_map(|entries| entries.current.values());
        nodes.map(|node| node.lock().cache.len() as u64).sum()
    }

    pub(super) fn free_bytes(&self) -> u64 {
        self.faults.capacity.map_or(1 << 50, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    pub(super) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = self.directories.iter().flat_map(|(path, entries)| {
            entries.current.iter().map(|(name, node)| (path.join(name), node.lock().cache.clone()))
        });
        files.collect()
    }

    pub(super) fn tamper(&mut self, file: &Path, contents: Option<Vec<u8>>) {
        let (directory, name) = file.parent().zip(file.file_name()).expect("the path of a file");
        let name = name.to_string_lossy().into_owned();
        let entries = self.directories.entry(directory.into()).or_default();
        match contents.map(Inode::durable) {
            Some(inode) => *entries.current.entry(name).or_default().lock() = inode,
            None => drop(entries.current.remove(&name)),
        }
        entries.sync();
    }
}
