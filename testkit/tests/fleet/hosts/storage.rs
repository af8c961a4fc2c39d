//! The store host and the view host: the shipped embedded store, over a simulated disk and index.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::embedded::sim::{Crash, FakeIndex, SimDisk};
use fenced_writer::faulty::{Flaw, FlawedStore};
use fenced_writer::store::{
    Catalog, Commit, Expiry, Loaded, Micros, Pruned, Put, Store, StoreError, Table, Tables,
};
use fenced_writer::{EmbeddedStore, InputId, Key};
use futures::future::try_join_all;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::account::{self, AccountViews};
use crate::pruning::now;
use crate::wire;
use crate::world::{Weakening, World};

/// The longest time between two looks at the views.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// What outlives a storage host's crashes.
#[derive(Clone)]
pub(crate) struct Hardware {
    pub(crate) disk: SimDisk,
    index: FakeIndex,
    shards: usize,
}

impl Hardware {
    pub(crate) fn new(world: &World) -> Self {
        let mut rng = world.rng();
        let disk = SimDisk::new(rng.u64(..));
        disk.set_latency(Duration::from_millis(rng.u64(0..30)));
        disk.shorten_calls(rng.bool());
        let index = FakeIndex::new(rng.u64(..));
        index.set_latency(Duration::from_millis(rng.u64(0..10)));
        Self { disk, index, shards: [1, 1, 2][rng.usize(..3)] }
    }

    pub(crate) fn crash(&self, crash: Crash) {
        self.disk.crash(crash);
        self.index.crash(crash);
    }

    pub(crate) fn fail_randomly(&self, probability: f64) {
        self.disk.fail_randomly(probability);
        self.index.fail_randomly(probability);
    }
}

pub(crate) struct Storage {
    pub(crate) store: EmbeddedStore,
    flawed: Option<FlawedStore<EmbeddedStore>>,
    world: Arc<World>,
}

impl Storage {
    pub(crate) async fn run(
        name: &'static str,
        world: Arc<World>,
        on: Hardware,
    ) -> turmoil::Result {
        // With little memory, entries reach the index and the log is trimmed within the run.
        let memory = [8 << 10, 16 << 10, 1 << 20][world.rng().usize(..3)];
        let settings = EmbeddedStore::builder().shards(on.shards).memory_bytes(memory);
        on.disk.lie_about_syncs(false);
        let store = match settings.open_simulated(&on.disk, &on.index).await {
            Err(_) if world.switches.lock().failing.contains(name) => std::future::pending().await,
            opened => opened?,
        };
        // Only now: a store that loses the files it opened with mostly notices by itself.
        on.disk.lie_about_syncs(world.is_weakened(Weakening::SkippedSync));
        let flaw = match world.setup.weakening {
            Some(Weakening::Unfenced) => Some(Flaw::Unfenced),
            Some(Weakening::NoDedup) => Some(Flaw::NoDedup),
            _ => None,
        };
        let flawed = flaw.map(|flaw| FlawedStore::new(store.clone(), flaw));
        let host = Rc::new(Self { store, flawed, world: world.clone() });
        if name == world.setup.views_at {
            spawn_local(host.clone().watch_views());
        }
        wire::serve(world, host).await
    }

    pub(crate) fn admit(&self) -> Result<(), StoreError> {
        if self.world.strikes("throttled call", |switches| switches.throttling) {
            return Err(StoreError::later("throttled"));
        }
        Ok(())
    }

    pub(crate) async fn load(&self, key: &Key, ids: &[InputId]) -> Result<Loaded, StoreError> {
        match &self.flawed {
            Some(flawed) => flawed.load(key, ids).await,
            None => self.store.load(key, ids).await,
        }
    }

    pub(crate) async fn read(
        &self,
        key: &Key,
        from: u64,
        limit: usize,
    ) -> Result<Loaded, StoreError> {
        match &self.flawed {
            Some(flawed) => flawed.read(key, from, limit).await,
            None => self.store.read(key, from, limit).await,
        }
    }

    /// Shows the checker each commit, since retention or a deletion may remove it before the end.
    pub(crate) async fn commit(self: Rc<Self>, commit: Commit) -> Result<(), StoreError> {
        let (key, expected) = (commit.key.clone(), commit.expected);
        self.world.ages.lock().note_commit(&commit.record);
        let verdict = match &self.flawed {
            Some(flawed) => flawed.commit(commit).await,
            None => self.store.commit(commit).await,
        };
        let what = match verdict {
            Ok(()) => "commit",
            Err(StoreError::Refused) => "refused commit",
            Err(_) => "failed commit",
        };
        self.world.count(what);
        if self.store.stats().ingestions > 0 {
            self.world.count("commit over a filled index");
        }
        if verdict.is_ok() {
            spawn_local(self.show_log(key, expected.length, 1000));
        }
        verdict
    }

