//! Everything at once.

use std::time::Duration;

use testkit::history::Totals;
use testkit::seeds;

use crate::account::step;
use crate::fleet::{Failure, Fleet};
use crate::hosts::Client;
use crate::nemesis::Nemesis;
use crate::world::{Counts, Setup};

pub(super) const SEEDS: u64 = 200;
const CLIENTS: usize = 6;
const STORM: Duration = Duration::from_secs(3);

/// What must arise in the default seeds, or the simulation has lost some of its reach.
const EXPECTED: &[&str] = &[
    "partition",
    "one-way partition",
    "held link",
    "slow link",
    "throttled call",
    "refused projection",
    "refused row",
    "node crash",
    "crash between commit and projection",
    "sweeper crash",
    "storage crash",
    "power loss",
    "disk errors",
    "failed commit",
    "commit over a filled index",
    "refused commit",
    "resend",
    "pruned entry",
    "trim",
    "deletion",
    "answer: projected",
    "answer: committed",
    "answer: replay",
    "answer: mismatch",
    "answer: not applied",
    "answer: unknown",
];

/// Runs clients through a storm of faults, and lets the fleet settle.
pub(super) fn storm(fleet: &mut Fleet) -> Result<Totals, Failure> {
    let client = |name| {
        fleet.start(async move |world| {
            let deadline = Duration::from_millis(world.rng().u64(400..1500));
            Client::new(&world, deadline).work(name, STORM).await;
        })
    };
    let clients: Vec<_> = (0..CLIENTS).map(client).collect();
    Nemesis::run(fleet, STORM)?;
    clients.into_iter().try_for_each(|client| fleet.finish(client))?;
    fleet.verdict()?;
    fleet.world.history.check_settled(step).map_err(Failure::Violation)
}

#[test]
fn turmoil_random() {
    let (mut counts, mut runs) = (Counts::new(), 0);
    seeds::for_each(SEEDS, |seed| {
        let setup = Setup::draw(seed);
        let mut fleet = Fleet::new(seed, setup);
        let totals = storm(&mut fleet).unwrap_or_else(|failure| panic!("{failure}\n{setup:?}"));
        let judged = [
            ("entry", totals.entries),
            ("entry that could not be replayed", totals.unreplayed),
            ("deletion", totals.deletions),
            ("look at a view", totals.sightings),
            ("answer: projected", totals.projected),
            ("answer: committed", totals.receipts - totals.projected),
            ("answer: replay", totals.replays),
            ("answer: mismatch", totals.mismatches),
            ("answer: not applied", totals.not_applied),
            ("answer: unknown", totals.unknown),
        ];
        for (what, count) in fleet.world.counts.lock().clone().into_iter().chain(judged) {
            *counts.entry(what).or_default() += count;
        }
        runs += 1;
    });
    println!("in {runs} seeds: {counts:#?}");
    for what in EXPECTED.iter().filter(|_| runs >= SEEDS) {
        assert!(counts.get(what).is_some_and(|count| *count >= 20), "too few of {what:?}");
    }
}

#[test]
fn one_seed_gives_one_history() {
    let run = |seed| {
        let mut fleet = Fleet::new(seed, Setup::draw(seed));
        storm(&mut fleet).unwrap();
        let disk_steps: Vec<_> = fleet.hardware.values().map(|on| on.disk.steps()).collect();
        let counts = fleet.world.counts.lock().clone();
        (fleet.sim.elapsed(), disk_steps, counts, format!("{:?}", fleet.world.history))
    };
    let mut previous = None;
    seeds::for_each(10, |seed| {
        let first = run(seed);
        // Another thread has other hash keys and random numbers.
        let second = std::thread::scope(|scope| scope.spawn(|| run(seed)).join().unwrap());
        assert_eq!((first.0, &first.1, &first.2), (second.0, &second.1, &second.2));
        assert!(first.3 == second.3, "the histories differ");
        assert!(previous.replace(first.3) != Some(second.3), "the seed makes no difference");
    });
}

#[test]
fn a_panic_in_a_spawned_task_fails_the_run() {
    let mut fleet = Fleet::new(1, Setup::PLAIN);
    let spawned =
        fleet.start(async |_| tokio::spawn(async { panic!("on purpose") }).await.is_err());
    assert!(matches!(fleet.finish(spawned), Err(Failure::Broke(what)) if what.contains("purpose")));
}
