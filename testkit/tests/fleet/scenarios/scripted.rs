//! One situation each, brought about on purpose, under many timings.

use std::time::Duration;

use fenced_writer::Write;
use fenced_writer::embedded::sim::Crash;
use testkit::history::Answer;
use testkit::seeds;

use crate::account::{AccountViews, Outcome};
use crate::fleet::{Failure, Fleet, Job, TICK};
use crate::hosts::Client;
use crate::remote::Remote;
use crate::world::{CLIENTS, NODES, STORE, SWEEPER, Setup, VIEWS, ViewKinds};

const SEEDS: u64 = 10;
pub(super) const START_UP: Duration = Duration::from_secs(2);
const PATIENT: Duration = Duration::from_secs(20);

fn for_each_seed(setup: Setup, story: impl Fn(&mut Fleet) -> Result<(), Failure>) {
    seeds::for_each(SEEDS, |seed| {
        let mut fleet = Fleet::new(seed, setup);
        let started = fleet.pass(START_UP);
        started.and_then(|()| story(&mut fleet)).unwrap_or_else(|failure| panic!("{failure}"));
    });
}

fn begin(fleet: &Fleet, node: usize, id: &'static str, amount: i64) -> Job<Answer<Outcome>> {
    let write = Write::new("k", id, amount);
    fleet.start(async move |world| Client::new(&world, PATIENT).send(node, write).await)
}

/// Sends to the first node, and steps until its commit has left it and not reached the store.
fn begin_until_commit_is_in_flight(
    fleet: &mut Fleet,
    id: &'static str,
    amount: i64,
) -> Result<Job<Answer<Outcome>>, Failure> {
    fleet.sim.set_link_latency(NODES[0], STORE, 3 * TICK);
    let (call, before) = (begin(fleet, 0, id, amount), fleet.world.counted("commit sent"));
    fleet.until("the commit is sent", |world| world.counted("commit sent") > before)?;
    Ok(call)
}

/// The receipt's position and outcome, and whether it is a replay.
fn send(
    fleet: &mut Fleet,
    node: usize,
    id: &'static str,
    amount: i64,
) -> Result<(u64, Outcome, bool), Failure> {
    match fleet.finish(begin(fleet, node, id, amount))? {
        Answer::Receipt { position, outcome, replayed, .. } => Ok((position, outcome, replayed)),
        other => panic!("{id} was answered {other:?}"),
    }
}

#[test]
fn turmoil_fencing() {
    for_each_seed(Setup::PLAIN, |fleet| {
        assert_eq!(send(fleet, 0, "deposit", 10)?, (0, Some(10), false));
        let cut_off = begin_until_commit_is_in_flight(fleet, "first to leave", -7)?;
        fleet.sim.hold(NODES[0], STORE);

        assert_eq!(send(fleet, 1, "first to land", -6)?, (1, Some(4), false));
        assert_eq!(fleet.world.counted("refused commit"), 0);
        fleet.sim.release(NODES[0], STORE);
        fleet.until("the held commit is refused", |world| world.counted("refused commit") > 0)?;

        fleet.finish(cut_off)?;
        let (position, outcome, _) = send(fleet, 0, "first to leave", -7)?;
        assert_eq!((position, outcome), (2, None), "it overdraws what the other node left");
        assert_eq!(fleet.verdict()?.entries, 3);
        Ok(())
    });
}

#[test]
fn turmoil_dedup() {
    for_each_seed(Setup::PLAIN, |fleet| {
        let first_try = begin_until_commit_is_in_flight(fleet, "deposit", 10)?;
        fleet.sim.partition_oneway(STORE, NODES[0]);
        assert_eq!(fleet.finish(first_try)?, Answer::Unknown);
        assert_eq!(fleet.world.counted("commit"), 1, "the commit landed");

        assert_eq!(send(fleet, 2, "deposit", 10)?, (0, Some(10), true));
        fleet.sim.repair(STORE, NODES[0]);
        assert_eq!(fleet.verdict()?.entries, 1);
        Ok(())
    });
}

#[test]
fn turmoil_sweeper_catch_up() {
    for views in [ViewKinds::Record, ViewKinds::Rows] {
        for_each_seed(Setup { views, ..Setup::PLAIN }, |fleet| {
            fleet.crash(SWEEPER, Crash::Kill);
            fleet.world.switches.lock().doomed = Some(NODES[0]);
            let only_try = begin(fleet, 0, "deposit", 10);
            fleet
                .until("the node has its commit", |world| world.switches.lock().doomed.is_none())?;
            fleet.crash(NODES[0], Crash::Kill);
            assert_eq!(fleet.finish(only_try)?, Answer::Unknown);

            fleet.pass(Duration::from_secs(2))?;
            assert!(!is_in_view(fleet)?, "nobody but the sweeper finishes the write");
            fleet.restart(SWEEPER);
            assert_eq!(fleet.verdict()?.entries, 1);
            assert!(is_in_view(fleet)?);
            Ok(())
        });
    }
}

#[test]
fn turmoil_late_projection() {
    for views in [ViewKinds::Record, ViewKinds::Rows] {
        for_each_seed(Setup { views, deletions: true, ..Setup::PLAIN }, |fleet| {
            project_after_a_deletion(fleet)?;
            assert!(fleet.world.counted("refused put") > 0, "the held put arrived");
            Ok(())
        });
    }
}

/// One node's put is held up until another has deleted the key.
pub(super) fn project_after_a_deletion(fleet: &mut Fleet) -> Result<(), Failure> {
    fleet.crash(SWEEPER, Crash::Kill);
    fleet.sim.set_link_latency(NODES[0], VIEWS, 3 * TICK);
    let (write, before) = (begin(fleet, 0, "deposit", 10), fleet.world.counted("put sent"));
    fleet.until("the put is sent", |world| world.counted("put sent") > before)?;
    fleet.sim.hold(NODES[0], VIEWS);

    let deletion =
        fleet.start(async |world| Client::new(&world, PATIENT).delete(1, "k".into()).await);
    fleet.finish(deletion)?;
    fleet.sim.release(NODES[0], VIEWS);
    fleet.finish(write)?;
    fleet.restart(SWEEPER);
    assert_eq!(fleet.verdict()?.deletions, 1);
    Ok(())
}

fn is_in_view(fleet: &mut Fleet) -> Result<bool, Failure> {
    let look = fleet.start(async |world| {
        let views = AccountViews::new(&Remote::new(CLIENTS, VIEWS, &world), world.setup.views);
        views.show(&"k".into(), world.history.look("k")).await.expect("the views are up")
    });
    fleet.finish(look)
}
