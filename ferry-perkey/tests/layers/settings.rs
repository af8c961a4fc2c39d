//! Extreme settings either work or are refused by name.

use std::time::Duration;

use ferry::FerryLayer;
use ferry_perkey::PerKeyLayer;

use crate::rig::*;

type Field = fn(&mut Setup) -> &mut usize;

const LIMITS: [(&str, Field); 7] = [
    ("max_batch_size", |setup| &mut setup.batch),
    ("max_batch_weight", |setup| &mut setup.batch_weight),
    ("max_in_flight", |setup| &mut setup.in_flight),
    ("max_queued", |setup| &mut setup.room),
    ("max_queued_weight", |setup| &mut setup.room_weight),
    ("max_queued_per_key", |setup| &mut setup.share),
    ("max_queued_weight_per_key", |setup| &mut setup.share_weight),
];

#[test]
fn a_limit_of_zero_is_refused_by_name() {
    for (setup, limits) in [(PLAIN, &LIMITS[..5]), (LANES, &LIMITS[..])] {
        for (name, field) in limits {
            let mut setup = setup;
            *field(&mut setup) = 0;
            let error = setup.try_wrap(Backend::default()).err().unwrap();
            assert_eq!(
                (error.setting(), error.to_string()),
                (*name, format!("{name} must be at least 1"))
            );
        }
    }
}

#[test]
fn a_weight_limit_with_nothing_to_weigh_by_is_refused() {
    let plain = FerryLayer::<u8>::builder().max_queued_weight(1).build();
    assert_eq!(plain.unwrap_err().setting(), "max_queued_weight");
    let lanes = PerKeyLayer::builder(|key: &u8| *key).max_queued_weight_per_key(1).build();
    assert_eq!(lanes.unwrap_err().setting(), "max_queued_weight_per_key");
}

#[tokio::test(start_paused = true)]
async fn every_mix_of_least_and_greatest_limits_delays_and_weights_works() {
    let delays = [
        Duration::ZERO,
        Duration::from_nanos(1),
        Duration::from_nanos(u64::MAX - 9),
        Duration::MAX,
    ];
    for (mut setup, delay) in ALL.into_iter().flat_map(|setup| delays.map(|delay| (setup, delay))) {
        for mix in 0..1 << (LIMITS.len() + 1) {
            for (bit, (_, field)) in LIMITS.iter().enumerate() {
                *field(&mut setup) = if mix >> bit & 1 == 0 { 1 } else { usize::MAX };
            }
            let layer = Setup { delay, wait: mix >> LIMITS.len() == 1, ..setup }.echo();
            let weighing = |(id, weight)| layer.submit(Input { weight, ..input(id) });
            let replies = [(0, 0), (1, usize::MAX), (2, usize::MAX)].map(weighing);
            tokio::task::yield_now().await;
            layer.drain().await;
            for (id, answer) in all_heard(replies).into_iter().enumerate() {
                let may_refuse = id > 0 && mix >> LIMITS.len() == 0;
                assert!(
                    answer == id.to_string() || (may_refuse && answer == "Full"),
                    "{setup:?}: {answer}"
                );
            }
        }
    }
}
