//! A shard's life: checking its index against its log, replaying the rest, running, closing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

use super::{IndexState, Shard, State};
use crate::embedded::error::{Error, Result};
use crate::embedded::format::checkpoint::Checkpoint;
use crate::embedded::format::keys::{CHECKPOINT, STAMP, Tree};
use crate::embedded::format::wire::Input;
use crate::embedded::index::Index;
use crate::embedded::memory::Memory;
use crate::embedded::offload::Offload;
use crate::embedded::resident::Resident;
use crate::embedded::settings::Budget;
use crate::store::Registry;

/// The name of the materialiser's cursor in the log.
pub(crate) const CURSOR: &str = "index";

/// What all of a store's shards share.
pub(crate) struct Common {
    pub(crate) budget: Budget,
    pub(crate) offload: Offload,
    /// The first shard's, once it is durable.
    registry: Mutex<Registry>,
    generation: AtomicU64,
}

impl Common {
    pub(crate) fn new(budget: Budget, offload: Offload) -> Self {
        Self { budget, offload, registry: Mutex::default(), generation: AtomicU64::new(0) }
    }

    pub(crate) fn registry(&self) -> Registry {
        self.registry.lock().clone()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(super) fn publish(&self, registry: &Registry) {
        let mut current = self.registry.lock();
        if registry.generation > current.generation {
            current.clone_from(registry);
            self.generation.store(registry.generation, Ordering::Release);
        }
    }
}

/// A shard whose memory is up to date, and whose tasks have yet to start.
pub(crate) struct Recovered {
    pub(crate) shard: Arc<Shard>,
    cursor: wal::Cursor,
    checkpoint: Checkpoint,
}

/// The index's checkpoint, if it has one, checked against its other trees.
fn read_checkpoint(index: &dyn Index) -> Result<Option<Checkpoint>> {
    let Some(bytes) = index.get(Tree::HEADS, &[CHECKPOINT])? else { return Ok(None) };
    let checkpoint = Checkpoint::parse(&bytes)?;
    for tree in Tree::histories() {
        let stamp = index.get(tree, &[STAMP])?.map(|bytes| Input(&bytes).word()).transpose()?;
        if stamp.unwrap_or(0) < checkpoint.stamps[tree.0] {
            let tree = tree.0;
            return Err(Error::damaged(format!("tree {tree} of the index is lost or out of date")));
        }
    }
    Ok(Some(checkpoint))
}

/// Decides whether an index may be served with a log whose cursor is at `acked`.
fn check_match(checkpoint: &Checkpoint, owner: (u128, u64), acked: u64, end: u64) -> Result<()> {
    let (shard, held) = (owner.1, checkpoint.offset);
    Err(Error::damaged(if checkpoint.owner != owner {
        format!("the index of shard {shard} belongs to another log")
    } else if held < acked {
        format!(
            "the index of shard {shard} is lost or out of date: it holds {held} records, \
             and the log has let go of {acked}"
        )
    } else if held > end {
        format!(
            "the log of shard {shard} is out of date: it ends at {end} records, \
             and the index holds {held}"
        )
    } else {
        return Ok(());
    }))
}

impl Recovered {
    pub(crate) async fn open(
        log: &wal::Log,
        number: usize,
        index: Arc<dyn Index>,
        common: Arc<Common>,
    ) -> Result<Self> {
        let (owner, log) = ((log.id(), number as u64), log.shard(number).clone());
        let cursor = log.materialiser(CURSOR).await.map_err(Error::log)?;
        let stored = index.clone();
        let checkpoint = common.offload.long(move || read_checkpoint(&*stored)).await??;
        let checkpoint = checkpoint.unwrap_or_else(|| Checkpoint::new(owner.0, owner.1));
        check_match(&checkpoint, owner, cursor.position(), log.offsets().end)?;

        let mut memory = Memory::new(&checkpoint, &common.budget);
        let mut reader = log.reader(checkpoint.offset);
        while let Some(batch) = reader.next_batch().await.map_err(Error::log)? {
            let replay = common.offload.long(move || {
                batch.iter().try_for_each(|(_, record)| memory.apply(record)).map(|()| memory)
            });
            memory = replay.await??;
        }
        common.publish(&memory.registry);
        let is_empty = checkpoint == Checkpoint::new(owner.0, owner.1);
        if is_empty {
            memory.filter.complete();
        }

        let state = State {
            memory,
            open: Default::default(),
            flying: Default::default(),
            progress: Default::default(),
            turns: Default::default(),
            space: Default::default(),
            index: IndexState {
                listed: checkpoint.registry.generation,
                garbage: checkpoint.garbage,
                filter_empty: !is_empty,
                is_merging: true,
                ..IndexState::default()
            },
            stopped: None,
        };
        let shard = Arc::new(Shard {
            log,
            common,
            secret: checkpoint.secret,
            state: Mutex::new(state),
            queue: Default::default(),
            index: Mutex::new(Some(index.clone())),
            gate: RwLock::new(()),
            measuring: Default::default(),
            surveying: Mutex::new(()),
            ingesting: Resident::new("ferry-ingest"),
            merging: Resident::new("ferry-merge"),
            wake_flusher: Default::default(),
            wake_materialiser: Default::default(),
            wake_compactor: Default::default(),
        });
        let surveyed = shard.clone();
        shard.common.offload.long(move || surveyed.survey(&*index)).await?;
        Ok(Self { shard, cursor, checkpoint })
    }

    /// Runs the shard until it stops, then puts memory into the index if it was only closed.
    pub(crate) async fn run(self) -> Result<()> {
        let Self { shard, cursor, checkpoint } = self;
        let index = shard.index()?;
        // A task of its own, since it is woken for every group.
        let flushing = tokio::spawn(shard.clone().flush());
        let flusher = async {
            if let Err(error) = flushing.await {
                shard.stop(Error::index(error));
                shard.abandon();
            }
        };
        let compactor = async {
            if let Err(cause) = shard.compact().await {
                shard.stop(cause);
            }
        };
        let materialiser = async {
            let checkpoint = shard.materialise(&cursor, checkpoint).await;
            let checkpoint = checkpoint.inspect_err(|cause| shard.stop(cause.clone()));
            index.interrupt();
            checkpoint
        };
        let ((), (), last) = futures::future::join3(flusher, compactor, materialiser).await;
        match (last?, shard.stopped().expect("the tasks end only once the shard has stopped")) {
            (_, Error::Closed) if shard.is_clean() => Ok(()),
            (last, Error::Closed) => shard.materialise_once(&cursor, last).await.map(drop),
            (_, cause) => Err(cause),
        }
    }
}

impl Shard {
    fn is_clean(&self) -> bool {
        self.state.lock().memory.active.size() == 0
    }

    /// Waits for the calls that are reading the index, and lets go of it.
    pub(crate) async fn release_index(self: &Arc<Self>) {
        let (shard, index) = (self.clone(), self.index.lock().take());
        let _ = self.common.offload.long(move || drop((shard.gate.write(), index))).await;
    }
}
