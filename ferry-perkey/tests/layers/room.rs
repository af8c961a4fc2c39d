//! The waiting room: refusal, withdrawal and the waiting mode.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tower::{Service, ServiceExt};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_full_room_refuses_at_once_and_a_caller_who_leaves_frees_its_place_and_memory() {
    for setup in ALL {
        let (layer, backend) = Setup { room: 2, ..setup }.start();
        let _running = layer.send([1]);
        settle().await;
        let alive = Arc::new(());
        let tracked = |id| layer.submit(Input { _alive: Some(alive.clone()), ..input(id) });
        let (leaves, _stays, mut refused) = (tracked(2), layer.send([3]), tracked(4));
        assert_eq!(Arc::strong_count(&alive), 2);
        assert_eq!(heard(&mut refused), "Full");
        drop(leaves);
        assert_eq!(Arc::strong_count(&alive), 1);
        let _admitted = layer.send([5]);
        assert_eq!(backend.end_all().await, [vec![1], vec![3, 5]]);
        assert_eq!((layer.stats().refused, layer.stats().withdrawn), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_room_admits_an_input_of_any_weight() {
    for setup in ALIKE {
        let (layer, _backend) = Setup { room_weight: 10, share_weight: 10, ..setup }.start();
        let weighing = |weight| layer.submit(Input { weight, ..input(1) });
        assert_eq!(all_heard([usize::MAX, 0].map(weighing)), ["pending", "Full"]);
        assert_eq!(all_heard([6, 5, 4].map(weighing)), ["pending", "Full", "pending"]);
    }
}

#[tokio::test(start_paused = true)]
async fn ready_clones_hold_no_room_and_one_never_readied_can_be_called() {
    for (setup, wait) in ALL.into_iter().flat_map(|setup| [(setup, false), (setup, true)]) {
        let layer = Setup { room: 1, wait, ..setup }.echo();
        let mut idle = vec![layer.clone(); 100];
        assert!(idle.iter_mut().all(Subject::is_ready));
        assert_eq!(layer.clone().call(input(1)).await.unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_retries_in_a_tight_loop_lets_the_room_empty() {
    let layer = Setup { room: 1, ..PLAIN }.echo();
    let first = layer.submit(input(1));
    while layer.submit(input(2)).await.is_err() {
        assert!(layer.stats().refused < 10_000, "the layer's task is starved");
    }
    assert_eq!(first.await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn in_the_waiting_mode_readiness_is_pending_and_calls_made_anyway_keep_their_order() {
    for setup in ALIKE {
        let (mut layer, backend) = Setup { room: 2, batch: 2, wait: true, ..setup }.start();
        let replies = layer.send([1, 2, 3, 4, 5]);
        let waiters = [(); 3].map(|()| tokio::spawn(layer.clone().ready_oneshot()));
        settle().await;
        assert!(!layer.is_ready() && !waiters.iter().any(|waiter| waiter.is_finished()));
        backend.end(0, End::Outputs).await;
        assert!(layer.is_ready() && waiters.iter().all(|waiter| waiter.is_finished()));
        assert_eq!(backend.end_all().await, [vec![1, 2], vec![3, 4], vec![5]]);
        assert_eq!(all_heard(replies), ["1", "2", "3", "4", "5"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_producer_that_awaits_readiness_and_then_submits_is_held_back_every_time() {
    for setup in ALL {
        let mut layer = Setup { room: 4, wait: true, ..setup }.echo();
        let mut replies = Vec::new();
        for id in 0..50 {
            replies.push(layer.ready().await.unwrap().submit(input(id)));
            assert!(layer.stats().queued <= 5);
        }
        futures::future::try_join_all(replies).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn readiness_returns_when_a_caller_leaves_or_the_layer_shuts() {
    type Relief = fn(&Subject, &mut Option<[Reply; 1]>);
    let reliefs: [Relief; 3] =
        [|_, waiting| *waiting = None, |layer, _| layer.close(), |layer, _| drop(layer.drain())];
    for (setup, relief) in ALL.into_iter().flat_map(|setup| reliefs.map(|relief| (setup, relief))) {
        let (layer, _backend) = Setup { room: 1, wait: true, ..setup }.start();
        let _running = layer.send([1]);
        settle().await;
        let mut waiting = Some(layer.send([2]));
        let waiter = tokio::spawn(layer.clone().ready_oneshot());
        settle().await;
        assert!(!waiter.is_finished());
        relief(&layer, &mut waiting);
        settle().await;
        assert!(waiter.is_finished());
    }
}

#[tokio::test(start_paused = true)]
async fn in_the_waiting_mode_a_stalled_key_holds_back_its_own_producer_and_no_other() {
    let (mut layer, backend) =
        Setup { room: 8, share: 4, in_flight: 2, wait: true, ..LANES }.start();
    let flood = layer.clone().call_all(futures::stream::iter((0..99).map(input)));
    let flood = tokio::spawn(flood.count());
    settle().await;
    assert_eq!(layer.stats().queued, 8);

    assert!(layer.is_ready());
    let mut other = layer.call(input(100));
    backend.end(1, End::Outputs).await;
    assert_eq!(heard(&mut other), "100");

    backend.end_all().await;
    assert_eq!(flood.await.unwrap(), 99);
}

/// Work that grew with the square of the calls would take hours here, not a second.
#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_waiting_calls_can_be_cancelled_in_any_order() {
    let ranked = Setup { ranked: true, ..LANES };
    for (setup, keys, order) in
        [(PLAIN, 1, "newest first"), (ranked, 1, "shuffled"), (LANES, 1 << 20, "shuffled")]
    {
        let (layer, backend) = setup.start();
        let _running = layer.send([0]);
        settle().await;
        let _oldest = layer.send([1]);
        let submit = |id| layer.submit(Input { key: id % keys, rank: id as u8, ..input(id) });
        let mut replies: Vec<_> = (2..100_002).map(submit).collect();
        match order {
            "shuffled" => fastrand::Rng::with_seed(1).shuffle(&mut replies),
            _ => replies.reverse(),
        }
        drop(replies);
        assert_eq!((layer.stats().queued, layer.stats().lanes), (1, 1));
        assert_eq!(backend.end_all().await, [[0], [1]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_weight_sends_the_batch_that_was_in_the_way() {
    let held = Setup { delay: Duration::MAX, in_flight: 2, ..LANES };
    for (setup, sent) in [
        (Setup { room_weight: 100, ..held }, vec![100]),
        (Setup { share_weight: 70, ..held }, vec![1, 2]),
        (Setup { room_weight: 100, per_key: false, ..held }, vec![100, 1, 2]),
    ] {
        let (layer, backend) = setup.start();
        let weighing = |id| layer.submit(Input { weight: 30, ..input(id) });
        let _waiting = [100, 1, 2].map(weighing);
        assert!(backend.batches().await.is_empty());
        assert_eq!(heard(&mut weighing(3)), "Full");
        assert_eq!(backend.batches().await, [sent]);
    }
}

#[tokio::test(start_paused = true)]
async fn joining_many_refused_calls_polls_each_at_most_twice() {
    let (layer, polls) = (Setup { room: 1, ..PLAIN }.echo(), &Cell::new(0));
    let counted = (0..2000).map(|id| {
        let mut reply = layer.submit(input(id));
        std::future::poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            reply.poll_unpin(cx)
        })
    });
    futures::future::join_all(counted).await;
    assert!(polls.get() <= 4000, "{} polls", polls.get());
}

#[tokio::test(start_paused = true)]
async fn a_ready_handle_stays_ready_until_it_is_called_or_cloned() {
    let (mut other, _backend) = Setup { room: 1, wait: true, ..PLAIN }.start();
    let (mut called, mut cloned) = (other.clone(), other.clone());
    assert!(called.is_ready() && cloned.is_ready());
    let _fills = other.send([1]);
    assert!(called.is_ready() && cloned.is_ready() && !other.is_ready());
    let _used = (called.call(input(2)), cloned.clone());
    assert!(!called.is_ready() && !cloned.is_ready());
}
