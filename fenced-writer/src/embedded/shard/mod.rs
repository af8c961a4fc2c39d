//! One shard: a log, the memory that the log's tail amounts to, and an index with the rest.
//!
//! A write is checked and **staged** in the open group. The flusher appends each group to the log
//! as one record, and applies it to memory once it is synced. The materialiser freezes a
//! generation of memory, moves it into the index, and lets the log be trimmed.

mod access;
mod attempts;
mod compactor;
mod flusher;
mod group;
mod ingest;
mod listing;
mod logs;
mod lookup;
mod materialiser;
mod proposal;
mod puts;
mod queue;
mod recovery;
mod retention;
mod rows;
mod space;
mod turn;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use self::group::{Group, Ticket};
pub(super) use self::listing::Listing;
use self::queue::Queue;
pub(super) use self::recovery::{CURSOR, Common, Recovered};
use self::space::Space;
pub(super) use self::turn::Turn;
use super::error::Error;
use super::format::hash::Secret;
use super::format::keys::PerTree;
use super::index::{Index, Usage};
use super::memory::Memory;
use super::resident::Resident;
use super::stats::Stats;
use crate::Key;

pub(super) struct Shard {
    pub(super) log: wal::Shard,
    common: Arc<Common>,
    secret: Secret,
    state: Mutex<State>,
    queue: Queue,
    /// Until the shard closes.
    index: Mutex<Option<Arc<dyn Index>>>,
    /// A call that reads both the index and memory holds this shared throughout. The materialiser
    /// takes it before and after an ingestion, so such a call finds nothing in the index that is
    /// newer than memory was, and nothing leaves memory meanwhile. Never taken on the runtime.
    gate: RwLock<()>,
    /// Lets one writer at a time measure the disk.
    measuring: tokio::sync::Mutex<()>,
    surveying: Mutex<()>,
    ingesting: Resident,
    merging: Resident,
    wake_flusher: Notify,
    wake_materialiser: Notify,
    wake_compactor: Notify,
}

struct State {
    memory: Memory,
    /// The writes that wait for the next append.
    open: Group,
    /// The writes that are being appended.
    flying: Group,
    /// Settled whenever the index or its merging gets ahead, or the shard stops.
    progress: Ticket,
    /// The keys that one writer has to itself.
    turns: HashMap<Key, Ticket>,
    space: Space,
    index: IndexState,
    /// Why writes are refused. Reads go on, unless it is [`Error::Closed`].
    stopped: Option<Error>,
}

/// What is known of the index without asking it, which could block.
#[derive(Debug, Default)]
struct IndexState {
    /// The registry generation that its list of pending keys is right for.
    listed: u64,
    usage: PerTree<Usage>,
    garbage: PerTree<u64>,
    cached_bytes: u64,
    /// Whether the filter is waiting to be filled, or being filled, from the index.
    filter_empty: bool,
    /// Whether the compactor has work in hand.
    is_merging: bool,
    /// Whether somebody waits for all of memory to reach the index.
    flush_wanted: bool,
    /// How many generations have been frozen, and how many retired.
    frozen: u64,
    retired: u64,
}

impl Shard {
    /// Refuses further writes. The first cause stands.
    pub(super) fn stop(&self, cause: Error) {
        let mut state = self.state.lock();
        if state.stopped.is_none() && !matches!(cause, Error::Closed) {
            tracing::error!(%cause, "the embedded store has stopped taking writes");
        }
        state.stopped.get_or_insert(cause);
        state.report_progress();
        drop(state);
        self.wake_flusher.notify_one();
        self.wake_materialiser.notify_one();
        self.wake_compactor.notify_one();
    }

    pub(super) fn stopped(&self) -> Option<Error> {
        self.state.lock().stopped.clone()
    }

    pub(super) fn index(&self) -> Result<Arc<dyn Index>, Error> {
        self.index.lock().clone().ok_or(Error::Closed)
    }

    /// The offsets up to which all the shards had applied their logs, at one moment.
    pub(super) fn cut(shards: &[Arc<Self>]) -> Vec<u64> {
        let states: Vec<_> = shards.iter().map(|shard| shard.state.lock()).collect();
        states.iter().map(|state| state.memory.offset).collect()
    }

    pub(super) fn add_to(&self, stats: &mut Stats) {
        let log = self.log.status();
        stats.log_appends += log.appends;
        stats.log_syncs += log.syncs;
        stats.log_bytes += log.disk_bytes;
        let state = self.state.lock();
        stats.index_bytes += state.index.bytes();
        stats.lag_bytes += state.lag_bytes();
        stats.memory_bytes += state.memory.bytes() + state.index.cached_bytes;
        stats.is_full |= state.space.is_short();
        stats.ingestions += state.index.retired;
    }
}

impl State {
    fn report_progress(&mut self) {
        std::mem::take(&mut self.progress).settle(Ok(()));
    }

    /// The bytes of the log that the index lacks.
    fn lag_bytes(&self) -> u64 {
        self.memory.generations().map(|generation| generation.logged_bytes as u64).sum()
    }
}

impl IndexState {
    fn bytes(&self) -> u64 {
        self.usage.iter().map(|usage| usage.bytes).sum()
    }
}
