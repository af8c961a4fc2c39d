//! A consumer ships the log to one host while the shard moves to another, under faults.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::{try_join, try_join_all};
use parking_lot::Mutex;
use testkit::seeds;
use tokio::time::sleep;
use turmoil::Sim;
use wal::sim::{Crash, SimDisk};
use wal::{Error, Shard, Status};

use crate::harness::{segments, small};
use crate::network::{FarDisk, Network};

const TICK: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Facts {
    /// The source's shard, while it is open.
    shard: Option<Shard>,
    written: u64,
    acknowledged: BTreeMap<u64, Vec<u8>>,
    archive: Vec<Vec<u8>>,
    is_moved: bool,
    is_ending: bool,
}

#[derive(Clone)]
struct World {
    source: SimDisk,
    target: SimDisk,
    far: FarDisk,
    network: Network,
    facts: Arc<Mutex<Facts>>,
}

impl World {
    fn status(&self) -> Option<Status> {
        self.facts.lock().shard.as_ref().map(Shard::status)
    }

    /// Opens the log again whenever it fails.
    async fn source(self) -> turmoil::Result {
        tokio::task::spawn_local(self.network.clone().serve());
        loop {
            let life = async {
                let log = small(&self.source).target(self.far.clone()).open("log").await?;
                let shard = log.shard(0);
                self.facts.lock().shard = Some(shard.clone());
                let ended =
                    try_join(try_join_all([0; 3].map(|_| self.write(shard))), self.ship(shard));
                let ended = ended.await.map(drop);
                self.facts.lock().shard = None;
                log.close().await.and(ended)
            };
            let error = life.await.unwrap_err();
            let cause =
                if let Error::Stopped(it) | Error::Unknown(it) = &error { it } else { &error };
            assert!(matches!(cause, Error::Io { .. }), "{error}");
            sleep(TICK).await;
        }
    }

    async fn write(&self, shard: &Shard) -> wal::Result<()> {
        while !self.facts.lock().is_ending {
            let record = {
                let mut facts = self.facts.lock();
                facts.written += 1;
                facts.written.to_le_bytes().repeat(20)
            };
            let offset = shard.append(&record).await?;
            assert!(self.facts.lock().acknowledged.insert(offset, record).is_none());
            sleep(10 * TICK).await;
        }
        Ok(())
    }

    async fn ship(&self, shard: &Shard) -> wal::Result<()> {
        let cursor = shard.consumer("archive").await?;
        let mut reader = cursor.reader();
        while reader.wait().await? {
            let batch = reader.next_batch().await?.expect("a record is waiting");
            let (facts, next) = (self.facts.clone(), batch.offsets().end);
            let store = async move {
                let archive = &mut facts.lock().archive;
                for (offset, data) in batch.iter() {
                    if offset == archive.len() as u64 {
                        archive.push(data.into());
                    }
                    assert_eq!(archive[offset as usize], data);
                }
            };
            self.network.call("archive", store).await;
            cursor.ack(next).await?;
        }
        Err(Error::Closed)
    }

    /// Knows nothing of earlier attempts, and sometimes abandons the move before asking again.
    async fn coordinator(self, abandon: bool) -> turmoil::Result {
        sleep(100 * TICK).await;
        for attempt in 0.. {
            let world = self.clone();
            let order = async move {
                let shard = world.facts.lock().shard.clone()?;
                if abandon && attempt == 0 {
                    shard.abandon_move().await.ok()?;
                }
                shard.move_to_target(world.far.clone()).await.ok()
            };
            if self.network.call("source", order).await.is_some() {
                self.facts.lock().is_moved = true;
                break;
            }
        }
        Ok(())
    }

    /// Reads the stage out of each state file, as `docs/log-format.md` lays it out.
    fn assert_one_home(&self) {
        let is_home = |disk: &SimDisk, state: &str| {
            let stage = |bytes: &Vec<u8>| bytes.starts_with(b"FERRYWAL").then(|| bytes[105]);
            disk.files().get(Path::new(state)).and_then(stage).is_some_and(|stage| stage < 2)
        };
        let at_source = is_home(&self.source, "log/shard-0000/state.b");
        assert!(!(at_source && is_home(&self.target, "shard-0000/state.a")), "two homes");
    }

