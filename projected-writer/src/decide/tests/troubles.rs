use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fenced_writer::Key;
use fenced_writer::store::StoreError;
use tokio::time::Instant;

use crate::Fault;
use crate::decide::{Failure, MAX_KEYS, Troubles};

fn at(millis: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_millis(millis)
}

fn failure(fault: Fault, began: u64, ended: u64) -> Failure {
    Failure { fault: Arc::new(fault), began: at(began), ended: at(ended) }
}

/// These three each took 100 ms.
fn outage(ended: u64) -> Failure {
    failure(Fault::Failed(StoreError::later("down")), ended - 100, ended)
}

fn poison(ended: u64) -> Failure {
    failure(Fault::Panicked("poison".into()), ended - 100, ended)
}

fn hang(ended: u64) -> Failure {
    failure(Fault::TimedOut(Duration::ZERO), ended - 100, ended)
}

fn key(number: u64) -> Key {
    number.into()
}

/// How many milliseconds pass from `now` until `is_barred` first says no.
fn wait(now: u64, mut is_barred: impl FnMut(Instant) -> bool) -> u64 {
    (0..20_000).step_by(10).find(|wait| !is_barred(at(now + wait))).expect("the wait ends")
}

fn write_wait(troubles: &Troubles, number: u64, now: u64) -> u64 {
    wait(now, |now| troubles.bars_write(&key(number), now).is_some())
}

fn sweep_wait(troubles: &mut Troubles, number: u64, now: u64) -> u64 {
    wait(now, |now| troubles.bars_sweep(&key(number), now).is_some())
}

#[test]
fn a_key_backs_off_from_its_second_failure_doubling_up_to_a_limit() {
    let (mut troubles, mut waits) = (Troubles::default(), Vec::new());
    for now in (1..=10).map(|count| count * 20_000) {
        troubles.write_failed(&key(0), &outage(now), true);
        assert_eq!(troubles.sweep_failed(&key(0), &outage(now)), waits.is_empty());
        waits.push((write_wait(&troubles, 0, now), sweep_wait(&mut troubles, 0, now)));
    }
    let writes = [0, 10, 20, 40, 80, 160, 320, 640, 1000, 1000];
    assert_eq!(waits, writes.map(|wait| (wait, wait * 10)));
    assert_eq!(write_wait(&troubles, 1, 200_000), 0);
    troubles.succeeded(&key(0));
    assert!(troubles.is_empty());
}

#[test]
fn a_costly_failure_earns_a_rest_and_those_during_it_do_not_prolong_it() {
    let mut troubles = Troubles::default();
    for ended in [100, 300] {
        troubles.write_failed(&key(0), &hang(ended), true);
        troubles.sweep_failed(&key(1), &poison(ended));
    }
    assert_eq!((write_wait(&troubles, 0, 100), sweep_wait(&mut troubles, 1, 100)), (400, 400));
}

#[test]
fn three_keys_in_a_row_that_meet_an_outage_in_vain_blame_the_view() {
    let wait_of_another = |keys: &[u64], failure: fn(u64) -> Failure, in_vain| {
        let mut troubles = Troubles::default();
        keys.iter().for_each(|number| troubles.write_failed(&key(*number), &failure(100), in_vain));
        write_wait(&troubles, 9, 100)
    };
    assert_eq!(wait_of_another(&[0, 1, 2], hang, true), 400);
    assert_eq!(wait_of_another(&[0, 1, 1], hang, true), 0);
    assert_eq!(wait_of_another(&[0, 1, 2], hang, false), 0);
    assert_eq!(wait_of_another(&[0, 1, 2, 3], poison, true), 0);
}

#[test]
fn a_view_that_hangs_on_three_keys_is_only_probed() {
    let mut troubles = Troubles::default();
    for number in [0, 1, 1] {
        troubles.sweep_failed(&key(number), &hang(100));
    }
    troubles.sweep_failed(&key(2), &outage(100));
    assert_eq!([0; 2].map(|_| sweep_wait(&mut troubles, 9, 1000)), [0, 0]);
    troubles.sweep_failed(&key(3), &hang(100));
    for number in [0, 9] {
        assert_eq!([0; 2].map(|_| sweep_wait(&mut troubles, number, 1000)), [0, 500]);
    }
}

#[test]
fn keys_that_others_settled_are_forgotten_but_not_what_they_said_of_the_view() {
    let mut troubles = Troubles::default();
    for number in 0..3 {
        troubles.sweep_failed(&key(number), &poison(100));
    }
    troubles.forget(key(1).., |pending| *pending == key(2));
    assert!(troubles.faults().map(|(key, _)| key.as_str()).eq(["0", "2"]));
    assert!(!troubles.is_empty());

    let (mut writes, mut sweeps) = (Troubles::default(), Troubles::default());
    writes.write_failed(&key(0), &outage(100), true);
    sweeps.sweep_failed(&key(0), &hang(100));
    for mut troubles in [writes, sweeps] {
        troubles.forget(.., |_| false);
        assert!(troubles.faults().count() == 0 && !troubles.is_empty());
    }
}

#[test]
fn only_so_many_keys_are_remembered_and_those_still_back_off() {
    let mut troubles = Troubles::default();
    for number in 0..=MAX_KEYS as u64 {
        troubles.sweep_failed(&key(number), &outage(100));
    }
    troubles.sweep_failed(&key(0), &outage(200));
    assert_eq!((troubles.faults().count(), sweep_wait(&mut troubles, 0, 200)), (MAX_KEYS, 100));
}
