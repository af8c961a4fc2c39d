//! The real lanes and writer in several processes, under seeded faults, judged by the history
//! checker.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use fenced_writer::faulty::{FaultyStore, Flaw, FlawedStore};
use fenced_writer::limits::MIN_RETENTION;
use fenced_writer::store::Store;
use fenced_writer::{
    Error, Lanes, MemoryStore, PerKeyLayer, Receipt, Retention, Write, WriteLayer,
};
use futures::future::join_all;
use parking_lot::Mutex;
use testkit::history::{Answer, Entry, History, Log, Rule, Totals, Violation};
use testkit::seeds;
use tokio::time::{Instant, sleep, timeout};

use crate::harness::{self, Accounts, CURSED, Outcome, builder};

const SEEDS: u64 = 150;
const KEYS: u64 = 2;
const MILLISECOND: Duration = Duration::from_millis(1);
const STORM: Duration = Duration::from_millis(600);

/// Entries age this much faster than tokio's time, so that a retry can outlast [`MIN_RETENTION`].
const CLOCK_SPEED: u32 = 20;

struct World<St> {
    store: FaultyStore<St>,
    processes: Mutex<Vec<Lanes<i64, Receipt<i64, Outcome>>>>,
    history: History<i64, i64, Outcome>,
    random: Mutex<Rng>,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl<St: Store> World<St> {
    fn new(store: St, seed: u64) -> Self {
        let start = Instant::now();
        let world = Self {
            store: FaultyStore::new(store, seed),
            processes: Mutex::default(),
            history: History::new(),
            random: Mutex::new(Rng::with_seed(!seed)),
            clock: Arc::new(move || SystemTime::UNIX_EPOCH + start.elapsed() * CLOCK_SPEED),
        };
        *world.processes.lock() = (0..3).map(|_| world.start_process()).collect();
        world.store.randomly(world.draw(4) as f64 / 10.0, 3 * MILLISECOND);
        world
    }

    fn draw(&self, below: u64) -> u64 {
        self.random.lock().u64(..below)
    }

    async fn pause(&self, up_to_millis: u64) {
        sleep(Duration::from_millis(self.draw(up_to_millis))).await;
    }

    fn writer<Over: Store>(&self, store: &Over) -> Accounts<Over> {
        let clock = self.clock.clone();
        builder(store)
            .clock(move || clock())
            .seed(self.draw(u64::MAX))
            .cache_bytes([0, 1 << 20, 1 << 20][self.draw(3) as usize])
            .store_timeout(20 * MILLISECOND)
            .retry_budget(Duration::from_millis(self.draw(60)))
            .build()
            .unwrap()
    }

    fn start_process(&self) -> Lanes<i64, Receipt<i64, Outcome>> {
        let lanes = PerKeyLayer::builder(Write::lane).max_batch_size(1 + self.draw(6) as usize);
        WriteLayer::new(lanes.build().unwrap()).layer(self.writer(&self.store))
    }

    /// Sends writes whose ids often collide with other clients', each until it has its answer.
    async fn client(&self) {
        for _ in 0..8 {
            self.pause(60).await;
            let (key, id) = (self.draw(KEYS), self.draw(30));
            let usual = [5, -3, 8, -9, 1, CURSED][id as usize % 6];
            let amount = if self.draw(12) == 0 { 2 } else { usual };
            while !self.send(Write::new(key, id, amount)).await {
                self.pause(20).await;
            }
            self.history.look(key).log(self.log(key).await);
        }
    }

    /// Returns whether the answer is final.
    async fn send(&self, write: Write<i64>) -> bool {
        let call = self.history.begin(&write.key, &write.id, write.input);
        let submitted = self.processes.lock()[self.draw(3) as usize].submit(write);
        let Ok(answer) = timeout(Duration::from_millis(10 + self.draw(150)), submitted).await
        else {
            return false;
        };
        call.end(match &answer {
            Ok(Receipt { entry, replayed, .. }) => {
                let (position, outcome) = (entry.position, entry.outcome);
                Answer::Receipt { position, outcome, replayed: *replayed, projected: false }
            }
            Err(Error::Mismatch { .. }) => Answer::Mismatch,
            Err(Error::Unknown(_)) => Answer::Unknown,
            Err(Error::Unavailable(_) | Error::Panicked(_)) => Answer::NotApplied,
            Err(error) => panic!("unexpected: {error}"),
        });
        !answer.is_err_and(|error| error.is_transient())
    }

    async fn storm(&self) {
        let crashes = async {
            loop {
                self.pause(200).await;
                let restarted = self.start_process();
                std::mem::replace(&mut self.processes.lock()[self.draw(3) as usize], restarted)
                    .close();
            }
        };
        let _: Result<(), _> = timeout(STORM, crashes).await;
        self.store.heal();
    }

    async fn run(&self, beside: impl Future<Output = ()>) -> Result<Totals, Violation> {
        let clients = timeout(100 * STORM, join_all((0..6).map(|_| self.client())));
        let (finished, (), ()) = tokio::join!(biased; clients, self.storm(), beside);
        finished.expect("every client has its answer once the faults end");
        // Late commits arrive.
        sleep(STORM).await;
        for key in 0..KEYS {
            self.history.final_log(key, self.log(key).await);
        }
        self.history.check(|balance, amount| {
            // A flawed store can hold an input that `step` would now panic on.
            let amount = if *amount == CURSED && *balance % 2 == 1 { 0 } else { *amount };
            harness::step(balance, &amount, fenced_writer::Context::new(0, SystemTime::UNIX_EPOCH))
        })
    }

    async fn log(&self, key: u64) -> Log<i64, i64, Outcome> {
        let reader = self.writer(self.store.inner());
        let snapshot = reader.snapshot(key).await.unwrap();
        let (origin, first) = (snapshot.extent.origin, snapshot.extent.floor.length);
        let page = reader.entries(key, first, usize::MAX).await.unwrap();
        let entries =
            page.entries.iter().map(|e| Entry::new(e.position, &e.id, e.input, e.outcome));
        let length = page.extent.fence.length;
        Log { origin, first, length, entries: entries.collect(), state: snapshot.state }
    }
}

impl World<MemoryStore> {
    /// Prunes and deletes beside the clients.
    async fn remove(&self) {
        self.history.allow_retention();
        let retention = Retention::by_count(self.draw(4), MIN_RETENTION).unwrap();
        for _ in 0..12 {
            self.pause(150).await;
            let (key, writer) = (self.draw(KEYS), self.writer(&self.store));
            self.history.look(key).log(self.log(key).await);
            if self.draw(4) > 0 {
                let _ = writer.prune(retention).await;
                continue;
            }
            let deletion = self.history.begin_deletion(key);
            if writer.delete(key).await.is_ok() {
                deletion.confirm(false);
            }
        }
    }
}

fn simulate<T>(run: impl AsyncFnOnce() -> T) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(run())
}

