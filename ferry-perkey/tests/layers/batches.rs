//! What a batch holds and when it leaves, exactly, on paused time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn with_no_delay_a_batch_leaves_when_a_slot_frees_and_takes_all_that_gathered() {
    for setup in ALIKE {
        let ((layer, backend), start) = (setup.start(), Instant::now());
        let first = layer.send([1]);
        settle().await;
        let rest = layer.send([2, 3, 4]);
        sleep(millis(7)).await;
        assert_eq!(backend.end_all().await, [vec![1], vec![2, 3, 4]]);
        assert_eq!(backend.instants(), [start, start + millis(7)]);
        assert_eq!(all_heard(first), ["1"]);
        assert_eq!(all_heard(rest), ["2", "3", "4"]);
        assert_eq!(layer.stats().mean_batch_size(), 2.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_batch_leaves_at_once_and_a_partial_one_at_its_oldest_inputs_deadline() {
    for setup in ALL {
        let (layer, backend) = Setup { batch: 3, delay: millis(10), ..setup }.start();
        let start = Instant::now();
        let _early = layer.send([1]);
        sleep(millis(4)).await;
        let _filling = layer.send([2, 3, 4]);
        backend.end(0, End::Outputs).await;
        sleep(millis(5)).await;
        let _late = layer.send([5]);
        sleep(millis(50)).await;
        assert_eq!(backend.batches().await, [vec![1, 2, 3], vec![4, 5]]);
        assert_eq!(backend.instants(), [start + millis(4), start + millis(14)]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_passes_to_the_next_input_when_the_oldest_is_withdrawn() {
    for setup in ALL {
        let ((layer, backend), start) =
            (Setup { delay: millis(10), ..setup }.start(), Instant::now());
        let leaves = layer.send([1]);
        sleep(millis(6)).await;
        let _stays = layer.send([2]);
        drop(leaves);
        sleep(millis(50)).await;
        assert_eq!(backend.batches().await, [[2]]);
        assert_eq!(backend.instants(), [start + millis(16)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flush_hurries_only_what_came_before_it_even_when_no_slot_is_free() {
    for setup in ALL {
        let (layer, backend) = Setup { batch: 2, delay: Duration::MAX, ..setup }.start();
        let _before = layer.send([1, 2, 3]);
        layer.flush();
        let _after = layer.send([4, 5]);
        sleep(Duration::from_secs(1 << 25)).await;
        assert_eq!(backend.end_all().await, [[1, 2], [3, 4]]);
        assert_eq!(layer.stats().queued, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_cannot_grow_for_want_of_room_does_not_wait() {
    let by_share = Setup { share: 2, ..LANES };
    for setup in [Setup { room: 2, ..PLAIN }, Setup { room_weight: 2, ..LANES }, by_share] {
        let (layer, backend) = Setup { delay: Duration::MAX, ..setup }.start();
        let _replies = layer.send([1, 2]);
        assert_eq!(backend.batches().await, [[1, 2]]);
    }
}

#[tokio::test(start_paused = true)]
async fn batches_keep_to_their_weight_and_a_heavier_input_travels_alone() {
    for setup in ALIKE {
        let (layer, backend) = Setup { batch_weight: 10, ..setup }.start();
        let weights = [4, 6, 0, 1, 11, 0, 10].into_iter().enumerate();
        let _replies: Vec<_> =
            weights.map(|(id, weight)| layer.submit(Input { weight, ..input(id) })).collect();
        assert_eq!(backend.end_all().await, [vec![0, 1, 2], vec![3], vec![4], vec![5, 6]]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_lane_fills_every_slot_and_no_more() {
    let (layer, backend) = Setup { batch: 2, in_flight: 3, ..PLAIN }.start();
    let _replies = layer.send([1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(backend.batches().await, [[1, 2], [3, 4], [5, 6]]);
    assert_eq!((layer.stats().in_flight, layer.stats().queued), (3, 1));
    backend.end(1, End::Outputs).await;
    assert_eq!(backend.running(), [0, 2, 3]);
}

/// This scheduler runs a woken task next, ahead of the callers that are already runnable.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_burst_of_callers_does_not_spend_every_slot_on_one_input() {
    let story = async {
        let (layer, backend) = Setup { in_flight: 4, ..PLAIN }.start();
        let _running = layer.send([0]);
        while layer.stats().in_flight == 0 {
            tokio::task::yield_now().await;
        }
        let callers = (1..=9).map(|id| (layer.clone(), id));
        let callers = callers.map(|(layer, id)| tokio::spawn(async move { layer.send([id]) }));
        let _replies = futures::future::try_join_all(callers).await.unwrap();
        assert_eq!(backend.batches().await.iter().map(Vec::len).collect::<Vec<_>>(), [1, 9]);
    };
    tokio::spawn(story).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn callers_who_call_again_at_once_stay_in_one_batch() {
    for setup in ALIKE {
        let layer = Setup { in_flight: 4, ..setup }.echo();
        let callers = (0..16).map(|id| {
            let layer = layer.clone();
            tokio::spawn(async move {
                for _ in 0..10 {
                    layer.submit(input(id)).await.unwrap();
                }
            })
        });
        futures::future::try_join_all(callers).await.unwrap();
        assert_eq!(layer.stats().mean_batch_size(), 16.0);
    }
}
