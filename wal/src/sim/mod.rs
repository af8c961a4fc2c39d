//! A simulated disk for tests: seeded, free of threads and clocks, and as unkind as a real one may be.
//!
//! ```
//! use wal::sim::{Crash, SimDisk};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> wal::Result<()> {
//! let disk = SimDisk::new(7);
//! let log = wal::Log::builder().disk(disk.clone()).open("log").await?;
//! log.shard(0).append(b"kept").await?;
//!
//! disk.crash(Crash::PowerLoss);
//! let log = wal::Log::builder().disk(disk).open("log").await?;
//! assert_eq!(log.shard(0).offsets(), 0..1);
//! # Ok(())
//! # }
//! ```

mod calls;
mod inode;
mod machine;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use machine::Machine;

/// A [`Disk`](crate::Disk) in memory that keeps what is written apart from what is durable. Clones
/// share it. Each call is one *step*, and lets other tasks run a seeded number of times.
#[derive(Clone)]
pub struct SimDisk {
    machine: Arc<Mutex<Machine>>,
    holding_syncs: watch::Sender<bool>,
}

/// How a process ends. Either way its locks are freed, and its directories and files fail from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The page cache survives, with what was not synced still at risk.
    Kill,
    /// Any subset of the unsynced sectors and directory changes survives.
    PowerLoss,
}

impl SimDisk {
    /// An empty disk of no limit, whose every choice follows from `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            machine: Arc::new(Machine::new(seed).into()),
            holding_syncs: watch::Sender::new(false),
        }
    }

    /// Crashes now.
    pub fn crash(&self, crash: Crash) {
        self.machine.lock().crash(crash);
    }

    /// How many calls have been made, which is also the number of the next step.
    pub fn steps(&self) -> u64 {
        self.machine.lock().steps
    }

    /// Crashes instead of taking this step, unless there is another crash first.
    pub fn crash_at(&self, step: u64, crash: Crash) {
        self.machine.lock().faults.crash_at = Some((step, crash));
    }

    /// How many times it has crashed.
    pub fn crashes(&self) -> u64 {
        self.machine.lock().boot
    }

    /// Fails this step. A failed write may have written a part. A failed sync leaves pages in the
    /// cache that never reach the disk, and is reported once on each descriptor, as on Linux.
    pub fn fail_at(&self, step: u64) {
        self.machine.lock().faults.fail_at = Some(step);
    }

    /// Fails each step with this probability.
    pub fn fail_randomly(&self, probability: f64) {
        self.machine.lock().faults.failure_rate = probability;
    }

    /// Makes about half of all reads and writes stop short.
    pub fn shorten_calls(&self, shorten: bool) {
        self.machine.lock().faults.short_calls = shorten;
    }

    /// Limits the total size of the files.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.machine.lock().faults.capacity = bytes;
    }

    /// Makes each sync take up to this long on tokio's clock.
    pub fn set_latency(&self, latency: Duration) {
        self.machine.lock().faults.latency = latency;
    }

    /// Makes syncs of files wait until this is turned off again.
    pub fn hold_syncs(&self, hold: bool) {
        self.holding_syncs.send_replace(hold);
    }

    /// Makes syncs of segment files succeed without doing anything, for a guard: a test that still
    /// passes does not check durability.
    pub fn lie_about_syncs(&self, lie: bool) {
        self.machine.lock().faults.lying = lie;
    }

    /// The total size of the files.
    pub fn used_bytes(&self) -> u64 {
        self.machine.lock().used_bytes()
    }

    /// Every file, as a reader would see it now.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.machine.lock().files()
    }

    /// Durably replaces a file, or with `None` removes it, as damage would.
    pub fn tamper(&self, file: impl AsRef<Path>, contents: Option<Vec<u8>>) {
        self.machine.lock().tamper(file.as_ref(), contents);
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimDisk").finish_non_exhaustive()
    }
}
