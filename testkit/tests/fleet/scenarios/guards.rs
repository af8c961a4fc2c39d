//! The simulation can fail: with one mechanism taken away, the checker names the broken rule.

use fastrand::Rng;
use testkit::history::Rule;
use testkit::seeds;

use super::random::{SEEDS, storm};
use super::scripted::{START_UP, project_after_a_deletion};
use crate::fleet::{Failure, Fleet};
use crate::pruning::Pruning;
use crate::world::{Setup, ViewKinds, Weakening};

/// A panic or a hang on the way fails the guard: a weakening is no excuse for either.
fn assert_found(weakening: Weakening, is_wanted: impl Fn(&Failure) -> bool) {
    let found = seeds::find(SEEDS, |seed| match run(seed, weakening).err()? {
        failure if is_wanted(&failure) => Some(failure),
        Failure::Violation(_) => None,
        // The store noticed the loss itself, so the checker was never asked.
        Failure::Damaged(_) if weakening == Weakening::SkippedSync => None,
        failure => panic!("{failure}"),
    });
    match found {
        Some((seed, failure)) => println!("seed {seed}: {failure}"),
        None => assert!(seeds::is_replay(), "no seed shows {weakening:?}"),
    }
}

/// `rules` are the causes, so one of them must be the first that breaks.
fn assert_breaks(weakening: Weakening, rules: &[Rule]) {
    assert_found(weakening, |failure| match failure {
        Failure::Violation(violation) => rules.contains(&violation.rule),
        _ => false,
    });
}

/// Runs a seed with whatever the weakening needs in order to matter.
fn run(seed: u64, weakening: Weakening) -> Result<(), Failure> {
    let mut setup = Setup::draw(seed);
    let fleet = |setup| Fleet::new(seed, Setup { weakening: Some(weakening), ..setup });
    match weakening {
        Weakening::PruneIgnoresMarker | Weakening::PruneIgnoresAge => {
            setup.pruning = Some(Pruning::draw(&mut Rng::with_seed(seed)));
        }
        // Few storms hold a put up across a whole deletion.
        Weakening::ForgottenDeletion => {
            let mut fleet =
                fleet(Setup { views: ViewKinds::Record, deletions: true, ..Setup::PLAIN });
            fleet.pass(START_UP)?;
            return project_after_a_deletion(&mut fleet);
        }
        _ => {}
    }
    storm(&mut fleet(setup)).map(drop)
}

#[test]
fn guard_fleet_unfenced() {
    assert_breaks(Weakening::Unfenced, &[Rule::Lost, Rule::WrongFold]);
}

#[test]
fn guard_fleet_no_dedup() {
    assert_breaks(Weakening::NoDedup, &[Rule::AppliedTwice]);
}

#[test]
fn guard_fleet_unfenced_projection() {
    assert_breaks(Weakening::UnfencedProjection, &[Rule::WrongView, Rule::ProjectedButAbsent]);
}

#[test]
fn guard_fleet_forgotten_deletion() {
    assert_breaks(Weakening::ForgottenDeletion, &[Rule::Revived]);
}

#[test]
fn guard_fleet_no_sweeper() {
    assert_breaks(Weakening::NoSweeper, &[Rule::ViewBehind]);
}

#[test]
fn guard_fleet_early_answer() {
    assert_breaks(Weakening::EarlyAnswer, &[Rule::ProjectedButAbsent]);
}

#[test]
fn guard_fleet_skipped_sync() {
    assert_breaks(Weakening::SkippedSync, &[Rule::Lost]);
}

#[test]
fn guard_fleet_prune_ignores_marker() {
    assert_breaks(Weakening::PruneIgnoresMarker, &[Rule::ViewBehind]);
}

#[test]
fn guard_fleet_prune_ignores_age() {
    assert_found(Weakening::PruneIgnoresAge, |failure| matches!(failure, Failure::PrunedEarly(_)));
}
