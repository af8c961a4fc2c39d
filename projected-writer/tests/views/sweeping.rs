//! What the sweeper finishes, and what it reports.

use std::assert_matches;

use fenced_writer::Write;
use projected_writer::{Fault, ProjectedWriter};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::harness::*;
use crate::rigged::{Beyond, ROWS, Rigged};

#[tokio::test(start_paused = true)]
async fn a_crash_between_the_two_writes_is_made_good_unasked() {
    let world = Fixture::new();
    world.fenced().write("a".into(), vec![Write::new("a", 0, 5)]).await;
    let _idle = world.writer(world.both());
    sleep(2 * SECOND).await;
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((1, 5)), vec![0]));
    assert!(world.pending().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_poison_entry_holds_up_no_healthy_key() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    let answers = write(&writer, "poisoned", 0, &[1, 2, POISON, 4]).await;
    let projected: Vec<_> = answers.iter().map(|answer| answer.is_projected()).collect();
    assert_eq!(projected, [true, true, false, false]);
    for key in ["a", "z"] {
        world.fenced().write(key.into(), vec![Write::new(key, 0, 5)]).await;
    }
    sleep(60 * SECOND).await;

    assert_eq!(world.total("poisoned").await, Some((2, 3)));
    assert_eq!(world.positions("poisoned").await, [0, 1, 3]);
    assert_eq!(world.pending().await, ["poisoned"]);
    assert!(one(&writer, "z", 1, 5).await.is_projected());
    let status = writer.status();
    assert_eq!((status.pending, status.oldest, status.failures.len()), (1, Some(60 * SECOND), 2));
    for failure in status.failures {
        assert_eq!(failure.key().unwrap().as_str(), "poisoned");
        assert_matches!(failure.fault(), Fault::Panicked(message) if message.contains("poison"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_projection_hangs_holds_up_no_later_pass() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    world.tables.rig().slow_key = Some("a".into());
    one(&writer, "a", 0, 1).await;
    sleep(2 * SECOND).await;
    world.fenced().write("b".into(), vec![Write::new("b", 0, 5)]).await;
    sleep(2 * SECOND).await;
    assert_eq!(world.pending().await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_view_down_for_100_000_entries_catches_up() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    one(&writer, "warm", 0, 1).await;
    world.tables.rig().puts_fail = true;
    for batch in 0..25 {
        let answers = write(&writer, "a", batch * 4000, &[1; 4000]).await;
        assert!(answers.iter().all(|answer| !answer.is_projected()));
    }
    sleep(5 * SECOND).await;
    world.tables.rig().puts_fail = false;
    sleep(15 * SECOND).await;
    assert_eq!(world.total("a").await, Some((100_000, 100_000)));
    assert!(world.positions("a").await.into_iter().eq(0..100_000));
    assert!(one(&writer, "a", 100_000, 1).await.is_projected());
    assert!(writer.status().failures.is_empty());
}

#[tokio::test(start_paused = true)]
async fn several_sweepers_share_a_backlog_of_several_pages_and_stop_when_told() {
    let (world, stop) = (Fixture::new(), CancellationToken::new());
    let fenced = world.fenced();
    for key in 0..5000 {
        fenced.write(key.into(), vec![Write::new(key, 0, 1)]).await;
    }
    let run = |_| tokio::spawn(world.unswept(world.record()).sweeper().run(stop.clone()));
    let sweepers = [0, 1].map(run);
    sleep(SECOND / 2).await;
    assert!(world.pending().await.is_empty());
    assert_eq!(world.total("4999").await, Some((1, 1)));
    stop.cancel();
    for sweeper in sweepers {
        timeout(SECOND, sweeper).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn resume_brings_one_key_up_to_date() {
    let world = Fixture::new();
    let writer = world.unswept(world.both());
    writer.resume("never written").await.unwrap();
    world.fenced().write("a".into(), vec![Write::new("a", 0, 5)]).await;
    writer.resume("a").await.unwrap();
    writer.resume("a").await.unwrap();
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((1, 5)), vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_view_that_hangs_keeps_a_sweeper_from_another_no_longer_than_a_write() {
    for hangs_from_the_start in [false, true] {
        let (world, bad) = (Fixture::new(), Rigged::default());
        bad.rig().puts_hang = hangs_from_the_start;
        let writer = world.writer(world.record().rows(rows(&bad)));
        sleep(SECOND / 2).await;
        bad.rig().puts_hang = true;
        for count in 1..=2 {
            for key in 1000..1600 {
                writer.fenced().write(key.into(), vec![Write::new(key, count, 1)]).await;
            }
            // The pause between passes, and the writer's patience.
            sleep(2 * SECOND).await;
            for key in ["1000", "1599"] {
                assert_eq!(world.total(key).await, Some((count, count as i64)));
            }
        }
        bad.rig().puts_hang = false;
        sleep(15 * SECOND).await;
        assert!(world.pending().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_that_hangs_on_large_pages_keeps_none_from_another() {
    let (world, bad) = (Fixture::new(), Rigged::default());
    bad.rig().most_puts = Some((16, Beyond::Hangs));
    for key in 100..140 {
        let writes = (0..300).map(|id| Write::new(key, id, 1));
        world.fenced().write(key.into(), writes.collect()).await;
    }
    let _writer = world.writer(world.record().rows(rows(&bad)));
    sleep(2 * SECOND).await;
    for key in 100..140 {
        assert_eq!(world.total(&key.to_string()).await, Some((300, 300)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_that_takes_a_little_each_time_is_tried_on_every_pass() {
    let world = Fixture::new();
    world.tables.rig().most_puts = Some((16, Beyond::Fails));
    world.fenced().write("a".into(), (0..400).map(|id| Write::new("a", id, 1)).collect()).await;
    let _writer = world.writer(world.both());
    sleep(30 * SECOND).await;
    assert!(world.positions("a").await.into_iter().eq(0..400));
}

#[tokio::test(start_paused = true)]
async fn markers_go_on_advancing_whenever_a_second_sweeper_stops() {
    for writes in 1..=4 {
        let (world, stop) = (Fixture::new(), CancellationToken::new());
        let writer = world.writer(world.record());
        tokio::spawn(writer.sweeper().run(stop.clone()));
        // The two flushers take the marks in turns.
        for id in 0..writes {
            sleep(SECOND / 5).await;
            one(&writer, "a", id, 1).await;
        }
        sleep(SECOND / 100).await;
        stop.cancel();
        sleep(5 * SECOND).await;
        assert!(world.pending().await.is_empty(), "after {writes} writes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_that_hangs_delays_the_rebuild_of_another_once_and_not_for_each_key() {
    let (world, bad) = (Fixture::new(), Rigged::default());
    let builder = ProjectedWriter::builder(world.fenced(), world.record().rows(rows(&bad)));
    let writer = builder.without_sweeper().sweep_concurrency(2).build().unwrap();
    sleep(SECOND / 2).await;
    bad.rig().puts_hang = true;
    for key in 0..20 {
        writer.fenced().write(key.into(), vec![Write::new(key, 0, 1)]).await;
    }
    timeout(11 * SECOND, writer.rebuild(TOTALS, |_| {})).await.unwrap().unwrap();
    assert_eq!(world.total("9").await, Some((1, 1)));
}

#[tokio::test(start_paused = true)]
async fn a_pass_reports_how_old_its_backlog_was_and_the_next_that_there_is_none() {
    let world = Fixture::new();
    let writer = world.unswept(world.both());
    for key in ["b", "a"] {
        writer.fenced().write(key.into(), vec![Write::new(key, 0, 1)]).await;
        sleep(SECOND).await;
    }
    for expected in [(2, Some(2 * SECOND)), (0, None)] {
        let status = writer.sweeper().pass().await.unwrap();
        assert_eq!((status.pending, status.oldest), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clear_that_hangs_is_reported_and_holds_up_no_other_view() {
    let (world, bad) = (Fixture::new(), Rigged::default());
    let writer = world.writer(world.record().rows(rows(&bad)));
    bad.rig().clears_hang = true;
    timeout(SECOND, writer.rebuild(ROWS, |_| {})).await.unwrap_err();
    sleep(2 * SECOND).await;
    writer.fenced().write("a".into(), vec![Write::new("a", 0, 5)]).await;
    sleep(2 * SECOND).await;
    assert_eq!(world.total("a").await, Some((1, 5)));
    assert_matches!(writer.status().failures[0].fault(), Fault::Emptying);
}
