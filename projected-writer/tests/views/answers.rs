//! What a write is answered, and how soon.

use std::assert_matches;

use fenced_writer::faulty::{Call, Fault as Weather, FaultyStore};
use fenced_writer::{Batch, Write};
use projected_writer::{Fault, ProjectedWriter, Views};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_write_and_its_replay_are_projected_once() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    for id in [0, 1, 1, 0] {
        assert!(one(&writer, "a", id, 5).await.is_projected());
    }
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((2, 10)), vec![0, 1]));
    writer.shutdown().await;
    assert!(world.pending().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_usual_projection_is_one_put_and_no_read() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let writer = world.unswept(Views::new().record(totals(&tables)).rows(rows(&tables)));
    sleep(SECOND / 2).await;
    one(&writer, "a", 0, 5).await;
    let (reads, puts) = (tables.calls(Call::Read), tables.calls(Call::Put));
    assert!(one(&writer, "a", 1, 5).await.is_projected());
    assert_eq!((tables.calls(Call::Read), tables.calls(Call::Put)), (reads, puts + 2));
}

#[tokio::test(start_paused = true)]
async fn a_row_views_fence_is_read_and_saved_once_in_many_rows() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let builder = ProjectedWriter::builder(world.fenced(), Views::new().rows(rows(&tables)));
    let writer = builder.sweep_interval(3600 * SECOND).build().unwrap();
    write(&writer, "a", 0, &[1; 40]).await;
    sleep(SECOND).await;
    let (reads, puts) = (tables.calls(Call::Read), tables.calls(Call::Put));
    for id in 40..80 {
        one(&writer, "a", id, 1).await;
        sleep(SECOND).await;
        assert!(world.pending().await.is_empty());
    }
    assert_eq!((tables.calls(Call::Read), tables.calls(Call::Put)), (reads + 1, puts + 40 + 1));
}

#[tokio::test(start_paused = true)]
async fn a_replay_finishes_a_pending_projection() {
    let world = Fixture::new();
    let writer = world.unswept(world.both());
    world.tables.rig().puts_fail = true;
    assert_matches!(fault(&one(&writer, "a", 0, 5).await), Some(Fault::Failed(_)));
    world.tables.rig().puts_fail = false;
    let again = one(&writer, "a", 0, 5).await;
    assert!(again.replayed && again.is_projected());
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((1, 5)), vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_view_delays_a_few_writes_briefly_and_then_none() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    one(&writer, "warm", 0, 1).await;
    world.tables.rig().puts_hang = true;
    for key in ["a", "b", "c"] {
        let start = Instant::now();
        assert_matches!(fault(&one(&writer, key, 0, 1).await), Some(Fault::TimedOut(_)));
        assert_matches!(fault(&one(&writer, key, 1, 1).await), Some(Fault::BackingOff(_)));
        assert_eq!(start.elapsed(), SECOND);
    }
    let start = Instant::now();
    assert_matches!(fault(&one(&writer, "d", 0, 1).await), Some(Fault::BackingOff(_)));
    assert!(start.elapsed().is_zero());

    world.tables.rig().puts_hang = false;
    sleep(30 * SECOND).await;
    assert_eq!(world.total("a").await, Some((2, 2)));
    assert!(one(&writer, "d", 1, 1).await.is_projected());
}

#[tokio::test(start_paused = true)]
async fn each_input_is_answered_for_its_own_row() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let writer = world.unswept(Views::new().rows(rows(&tables)));
    sleep(SECOND / 2).await;
    tables.script(Call::Put, [Weather::None, Weather::Throttled]);
    let answers = write(&writer, "a", 0, &[1, 2, POISON, 4]).await;
    let faults: Vec<_> = answers.iter().map(fault).collect();
    assert_matches!(faults[..], [None, Some(Fault::Failed(_)), Some(Fault::Panicked(_)), None]);

    assert!(one(&writer, "a", 4, 5).await.is_projected());
    assert_eq!(world.positions("a").await, [0, 1, 3, 4]);
    writer.shutdown().await;
    assert_eq!(world.pending().await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn an_old_projection_arriving_after_a_newer_one_changes_nothing() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let writer = world.unswept(Views::new().record(totals(&tables)));
    one(&writer, "a", 0, 1).await;
    tables.script(Call::Put, [Weather::Late(5 * SECOND)]);
    assert!(!one(&writer, "a", 1, 10).await.is_projected());
    assert!(one(&writer, "a", 2, 100).await.is_projected());
    sleep(10 * SECOND).await;
    assert_eq!(world.total("a").await, Some((3, 111)));
}

#[tokio::test(start_paused = true)]
async fn a_slow_commit_on_one_key_holds_up_no_other() {
    let world = Fixture::new();
    let lanes = world.writer(world.both()).into_lanes();
    world.log.rig().slow_key = Some("slow".into());
    let (start, slow) = (Instant::now(), lanes.submit(Write::new("slow", 0, 1)));
    for id in 0..10 {
        assert!(lanes.submit(Write::new("quick", id, 1)).await.unwrap().is_projected());
    }
    assert!(start.elapsed().is_zero());
    world.log.rig().slow_key = None;
    assert!(slow.await.unwrap().is_projected());
}

#[tokio::test(start_paused = true)]
async fn several_keys_batches_go_in_one_call() {
    let world = Fixture::new();
    let batch = |key: &str| Batch { key: key.into(), inputs: vec![Write::new(key, 0, 7)] };
    let answers = world.writer(world.both()).oneshot(vec![batch("a"), batch("b")]).await.unwrap();
    assert!(answers.iter().flatten().all(|answer| answer.as_ref().unwrap().is_projected()));
    assert_eq!(world.total("b").await, Some((1, 7)));
}

#[tokio::test(start_paused = true)]
async fn a_bad_setting_is_refused_by_name() {
    let builder = ProjectedWriter::builder(Fixture::new().fenced(), Views::new());
    let error = builder.sweep_concurrency(0).build().unwrap_err();
    assert!(error.to_string().contains("sweep_concurrency"));
}
