//! The index on disk: one `lsm-tree` for each tree.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Leveled, Verdict};
use lsm_tree::config::PinningPolicy;
use lsm_tree::{
    AbstractTree, AnyIngestion, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo,
    SequenceNumberCounter,
};

use super::{Index, Sink, Usage, Visit};
use crate::embedded::directory::sync_directory;
use crate::embedded::error::{Error, Result};
use crate::embedded::format::keys::Tree;
use crate::embedded::format::reaper::Reaper;

/// Nothing here reads an older snapshot: reads take the newest state, and merges keep only that.
const NEWEST: SeqNo = SeqNo::MAX;

/// The size of the files that merges write.
const FILE_BYTES: u64 = 32 << 20;

/// How many ingestions a tree gathers before it merges them. Heads replace each other and are
/// listed in order, so they merge early. History is seldom read, so it merges late and cheaply.
const HEADS_GATHERED: u8 = 4;
const HISTORY_GATHERED: u8 = 12;

/// Ingestion waits while this many have gathered.
const CROWDED: usize = 32;

/// Well within the usual limit of 1024 for a process.
const OPEN_FILES: usize = 256;

pub(crate) struct LsmIndex {
    directory: PathBuf,
    trees: Vec<AnyTree>,
    cache: Arc<Cache>,
    interrupted: Arc<AtomicBool>,
}

impl LsmIndex {
    /// Opens or creates the index of one of `shards` shards.
    pub(crate) fn open(directory: &Path, cache_bytes: u64, shards: usize) -> Result<Self> {
        let cache = Arc::new(Cache::with_capacity_bytes(cache_bytes));
        let files = Arc::new(DescriptorTable::new((OPEN_FILES / shards).max(16)));
        let interrupted = Arc::new(AtomicBool::new(false));
        let open = |tree: Tree| {
            let seqno = SequenceNumberCounter::default();
            // Partitioned and unpinned, filters and block indexes live within the cache's budget.
            let tree =
                Config::new(directory.join(tree.0.to_string()), seqno.clone(), <_>::default())
                    .use_cache(cache.clone())
                    .use_descriptor_table(Some(files.clone()))
                    .filter_block_partitioning_policy(PinningPolicy::all(true))
                    .index_block_partitioning_policy(PinningPolicy::all(true))
                    .filter_block_pinning_policy(PinningPolicy::disabled())
                    .index_block_pinning_policy(PinningPolicy::disabled())
                    .with_compaction_filter_factory(Some(Arc::new(Reapers(interrupted.clone()))))
                    .open()
                    .map_err(failure)?;
            seqno.set(tree.get_highest_seqno().map_or(1, |highest| highest + 1));
            Ok(tree)
        };
        let trees = Tree::all().map(open).collect::<Result<_>>()?;
        directory.ancestors().take(3).try_for_each(sync_directory)?;
        Ok(Self { directory: directory.to_owned(), trees, cache, interrupted })
    }
}

impl Index for LsmIndex {
    fn get(&self, tree: Tree, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.trees[tree.0].get(key, NEWEST).map_err(failure)?.map(|value| value.to_vec()))
    }

    fn scan(&self, tree: Tree, from: &[u8], to: &[u8], visit: &mut Visit<'_>) -> Result<()> {
        for item in self.trees[tree.0].range(from..to, NEWEST, None) {
            let (key, value) = item.into_inner().map_err(failure)?;
            if !visit(&key, &value)? {
                break;
            }
        }
        Ok(())
    }

    fn ingest(&self, tree: Tree, fill: &mut dyn FnMut(&mut dyn Sink) -> Result<()>) -> Result<()> {
        let mut ingestion = self.trees[tree.0].ingestion().map_err(failure)?;
        fill(&mut ingestion)?;
        ingestion.finish().map_err(failure)
    }

    fn tidy(&self, tree: Tree) -> Result<bool> {
        let gathered = if tree == Tree::HEADS { HEADS_GATHERED } else { HISTORY_GATHERED };
        let strategy = Leveled::default()
            .with_l0_threshold(gathered)
            .with_table_target_size(FILE_BYTES)
            .with_level_ratio_policy(vec![6.0]);
        let tree = &self.trees[tree.0];
        let shape = || (0..).map_while(|level| tree.level_table_count(level)).collect::<Vec<_>>();
        let before = shape();
        tree.compact(Arc::new(strategy), NEWEST).map_err(failure)?;
        Ok(shape() != before)
    }

    fn reclaim(&self, tree: Tree) -> Result<()> {
        self.trees[tree.0].major_compact(FILE_BYTES, NEWEST).map_err(failure)
    }

    fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
    }

    fn usage(&self, tree: Tree) -> Usage {
        let tree = &self.trees[tree.0];
        Usage { bytes: tree.disk_space(), crowded: tree.l0_run_count() >= CROWDED }
    }

    fn free_space(&self) -> Result<u64> {
        fs4::available_space(&self.directory).map_err(Error::io(&self.directory))
    }

    fn cached_bytes(&self) -> u64 {
        self.cache.size()
    }
}

impl Sink for AnyIngestion<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(key, value).map_err(failure)
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.write_tombstone(key).map_err(failure)
    }
}

fn failure(error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(error) => Error::index(error),
        error => Error::damaged(format_args!("the index is unreadable: {error}")),
    }
}

/// Gives each merge its own reaper.
struct Reapers(Arc<AtomicBool>);

impl Factory for Reapers {
    fn name(&self) -> &str {
        "reaper"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Reaping { reaper: Reaper::default(), interrupted: self.0.clone() })
    }
}

struct Reaping {
    reaper: Reaper,
    interrupted: Arc<AtomicBool>,
}

impl CompactionFilter for Reaping {
    fn filter_item(&mut self, item: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(io::Error::other("the store is closing").into());
        }
        // No tombstone is needed: an older version beneath lies under the same floor.
        let keeps = self.reaper.keeps(item.key(), &item.value()?);
        Ok(if keeps { Verdict::Keep } else { Verdict::Destroy })
    }
}
