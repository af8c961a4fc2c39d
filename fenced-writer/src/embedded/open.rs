//! Opening a store, and the task that later closes it.

use std::path::{self, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{RwLock, SetOnce};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::error::{Error, Result};
use super::index::Index;
use super::index::lsm::LsmIndex;
use super::offload::Offload;
use super::settings::{Budget, Builder};
use super::shard::{Common, Recovered, Shard};
use super::{EmbeddedStore, directory};

/// How long opening waits for a store whose last handle was dropped.
const CLOSING_PATIENCE: Duration = Duration::from_secs(60);

/// How long it waits otherwise, since the tasks of a dropped writer let go of their handles later.
const DROPPING_PATIENCE: Duration = Duration::from_secs(1);

/// Where a store keeps its log and indexes.
pub(super) enum Home {
    Directory(PathBuf),
    #[cfg(feature = "test-util")]
    Simulated(wal::sim::SimDisk, super::sim::FakeIndex),
}

/// A store's log and indexes, open but not yet in use.
pub(super) struct Parts {
    pub(super) log: wal::Log,
    pub(super) indexes: Vec<Arc<dyn Index>>,
    pub(super) offload: Offload,
    budget: Budget,
    closing: Arc<AtomicUsize>,
}

/// What the handles of a store share. Dropping it closes the store.
pub(super) struct Open {
    pub(super) shards: Vec<Arc<Shard>>,
    pub(super) common: Arc<Common>,
    pub(super) log_id: u128,
    /// Pruning holds this shared, so that no view is registered between its check and its effect.
    pub(super) registering: RwLock<()>,
    /// Held from the look at a clear's sentinel until its last shard is cleared.
    pub(super) clearing: tokio::sync::Mutex<()>,
    ending: Arc<Ending>,
}

/// Shared by the handles and the task that closes the store.
struct Ending {
    wanted: CancellationToken,
    outcome: SetOnce<Result<()>>,
    /// How many stores have lost their last handle and still hold their directory.
    closing: Arc<AtomicUsize>,
    is_counted: OnceLock<()>,
}

pub(super) async fn open(settings: Builder, mut home: Home) -> Result<EmbeddedStore> {
    let offload = home.offload();
    match &mut home {
        Home::Directory(path) => {
            *path = path::absolute(&path).map_err(Error::io(path))?;
            settings.budget(settings.shards.unwrap_or(1)).map(drop)?;
            let path = path.clone();
            offload.long(move || directory::check(&path)).await??;
        }
        #[cfg(feature = "test-util")]
        Home::Simulated(..) => {}
    }
    Parts::open(&settings, home, offload).await?.start().await
}

impl Home {
    fn offload(&self) -> Offload {
        match self {
            Self::Directory(_) => Offload::threads(),
            #[cfg(feature = "test-util")]
            Self::Simulated(_, index) => Offload::Simulated(index.clone()),
        }
    }

    fn closing(&self) -> Arc<AtomicUsize> {
        static IN_THIS_PROCESS: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
        match self {
            Self::Directory(_) => IN_THIS_PROCESS.clone(),
            #[cfg(feature = "test-util")]
            Self::Simulated(_, index) => index.closing.clone(),
        }
    }

    async fn open_log(&self, settings: &Builder) -> Result<wal::Log> {
        let segment_bytes = settings.budget(settings.shards.unwrap_or(1))?.segment_bytes();
        let mut log = wal::Log::builder().segment_bytes(segment_bytes);
        if let Some(shards) = settings.shards {
            log = log.shards(shards);
        }
        let opened = match self {
            Self::Directory(path) => log.open(directory::log_in(path)).await,
            #[cfg(feature = "test-util")]
            Self::Simulated(disk, _) => log.disk(disk.clone()).open("/store/log").await,
        };
        opened.map_err(Error::log)
    }

    fn open_indexes(self, budget: &Budget) -> Result<Vec<Arc<dyn Index>>> {
        let shards = budget.shards as usize;
        match self {
            Self::Directory(path) => {
                directory::stamp(&path)?;
                let open =
                    |n| LsmIndex::open(&directory::index_in(&path, n), budget.index_cache, shards);
                (0..shards).map(|n| Ok(Arc::new(open(n)?) as _)).collect()
            }
            #[cfg(feature = "test-util")]
            Self::Simulated(_, index) => Ok(index.open(shards)),
        }
    }
}

impl Parts {
    pub(super) async fn open(settings: &Builder, home: Home, offload: Offload) -> Result<Self> {
        let (closing, began) = (home.closing(), Instant::now());
        // The log's lock covers the indexes too.
        let log = loop {
            let is_closing = closing.load(Ordering::SeqCst) > 0;
            let patience = if is_closing { CLOSING_PATIENCE } else { DROPPING_PATIENCE };
            let may_come_free = began.elapsed() < patience;
            match home.open_log(settings).await {
                Err(Error::Locked(_)) if may_come_free => {
                    sleep(Duration::from_millis(5)).await;
                }
                opened => break opened?,
            }
        };
        let opening = async {
            let (budget, lock) = (settings.budget(log.shards().len())?, log.clone());
            let indexes = offload.long(move || (home.open_indexes(&budget), lock).0).await??;
            Ok((budget, indexes))
        };
        let (budget, indexes) = or_unlock(&log, opening.await).await?;
        Ok(Self { log, indexes, offload, budget, closing })
    }

    /// Recovers the shards and starts their tasks.
    pub(super) async fn start(self) -> Result<EmbeddedStore> {
        let Self { log, indexes, offload, budget, closing } = self;
        let common = Arc::new(Common::new(budget, offload));
        let recover = |(number, index)| Recovered::open(&log, number, index, common.clone());
        let recovered = join_all(indexes.into_iter().enumerate().map(recover)).await;
        let recovered: Vec<_> = or_unlock(&log, recovered.into_iter().collect()).await?;

        let shards: Vec<_> = recovered.iter().map(|shard| shard.shard.clone()).collect();
        let (wanted, outcome, is_counted) = Default::default();
        let ending = Arc::new(Ending { wanted, outcome, closing, is_counted });
        let (log_id, registering) = (log.id(), RwLock::new(()));
        tokio::spawn(Keeper { shards: shards.clone(), ending: ending.clone() }.run(log, recovered));
        let open =
            Open { shards, common, log_id, registering, clearing: Default::default(), ending };
        Ok(EmbeddedStore { open: Arc::new(open), turn: None })
    }
}

/// Frees the directory before a failure to open is reported, so that a second try finds it free.
async fn or_unlock<T>(log: &wal::Log, outcome: Result<T>) -> Result<T> {
    if outcome.is_err() {
        let _ = log.close().await;
    }
    outcome
}

impl Open {
    pub(super) async fn close(&self) -> Result<()> {
        self.begin_closing();
        self.ending.outcome.wait().await.clone()
    }

    fn begin_closing(&self) {
        self.shards.iter().for_each(|shard| shard.stop(Error::Closed));
        self.ending.wanted.cancel();
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.ending
            .is_counted
            .get_or_init(|| _ = self.ending.closing.fetch_add(1, Ordering::SeqCst));
        self.begin_closing();
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if self.is_counted.get().is_some() {
            self.closing.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

/// Runs the shards, stops them all if one fails, and frees the directory at the end.
struct Keeper {
    shards: Vec<Arc<Shard>>,
    ending: Arc<Ending>,
}

impl Keeper {
    async fn run(self, log: wal::Log, recovered: Vec<Recovered>) {
        let run = async |shard: Recovered| {
            let outcome = shard.run().await;
            outcome.inspect_err(|cause| self.shards.iter().for_each(|s| s.stop(cause.clone())))
        };
        let outcome: Result<()> =
            join_all(recovered.into_iter().map(run)).await.into_iter().collect();
        // A store that has failed still serves reads.
        self.ending.wanted.cancelled().await;
        for shard in &self.shards {
            shard.release_index().await;
        }
        let closed = log.close().await.map_err(Error::log);
        let _ = self.ending.outcome.set(outcome.and(closed));
    }
}

/// The runtime may drop the task, and nobody must wait for it then.
impl Drop for Keeper {
    fn drop(&mut self) {
        self.shards.iter().for_each(|shard| shard.abandon());
        let _ = self.ending.outcome.set(Err(Error::Closed));
    }
}