    fn fault(&self, sim: &mut Sim, rng: &mut Rng) -> &'static str {
        let peer = ["target", "target", "archive", "coordinator"][rng.usize(..4)];
        match rng.u8(..6) {
            0 => sim.partition("source", peer),
            1 => sim.partition_oneway(peer, "source"),
            2 => {
                self.source.crash(Crash::PowerLoss);
                sim.crash("source");
                self.facts.lock().shard = None;
                sim.bounce("source");
                return "the source loses power";
            }
            3 => {
                self.target.crash(Crash::PowerLoss);
                return "the target loses power";
            }
            _ => {
                sim.crash("coordinator");
                sim.bounce("coordinator");
                return "the coordinator crashes";
            }
        }
        "a partition"
    }
}

/// Adds to `struck` each kind of fault, and whether the shard was fenced, for those during a move.
fn run(seed: u64, struck: &mut BTreeMap<(&'static str, bool), u32>) {
    let (source, target, network) = (SimDisk::new(seed), SimDisk::new(!seed), Network::default());
    let far = FarDisk::new(&network, &target);
    let world = World { source, target, far, network, facts: Arc::default() };
    let mut builder = turmoil::Builder::new();
    builder.rng_seed(seed).tick_duration(TICK).max_message_latency(2 * TICK);
    let mut sim = builder.simulation_duration(Duration::from_secs(600)).build();
    let (mut rng, starts) = (Rng::with_seed(seed), std::cell::Cell::new(0));
    let [for_source, for_coordinator] = [world.clone(), world.clone()];
    sim.host("source", move || for_source.clone().source());
    sim.host("coordinator", move || {
        for_coordinator.clone().coordinator(starts.replace(starts.get() + 1) == 2)
    });
    for (host, network) in ["target", "archive"].map(|host| (host, world.network.clone())) {
        sim.host(host, move || network.clone().serve());
    }
    let heal = |sim: &Sim| ["target", "archive", "coordinator"].map(|it| sim.repair("source", it));

    let mut faults = 0;
    while faults < 8 {
        sim.step().unwrap();
        let fenced = world.status().and_then(|status| Some(status.moving?.fenced));
        if rng.u32(..if fenced == Some(true) { 25 } else { 150 }) == 0 {
            world.assert_one_home();
            let kind = world.fault(&mut sim, &mut rng);
            fenced.into_iter().for_each(|fenced| *struck.entry((kind, fenced)).or_default() += 1);
            faults += 1;
        } else if rng.u32(..100) == 0 {
            heal(&sim);
        }
    }
    heal(&sim);
    let mut run_until = |goal: &dyn Fn() -> bool| {
        while !goal() {
            assert!(sim.elapsed() < Duration::from_secs(120), "the world does not settle");
            sim.step().unwrap();
        }
    };
    run_until(&|| world.facts.lock().is_moved);
    let before = world.facts.lock().acknowledged.len();
    run_until(&|| world.facts.lock().acknowledged.len() > before + 20);
    world.facts.lock().is_ending = true;
    run_until(&|| world.status().is_some_and(|it| it.offsets.is_empty() && it.waiting_bytes == 0));

    world.assert_one_home();
    assert!(segments(&world.source, "log").is_empty() && world.status().unwrap().moving.is_none());
    let Facts { acknowledged, mut archive, .. } = std::mem::take(&mut *world.facts.lock());
    assert!(acknowledged.iter().all(|(offset, data)| archive[*offset as usize] == *data));
    archive.sort();
    assert!(archive.windows(2).all(|pair| pair[0] != pair[1]), "a record is there twice");
}

#[test]
fn turmoil_shard_move() {
    let mut struck = BTreeMap::new();
    seeds::for_each(60, |seed| run(seed, &mut struck));
    assert!(seeds::is_replay() || struck.len() == 8, "not every fault met a move: {struck:?}");
}
