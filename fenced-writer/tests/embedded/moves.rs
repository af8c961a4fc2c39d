//! Moving a shard's log under load.

use std::assert_matches;
use std::time::Duration;

use fenced_writer::Key;
use fenced_writer::embedded::Error;
use fenced_writer::embedded::sim::Crash;
use testkit::seeds;

use crate::harness::*;

#[test]
fn a_log_moves_under_writes_and_is_found_after_a_crash() {
    seeds::for_each(8, |seed| {
        simulate(async {
            let machine = Machine::new(seed).slow().with(|settings| settings.shards(2));
            let store = machine.open().await;
            let write = async |key: u64| {
                for _ in 0..60 {
                    append(&store, key, 1, 200).await.unwrap();
                }
            };
            let moving = async {
                tokio::time::sleep(Duration::from_millis(seed * 15)).await;
                store.move_log(1, "/elsewhere").await.unwrap();
            };
            futures::future::join(futures::future::join_all((0..6).map(write)), moving).await;
            assert!(store.log_move(1).is_none());
            assert!(machine.disk.files().keys().any(|file| file.starts_with("/elsewhere")));
            assert_matches!(store.move_log(2, "/elsewhere").await, Err(Error::Invalid(_)));

            machine.crash(Crash::PowerLoss);
            let store = machine.open().await;
            for key in (0..6).map(Key::from) {
                append(&store, &key, 1, 8).await.unwrap();
                assert_eq!(whole_log(&store, &key).await.entries.len(), 61);
            }
        });
    });
}

#[test]
fn a_move_that_a_crash_cut_short_shows_and_can_be_abandoned() {
    let seen = seeds::find(60, |step| {
        simulate(async {
            let machine = Machine::new(1);
            let store = machine.open().await;
            append(&store, "a", 3, 8).await.unwrap();
            machine.disk.crash_at(machine.disk.steps() + step, Crash::Kill);
            store.move_log(0, "/elsewhere").await.err()?;
            machine.crash(Crash::Kill);

            let store = machine.open().await;
            store.log_move(0)?;
            store.abandon_log_move(0).await.unwrap();
            assert!(store.log_move(0).is_none());
            append(&store, "a", 1, 8).await.unwrap();
            Some(whole_log(&store, &"a".into()).await.entries.len())
        })
    });
    assert!(seeds::is_replay() || matches!(seen, Some((_, 4))));
}
