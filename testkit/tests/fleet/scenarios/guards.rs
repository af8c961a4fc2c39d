//! The simulation can fail: with one mechanism taken away, the checker names the broken rule.

use testkit::history::Rule;
use testkit::seeds;

use super::random::{SEEDS, storm};
use crate::fleet::{Failure, Fleet};
use crate::world::{Setup, Weakening};

/// `rules` are the causes, so one of them must be the first that breaks.
fn assert_found(weakening: Weakening, rules: &[Rule]) {
    let found = seeds::find(SEEDS, |seed| {
        let setup = Setup { weakening: Some(weakening), ..Setup::draw(seed) };
        match storm(&mut Fleet::new(seed, setup)) {
            Err(Failure::Violation(violation)) if rules.contains(&violation.rule) => {
                Some(violation)
            }
            _ => None,
        }
    });
    match found {
        Some((seed, violation)) => println!("seed {seed}: {violation}"),
        None => assert!(seeds::is_replay(), "no seed breaks {rules:?}"),
    }
}

#[test]
fn guard_fleet_unfenced() {
    assert_found(Weakening::Unfenced, &[Rule::Lost, Rule::WrongFold]);
}

#[test]
fn guard_fleet_no_dedup() {
    assert_found(Weakening::NoDedup, &[Rule::AppliedTwice]);
}

#[test]
fn guard_fleet_unfenced_projection() {
    assert_found(Weakening::UnfencedProjection, &[Rule::WrongView, Rule::ProjectedButAbsent]);
}

#[test]
fn guard_fleet_no_sweeper() {
    assert_found(Weakening::NoSweeper, &[Rule::ViewBehind]);
}

#[test]
fn guard_fleet_early_answer() {
    assert_found(Weakening::EarlyAnswer, &[Rule::ProjectedButAbsent]);
}

#[test]
fn guard_fleet_skipped_sync() {
    assert_found(Weakening::SkippedSync, &[Rule::Lost]);
}