    /// Shows the checker each floor that may have moved.
    pub(crate) async fn prune(
        self: Rc<Self>,
        keys: Vec<Key>,
        mut expiry: Expiry,
    ) -> Result<Pruned, StoreError> {
        match self.world.setup.weakening {
            Some(Weakening::PruneIgnoresAge) => expiry.protected = Micros::from(now()),
            Some(Weakening::PruneIgnoresMarker) => self.mark_expired(&keys, expiry).await?,
            _ => {}
        }
        let pruned = self.store.prune(keys.clone(), expiry).await?;
        (0..pruned.entries).for_each(|_| self.world.count("pruned entry"));
        for key in keys.into_iter().filter(|_| pruned.entries > 0) {
            spawn_local(self.clone().show_log(key, 0, 0));
        }
        Ok(pruned)
    }

    /// Moves each marker past just the entries that are about to go.
    async fn mark_expired(&self, keys: &[Key], expiry: Expiry) -> Result<(), StoreError> {
        let marks = try_join_all(keys.iter().map(async |key| {
            let Loaded { record, entries } = self.store.read(key, 0, 1000).await?;
            let length = record.extent.fence.length;
            let last = entries.iter().rfind(|it| expiry.covers(it.position, it.time, length));
            Ok::<_, StoreError>(last.map(|entry| (key.clone(), entry.fence())))
        }));
        let marks = marks.await?.into_iter().flatten().collect();
        self.store.advance(self.store.registry().await?.generation, marks).await
    }

    async fn show_log(self: Rc<Self>, key: Key, from: u64, limit: usize) {
        let look = self.world.history.look(&key);
        let Ok(loaded) = self.read(&key, from, limit).await else { return };
        if let Some(pruning) = self.world.setup.pruning {
            self.world.ages.lock().note_log(&key, loaded.record.extent, pruning);
        }
        look.log(account::log(loaded));
    }

    pub(crate) async fn truncate(
        &self,
        table: &Table,
        key: &Key,
        floor: u64,
    ) -> Result<(), StoreError> {
        self.store.truncate(table, key, floor).await?;
        // Without deletions, nothing else truncates.
        if !self.world.setup.deletions {
            self.world.count("trim");
        }
        self.world.ask_for_a_look(key);
        Ok(())
    }

    pub(crate) async fn put(
        &self,
        table: &Table,
        key: &Key,
        mut puts: Vec<Put>,
    ) -> Vec<Result<(), StoreError>> {
        let world = &self.world;
        if world.strikes("refused projection", |switches| switches.refused_projections) {
            return vec![Err(StoreError::later("the view is busy")); puts.len()];
        }
        let is_unfenced = match world.setup.weakening {
            Some(Weakening::UnfencedProjection) => true,
            Some(Weakening::ForgottenDeletion) => {
                AccountViews::new(&self.store, world.setup.views).lacks_record(key).await
            }
            _ => false,
        };
        if is_unfenced {
            for put in &mut puts {
                let stored = self.store.get(table, key, put.row.index).await;
                put.expected = stored.ok().flatten().map(|row| row.fence);
            }
        }
        let mut refused = Vec::new();
        puts.retain(|_| {
            refused.push(world.strikes("refused row", |switches| switches.refused_rows));
            refused.last() == Some(&false)
        });
        let verdicts = self.store.put(table, key, puts).await;
        if verdicts.iter().any(|verdict| matches!(verdict, Err(StoreError::Refused))) {
            world.count("refused put");
        }
        let mut verdicts = verdicts.into_iter();
        world.ask_for_a_look(key);
        let verdict = |refused| match refused {
            true if world.rng().bool() => Err(StoreError::later("the row is locked")),
            true => Err(StoreError::permanent("the row breaks a constraint")),
            false => verdicts.next().expect("a verdict for each row"),
        };
        refused.into_iter().map(verdict).collect()
    }

    /// Looks at every key after a restart and in quiet times, and at once at a key that was just
    /// put, truncated or answered for. From here no fault of the network can hide a view.
    async fn watch_views(self: Rc<Self>) {
        let world = &self.world;
        let views = AccountViews::new(&self.store, world.setup.views);
        let mut keys = world.keys.lock().clone();
        loop {
            for key in &keys {
                let _ = views.show(key, world.history.look(key)).await;
            }
            keys = match timeout(LOOK_INTERVAL, world.to_look_at.1.notified()).await {
                Ok(()) => std::mem::take(&mut world.to_look_at.0.lock()),
                Err(_) => world.keys.lock().clone(),
            };
        }
    }
}
