//! The log: its shards, and their shared beginning and end.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::executor::Executor;
use crate::moves::FENCED_PATIENCE;
use crate::recovery::{self, Root};
use crate::shard::Shared;
use crate::ticket::{Answer, Ticket, Wait};
use crate::{Builder, Result, Shard};

/// An open write-ahead log. Clones share it.
///
/// It stays open until [`close`](Self::close), or until the last [`Log`], [`Shard`],
/// [`Reader`](crate::Reader) and [`Cursor`](crate::Cursor) is dropped. On a disk that blocks, that
/// last drop waits for the close, so the directory can be opened again at once, unless a shard is
/// at a [`Target`](crate::Target).
#[derive(Clone, Debug)]
pub struct Log {
    shards: Arc<[Shard]>,
    owner: Arc<Owner>,
}

impl Log {
    /// Settings for opening a log.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Opens or makes the log in `directory` with default settings; see [`Builder::open`].
    pub async fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(directory).await
    }

    pub(crate) async fn start(builder: Builder, path: PathBuf, executor: Executor) -> Result<Self> {
        let settings = builder.settings;
        let root = Root::open(builder, &path, true).await?;
        let recovered = recovery::recover(&root, &settings).await?;
        let start = |shard| Shared::start(shard, settings, executor.clone());
        let shards = recovered.into_iter().map(start).collect();
        let owner =
            Arc::new(Owner { root: root.into(), executor, shards, closed: OnceLock::new() });
        let handle = |shared: &Arc<Shared>| Shard::new(shared.clone(), owner.clone());
        Ok(Self { shards: owner.shards.iter().map(handle).collect(), owner })
    }

    /// The random number that the log was given when it was made.
    pub fn id(&self) -> u128 {
        self.owner.shards[0].identity.log
    }

    /// All the shards, in order.
    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    /// One shard.
    ///
    /// # Panics
    /// If the log has no shard of that index.
    pub fn shard(&self, index: usize) -> &Shard {
        &self.shards[index]
    }

    /// The least free space on any shard's disk, in bytes.
    pub async fn free_space(&self) -> Result<u64> {
        let mut least = u64::MAX;
        for shard in self.shards() {
            least = least.min(shard.free_space().await?);
        }
        Ok(least)
    }

    /// Refuses further appends from the moment it is called, releases those parked by backpressure
    /// or a move with [`Closed`](crate::Error::Closed), and returns once all others have their
    /// answers. Reading and acknowledging go on, and each [`Tail`](crate::Tail) ends after the last
    /// record.
    pub fn drain(&self) -> impl Future<Output = ()> + Send + '_ {
        self.owner.shards.iter().for_each(Shared::begin_drain);
        async {
            for shard in &self.owner.shards {
                shard.until(|state| state.is_drained().then_some(())).await;
            }
        }
    }

    /// Drains, records where each shard ends, and unlocks the directory. Once called, it finishes
    /// even if the future is dropped.
    ///
    /// # Errors
    /// [`Stopped`](crate::Error::Stopped) if a shard had stopped or stops now. The log is closed
    /// all the same.
    pub fn close(&self) -> impl Future<Output = Result<()>> + Send + 'static {
        let closed = self.owner.close();
        async { closed.await.map(drop) }
    }
}

/// What every handle keeps alive. The log's own tasks do not, so it drops with the last handle.
#[derive(Debug)]
pub(crate) struct Owner {
    pub(crate) root: Arc<Root>,
    executor: Executor,
    shards: Vec<Arc<Shared>>,
    closed: OnceLock<Arc<Ticket>>,
}

impl Owner {
    fn close(&self) -> Wait {
        let closed = self.closed.get_or_init(|| {
            let shards: Vec<_> = self.shards.iter().map(|it| (it.close(), it.clone())).collect();
            let (root, ticket) = (self.root.clone(), Arc::<Ticket>::default());
            let answer = Answer::new(ticket.clone());
            self.executor.spawn(async move {
                let mut outcome = Ok(0);
                for (closed, shard) in shards {
                    outcome = outcome.and(closed.await);
                    // A move may still have its target locked, or be stuck on it.
                    drop(tokio::time::timeout(FENCED_PATIENCE, shard.mover.lock()).await);
                }
                root.folder.unlock().await;
                answer.give(outcome);
            });
            ticket
        });
        closed.clone().wait()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let closed = self.close();
        // A target's calls may need the very thread that would wait for them.
        let is_local = self.shards.iter().all(|shard| !shard.state.lock().uses_target());
        if self.executor.may_block_here() && is_local {
            // Whoever wants to hear of a failure calls `close`.
            let _ = pollster::block_on(closed);
        }
    }
}
