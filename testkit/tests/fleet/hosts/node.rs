//! Nodes and the sweeper: the shipped lanes and writers, with settings drawn at each start.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::{Error, FencedWriter, Key, Lanes, PerKeyLayer, Receipt, Write, WriteLayer};
use ferry::FerryLayer;
use projected_writer::{Answer, ProjectedWriter};
use testkit::history;
use tokio_util::sync::CancellationToken;

use crate::account::{Account, AccountViews, Outcome, step};
use crate::pruning::{SKEW_MILLIS, now};
use crate::remote::Remote;
use crate::wire;
use crate::world::{NODES, STORE, SWEEPER, Weakening, World};

type Writer = ProjectedWriter<Remote, Account, i64, Outcome>;

pub(crate) struct Node {
    lanes: Lanes<i64, Answer<Receipt<i64, Outcome>>>,
    writer: Writer,
    world: Arc<World>,
}

impl Node {
    pub(super) async fn write(&self, write: Write<i64>) -> history::Answer<Outcome> {
        let _at_work = self.world.node_at_work.clone();
        match self.lanes.submit(write).await {
            Ok(answer) => history::Answer::Receipt {
                position: answer.position,
                outcome: answer.outcome,
                replayed: answer.replayed,
                projected: answer.is_projected(),
            },
            Err(Error::Mismatch { .. }) => history::Answer::Mismatch,
            Err(Error::Unknown(_)) => history::Answer::Unknown,
            Err(Error::Unavailable(_) | Error::Failed(_)) => history::Answer::NotApplied,
            Err(error) => panic!("a sound write failed: {error}"),
        }
    }

    /// If the deletion is confirmed, returns whether it is for the views too.
    pub(super) async fn delete(&self, key: Key) -> Option<bool> {
        let _at_work = self.world.node_at_work.clone();
        self.writer.delete(key).await.ok().map(|answer| answer.is_projected())
    }
}

/// The first node has plain lanes, the last a `FerryLayer` beneath them, and any other either.
pub(crate) async fn run_node(name: &'static str, world: Arc<World>) -> turmoil::Result {
    let mut rng = world.rng();
    let writer = writer(name, &world, world.setup.nodes_sweep)?;
    let lanes = PerKeyLayer::builder(Write::lane)
        .max_batch_size([1, 3, 64][rng.usize(..3)])
        .max_delay(Duration::from_millis([0, 0, 20][rng.usize(..3)]))
        .max_in_flight([2, 64][rng.usize(..2)])
        .max_queued([4, 64, 64][rng.usize(..3)])
        .direct_calls(rng.bool());
    let lanes = WriteLayer::new(lanes.build()?);
    let lanes = if name == NODES[0] || (name != NODES[2] && rng.bool()) {
        lanes.layer(writer.clone())
    } else {
        let across_keys = FerryLayer::builder().max_in_flight(rng.usize(1..3)).build()?;
        lanes.layer(across_keys.layer(writer.clone()))
    };
    wire::serve(world.clone(), Rc::new(Node { lanes, writer, world })).await
}

/// Takes no writes: it only sweeps and prunes.
pub(crate) async fn run_sweeper(world: Arc<World>) -> turmoil::Result {
    let writer = writer(SWEEPER, &world, true)?;
    if let Some(pruning) = world.setup.pruning.filter(|pruning| !pruning.trims) {
        writer.prune_until(pruning.retention(), CancellationToken::new()).await;
    }
    std::future::pending().await
}

fn writer(name: &'static str, world: &Arc<World>, sweeps: bool) -> turmoil::Result<Writer> {
    let mut rng = world.rng();
    let mut millis = |range| Duration::from_millis(rng.u64(range));
    let skew = millis(0..SKEW_MILLIS);
    let store = Remote::new(name, STORE, world);
    let fenced = FencedWriter::builder(store, |account, amount, _| step(account, amount))
        .seed(world.rng().u64(..))
        .clock(move || now() + skew)
        .cache_bytes([0, 1 << 16, 1 << 16][world.rng().usize(..3)])
        .store_timeout(millis(250..600))
        .retry_budget(millis(0..1000))
        .build()?;
    let tables = Remote::new(name, world.setup.views_at, world);
    let views = AccountViews::new(&tables, world.setup.views).for_writer();
    let mut builder = ProjectedWriter::builder(fenced, views)
        .patience(millis(100..600))
        .sweep_interval(millis(100..600))
        .sweep_timeout(millis(1000..1500));
    if let Some(pruning) = world.setup.pruning.filter(|pruning| sweeps && pruning.trims) {
        builder = builder.retention(pruning.retention());
    }
    let sweeps = sweeps && !world.is_weakened(Weakening::NoSweeper);
    Ok(if sweeps { builder } else { builder.without_sweeper() }.build()?)
}
