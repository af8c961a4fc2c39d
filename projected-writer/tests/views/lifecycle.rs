//! Deploys, rebuilds, deletion, retention and restored logs.

use std::assert_matches;

use fenced_writer::faulty::{Call, Fault as Weather, FaultyStore};
use fenced_writer::store::Tables;
use fenced_writer::{Retention, Write};
use projected_writer::{Fault, ProjectedWriter, View, Views};
use tokio::time::sleep;

use crate::harness::*;
use crate::rigged::ROWS;

#[tokio::test(start_paused = true)]
async fn a_process_that_lacks_a_view_settles_nothing_until_it_is_retired() {
    let world = Fixture::new();
    let old = world.writer(world.record());
    let new = world.writer(world.both());
    sleep(SECOND / 2).await;
    new.shutdown().await;
    assert!(one(&old, "a", 0, 5).await.is_projected());
    sleep(5 * SECOND).await;
    assert_eq!(world.pending().await, ["a"]);
    assert_eq!(old.status().missing_views, [ROWS]);

    old.retire(ROWS).await.unwrap();
    sleep(5 * SECOND).await;
    assert!(world.pending().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_refills_one_view_and_leaves_the_other_alone() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    for key in ["a", "b", "c"] {
        write(&writer, key, 0, &[1; 50]).await;
    }
    let (row_writes, mut reports) =
        (|| world.tables.rig().row_writes.get(&("a".into(), 7)).copied(), Vec::new());
    writer.rebuild(TOTALS, |progress| reports.push((progress.done, progress.total))).await.unwrap();
    assert_eq!(reports, [(0, 3), (1, 3), (2, 3), (3, 3)]);
    assert_eq!((world.total("a").await, row_writes()), (Some((50, 50)), Some(1)));

    writer.rebuild(ROWS, |_| {}).await.unwrap();
    assert!(world.positions("c").await.into_iter().eq(0..50));
    assert!(world.pending().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_cut_short_is_finished_by_another_process() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let first = world.unswept(Views::new().record(totals(&tables)));
    one(&first, "a", 0, 5).await;
    tables.script(Call::Write, [Weather::AnswerLost]);
    first.rebuild(TOTALS, |_| {}).await.unwrap_err();
    drop(first);
    assert_eq!(world.total("a").await, None);

    let _second = world.writer(world.record());
    sleep(2 * SECOND).await;
    assert_eq!((world.total("a").await, world.pending().await), (Some((1, 5)), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_clear_that_arrives_after_its_rebuild_and_a_pruning_takes_nothing() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let first = world.unswept(Views::new().record(totals(&tables)));
    tables.script(Call::Write, [Weather::Late(60 * SECOND)]);
    first.rebuild(TOTALS, |_| {}).await.unwrap_err();
    drop(first);

    let _second = pruned_to_the_last_two(&world, world.record()).await;
    sleep(120 * SECOND).await;
    assert_eq!((world.total("a").await, world.pending().await), (Some((5, 5)), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_view_emptied_behind_the_writers_back_is_refilled() {
    let world = Fixture::new();
    let writer = world.writer(world.both());
    write(&writer, "a", 0, &[1; 50]).await;
    sleep(2 * SECOND).await;
    totals(&world.tables).clear().await.unwrap();
    rows(&world.tables).clear().await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!((world.total("a").await, world.positions("a").await.len()), (Some((50, 50)), 50));
}

#[tokio::test(start_paused = true)]
async fn a_late_projection_cannot_bring_a_deleted_key_back() {
    let world = Fixture::new();
    let tables = FaultyStore::new(world.tables.clone(), 0);
    let writer = world.unswept(Views::new().record(totals(&tables)).rows(rows(&tables)));
    sleep(SECOND / 2).await;
    tables.script(Call::Put, [Weather::Late(5 * SECOND); 2]);
    assert!(!one(&writer, "a", 0, 5).await.is_projected());
    assert!(writer.delete("a").await.unwrap().is_projected());
    sleep(10 * SECOND).await;
    assert_eq!((world.total("a").await, world.positions("a").await), (None, vec![]));

    assert!(one(&writer, "a", 1, 7).await.is_projected());
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((1, 7)), vec![2]));
}

async fn pruned_to_the_last_two(world: &Fixture, views: Views<i64, i64>) -> Writer {
    let writer = world.writer(views);
    write(&writer, "a", 0, &[1; 5]).await;
    sleep(5 * SECOND).await;
    assert_eq!(writer.fenced().prune(Retention::by_count(2, SECOND).unwrap()).await.unwrap(), 3);
    writer
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_past_the_first_retained_position_is_refused_and_loses_nothing() {
    let world = Fixture::new();
    let writer = pruned_to_the_last_two(&world, world.both()).await;
    let error = writer.rebuild(TOTALS, |_| {}).await.unwrap_err();
    assert_matches!(error.fault(), Fault::NotRetained { first: 3 });
    sleep(5 * SECOND).await;
    assert_eq!((world.total("a").await, world.pending().await), (Some((5, 5)), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_new_view_of_a_pruned_log_says_so_unless_it_may_skip() {
    let world = Fixture::new();
    pruned_to_the_last_two(&world, Views::new()).await;
    let strict = world.unswept(world.both());
    let answer = one(&strict, "a", 5, 1).await;
    assert_matches!(fault(&answer), Some(Fault::NotRetained { first: 3 }));
    assert_eq!(world.total("a").await, None);

    let lenient = world.unswept(world.both().skip_unretained(TOTALS).skip_unretained(ROWS));
    assert!(lenient.sweeper().pass().await.unwrap().failures.is_empty());
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((3, 3)), vec![3, 4, 5]));
}

#[tokio::test(start_paused = true)]
async fn trimmed_rows_go_with_their_entries() {
    let world = Fixture::new();
    pruned_to_the_last_two(&world, world.both()).await.trim(ROWS).await.unwrap();
    let restarted = world.writer(world.both());
    assert!(one(&restarted, "a", 5, 1).await.is_projected());
    sleep(5 * SECOND).await;
    assert_eq!((world.positions("a").await, world.pending().await), (vec![3, 4, 5], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_restored_log_is_reported_and_not_projected_onto() {
    let mut world = Fixture::new();
    write(&world.unswept(world.both()), "a", 0, &[1, 1]).await;
    world.log = Default::default();
    let writer = world.unswept(world.both());
    for id in 0..4 {
        assert_matches!(fault(&one(&writer, "a", id, 10).await), Some(Fault::Diverged));
        sleep(2 * SECOND).await;
    }
    assert_eq!((world.total("a").await, world.positions("a").await), (Some((2, 2)), vec![0, 1]));

    for view in [TOTALS, ROWS] {
        writer.rebuild(view, |_| {}).await.unwrap();
    }
    assert_eq!((world.total("a").await, world.positions("a").await.len()), (Some((4, 40)), 4));
}

#[tokio::test(start_paused = true)]
async fn retention_spares_a_new_view_that_has_yet_to_answer() {
    let world = Fixture::new();
    write(&world.writer(Views::new()), "a", 0, &[1; 5]).await;
    sleep(5 * SECOND).await;
    let tables = FaultyStore::new(world.tables.clone(), 0);
    tables.script(Call::Read, [Weather::Hangs]);
    let writer = world.writer(Views::new().record(totals(&tables)));
    tokio::spawn(writer.prune_until(Retention::by_count(2, SECOND).unwrap(), Default::default()));
    sleep(20 * SECOND).await;
    assert_eq!(world.total("a").await, Some((5, 5)));
    assert_eq!(writer.fenced().extent("a").await.unwrap().floor.length, 3);
}

#[tokio::test(start_paused = true)]
async fn a_prune_that_comes_before_the_views_are_listed_waits_for_them() {
    let world = Fixture::new();
    write(&world.writer(Views::new()), "a", 0, &[1; 5]).await;
    sleep(5 * SECOND).await;
    let fenced = world.fenced();
    let _writer = ProjectedWriter::new(fenced.clone(), world.record());
    fenced.prune(Retention::by_count(2, SECOND).unwrap()).await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(world.total("a").await, Some((5, 5)));
}

#[tokio::test(start_paused = true)]
async fn retention_keeps_logs_and_rows_level_unless_the_rows_are_to_be_kept() {
    for keeps_rows in [false, true] {
        let world = Fixture::new();
        let views = if keeps_rows { world.both().keep_rows(ROWS) } else { world.both() };
        let builder = ProjectedWriter::builder(world.fenced(), views);
        let writer = builder.retention(Retention::by_count(2, SECOND).unwrap()).build().unwrap();
        for end in (10..=100).step_by(10) {
            write(&writer, "a", end, &[1; 10]).await;
            sleep(2 * SECOND).await;
            assert_eq!(writer.fenced().extent("a").await.unwrap().floor.length, end - 2);
            let first = if keeps_rows { 0 } else { end - 2 };
            assert!(world.positions("a").await.into_iter().eq(first..end));
        }
        assert_eq!(world.total("a").await, Some((100, 100)));
    }
}

#[tokio::test(start_paused = true)]
async fn rows_go_even_if_somebody_else_pruned_their_entries() {
    let world = Fixture::new();
    let builder = ProjectedWriter::builder(world.fenced(), world.both());
    let _lenient = builder.retention(Retention::by_count(100, SECOND).unwrap()).build().unwrap();
    pruned_to_the_last_two(&world, world.both()).await;
    sleep(5 * SECOND).await;
    assert_eq!(world.positions("a").await, [3, 4]);
}

#[tokio::test(start_paused = true)]
async fn an_archive_that_is_retired_too_soon_goes_on_with_all_its_rows() {
    let world = Fixture::new();
    let views = Views::new().rows(rows(&world.tables)).keep_rows(ROWS).skip_unretained(ROWS);
    let writer = world.writer(views);
    one(&writer, "again", 0, 1).await;
    writer.delete("again").await.unwrap();
    write(&writer, "again", 0, &[1; 5]).await;
    write(&writer, "long", 0, &[1; 9000]).await;
    sleep(5 * SECOND).await;
    writer.fenced().prune(Retention::by_count(2, SECOND).unwrap()).await.unwrap();

    world.unswept(Views::new()).retire(ROWS).await.unwrap();
    sleep(5 * SECOND).await;
    assert!(world.pending().await.is_empty());
    assert!(world.positions("again").await.into_iter().eq(2..7));
    assert!(world.positions("long").await.into_iter().eq(0..9000));
}

#[tokio::test(start_paused = true)]
async fn a_trim_that_another_process_left_half_done_stops_no_key() {
    let world = Fixture::new();
    let builder = ProjectedWriter::builder(world.fenced(), world.both());
    let _survivor = builder.retention(Retention::by_count(100, SECOND).unwrap()).build().unwrap();
    drop(pruned_to_the_last_two(&world, world.both()).await);
    world.tables.truncate(&ROWS.into(), &"a".into(), 3).await.unwrap();
    world.fenced().write("a".into(), vec![Write::new("a", 5, 1)]).await;
    sleep(5 * SECOND).await;
    assert_eq!((world.positions("a").await, world.pending().await), (vec![3, 4, 5], vec![]));
}
