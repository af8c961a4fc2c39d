//! One simulation: its hosts, its clock and its verdict.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::embedded;
use fenced_writer::embedded::sim::Crash;
use fenced_writer::store::{Catalog, Store, StoreError};
use futures::future::{FutureExt, LocalBoxFuture, RemoteHandle};
use testkit::history::{Totals, Violation};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use turmoil::Sim;

use crate::account::{self, AccountViews, step};
use crate::hosts::{Hardware, Storage, run_node, run_sweeper};
use crate::panics;
use crate::remote::Remote;
use crate::world::{CLIENTS, NODES, STORE, SWEEPER, Setup, VIEWS, World};

/// A step costs the same however little happens in it, so steps are long.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// The longest that a message takes on a healthy link, and on a slow one.
pub(crate) const LATENCY: Duration = Duration::from_millis(30);
pub(crate) const SLOW_LATENCY: Duration = Duration::from_secs(1);

/// How long the fleet may take to settle once faults have stopped.
const SETTLING: Duration = Duration::from_secs(60);

/// Something that runs on the clients' host.
pub(crate) type Job<T> = RemoteHandle<T>;

#[derive(Debug)]
pub(crate) enum Failure {
    Violation(Violation),
    /// An entry went before the minimum age.
    PrunedEarly(String),
    /// A store found that its disk had lost something, and would not open.
    Damaged(String),
    /// A task panicked, a host ended, or something took too long.
    Broke(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Violation(violation) => violation.fmt(f),
            Self::PrunedEarly(what) | Self::Damaged(what) | Self::Broke(what) => what.fmt(f),
        }
    }
}

pub(crate) struct Fleet {
    pub(crate) sim: Sim<'static>,
    pub(crate) world: Arc<World>,
    pub(crate) hardware: BTreeMap<&'static str, Hardware>,
    jobs: mpsc::UnboundedSender<LocalBoxFuture<'static, ()>>,
}

impl Fleet {
    pub(crate) fn new(seed: u64, setup: Setup) -> Self {
        panics::watch();
        fastrand::seed(seed);
        let world = World::new(seed, setup);
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .enable_random_order()
            .tick_duration(TICK)
            .max_message_latency(LATENCY)
            .tcp_capacity(1024)
            .simulation_duration(Duration::MAX)
            .build();

        let mut hardware = BTreeMap::new();
        for name in [STORE, VIEWS].into_iter().filter(|name| [STORE, setup.views_at].contains(name))
        {
            let (world, on) = (world.clone(), Hardware::new(&world));
            hardware.insert(name, on.clone());
            sim.host(name, move || Storage::run(name, world.clone(), on.clone()));
        }
        for name in NODES {
            let world = world.clone();
            sim.host(name, move || run_node(name, world.clone()));
        }
        let shared = world.clone();
        sim.host(SWEEPER, move || run_sweeper(shared.clone()));
        let (jobs, mut queue) = mpsc::unbounded_channel();
        sim.client(CLIENTS, async move {
            while let Some(job) = queue.recv().await {
                tokio::task::spawn_local(job);
            }
            Ok(())
        });
        Self { sim, world, hardware, jobs }
    }

    /// Starts `job` on the clients' host.
    pub(crate) fn start<T: 'static>(
        &self,
        job: impl AsyncFnOnce(Arc<World>) -> T + 'static,
    ) -> Job<T> {
        let (job, handle) = job(self.world.clone()).remote_handle();
        self.jobs.send(job.boxed_local()).expect("the clients' host never ends");
        handle
    }

    /// Steps until `job` is done.
    pub(crate) fn finish<T: 'static>(&mut self, mut job: Job<T>) -> Result<T, Failure> {
        let mut done = None;
        self.until("a client is done", |_| {
            done = (&mut job).now_or_never();
            done.is_some()
        })?;
        Ok(done.expect("it is done"))
    }

    pub(crate) fn step(&mut self) -> Result<(), Failure> {
        let stepped = self.sim.step();
        if let Some(panic) = panics::take() {
            return Err(Failure::Broke(panic));
        }
        if let Some(breach) = self.world.ages.lock().breach.take() {
            return Err(Failure::PrunedEarly(breach));
        }
        stepped.map(drop).map_err(|error| match error.downcast_ref() {
            Some(embedded::Error::Damaged(_)) => Failure::Damaged(error.to_string()),
            _ => Failure::Broke(format!("a host ended: {error}")),
        })
    }

    pub(crate) fn until(
        &mut self,
        what: &str,
        mut holds: impl FnMut(&World) -> bool,
    ) -> Result<(), Failure> {
        let end = self.sim.elapsed() + 2 * SETTLING;
        while !holds(&self.world) {
            if self.sim.elapsed() > end {
                return Err(Failure::Broke(format!("waited in vain until {what}")));
            }
            self.step()?;
        }
        Ok(())
    }

    pub(crate) fn pass(&mut self, time: Duration) -> Result<(), Failure> {
        (0..time.as_millis() / TICK.as_millis()).try_for_each(|_| self.step())
    }

    /// Ends a host's process, which stays down until it is restarted.
    pub(crate) fn crash(&mut self, host: &'static str, crash: Crash) {
        // The disk first, so that nothing that the process does as it is dropped reaches it.
        if let Some(hardware) = self.hardware.get(host) {
            hardware.crash(crash);
        }
        self.sim.crash(host);
        self.world.switches.lock().dying.remove(host);
    }

    pub(crate) fn restart(&mut self, host: &'static str) {
        self.crash(host, Crash::Kill);
        self.sim.bounce(host);
    }

    /// With all faults healed and all clients done: waits for the views, and judges the history.
    pub(crate) fn verdict(&mut self) -> Result<Totals, Failure> {
        self.pass(SLOW_LATENCY)?;
        self.until("the nodes are idle", |world| Arc::strong_count(&world.node_at_work) == 1)?;
        self.pass(2 * LATENCY)?;
        let audit = self.start(audit);
        let settled = self.finish(audit)?;
        let settled = settled.map_err(|error| Failure::Broke(format!("in the end, {error}")))?;
        let totals = self.world.history.check(step).map_err(Failure::Violation)?;
        settled.then_some(totals).ok_or_else(|| Failure::Broke("a key stays pending".into()))
    }
}

/// Records the final views and logs, and returns whether the markers settled first.
async fn audit(world: Arc<World>) -> Result<bool, StoreError> {
    let store = Remote::new(CLIENTS, STORE, &world);
    let nothing_pending = async {
        while !store.pending(None, 1).await.is_ok_and(|keys| keys.is_empty()) {
            sleep(10 * TICK).await;
        }
    };
    let settled = timeout(SETTLING, nothing_pending).await.is_ok();

    let tables = Remote::new(CLIENTS, world.setup.views_at, &world);
    let views = AccountViews::new(&tables, world.setup.views);
    let keys = world.keys.lock().clone();
    let audits = keys.iter().map(async |key| {
        // The views first, since retention goes on.
        views.show(key, world.history.final_look(key)).await?;
        let look = world.history.final_look(key);
        look.log(account::log(store.read(key, 0, 1000).await?));
        Ok(())
    });
    futures::future::try_join_all(audits).await.map(|_| settled)
}