fn writes_only(store: impl Store, seed: u64) -> Result<Totals, Violation> {
    simulate(async || World::new(store, seed).run(async {}).await)
}

/// Runs every seed, and asserts that each of `counts` arose in some of them.
fn assert_sound<const N: usize>(
    run: impl Fn(u64) -> Result<Totals, Violation>,
    counts: impl Fn(Totals) -> [u64; N],
) {
    let mut sums = [0; N];
    seeds::for_each(SEEDS, |seed| {
        let totals = run(seed).unwrap_or_else(|violation| panic!("{violation}"));
        sums.iter_mut().zip(counts(totals)).for_each(|(sum, count)| *sum += count);
    });
    assert!(seeds::is_replay() || sums.iter().all(|sum| *sum > 0), "{sums:?}");
}

#[test]
fn every_history_is_sound() {
    assert_sound(
        |seed| writes_only(MemoryStore::new(), seed),
        |totals| [totals.replays, totals.mismatches, totals.not_applied, totals.unknown],
    );
}

#[test]
fn every_history_is_sound_with_retention_and_deletion() {
    let run = |seed| {
        simulate(async || {
            let world = World::new(MemoryStore::new(), seed);
            world.run(world.remove()).await
        })
    };
    assert_sound(run, |totals| [totals.deletions, totals.replays, totals.unknown]);
}

#[test]
fn one_seed_gives_one_history() {
    assert_eq!(writes_only(MemoryStore::new(), 7), writes_only(MemoryStore::new(), 7));
}

fn assert_caught(flaw: Flaw, rule: Rule) {
    let run = |seed| writes_only(FlawedStore::new(MemoryStore::new(), flaw), seed);
    let found = seeds::find(SEEDS, |seed| run(seed).err().filter(|found| found.breaks(rule)));
    assert!(found.is_some(), "no seed breaks {rule:?} under {flaw:?}");
}

#[test]
fn guard_simulation_unfenced() {
    assert_caught(Flaw::Unfenced, Rule::WrongFold);
}

#[test]
fn guard_simulation_no_dedup() {
    assert_caught(Flaw::NoDedup, Rule::AppliedTwice);
}
