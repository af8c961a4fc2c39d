//! What keys add: order, turns, shares and direct calls.

use std::io;
use std::sync::Arc;

use ferry_perkey::{Batch, PerKeyLayer};
use tokio::time::{sleep, timeout};
use tower::service_fn;

use crate::rig::*;

const WIDE: Setup = Setup { in_flight: 100, ..LANES };

#[tokio::test(start_paused = true)]
async fn an_idle_keys_input_goes_at_once_and_alone_and_the_rest_wait_for_it() {
    let (layer, backend) = Setup { room: 2, ..WIDE }.start();
    let _replies = layer.send([1, 2, 3, 100]);
    assert_eq!(backend.batches().await, [[1], [100]]);
    assert_eq!(backend.end_all().await, [vec![1], vec![100], vec![2, 3]]);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_direct_call_when_switched_off_or_with_a_delay() {
    for setup in [Setup { direct: false, ..WIDE }, Setup { delay: millis(1), ..WIDE }] {
        let (layer, backend) = setup.start();
        let _replies = layer.send([1, 2]);
        sleep(millis(1)).await;
        assert_eq!(backend.end_all().await, [[1, 2]]);
    }
}

#[tokio::test(start_paused = true)]
async fn direct_calls_count_as_in_flight_and_ready_keys_take_turns() {
    let (layer, backend) = Setup { batch: 1, ..LANES }.start();
    let _replies = layer.send([1, 2, 3, 100, 101, 200]);
    assert_eq!(backend.batches().await, [[1]]);
    assert_eq!(backend.end_all().await.concat(), [1, 100, 200, 2, 101, 3]);
}

#[tokio::test(start_paused = true)]
async fn an_overdue_key_keeps_its_turn_when_its_oldest_caller_leaves() {
    let (layer, backend) = Setup { delay: millis(2), ..LANES }.start();
    let _running = layer.send([1]);
    sleep(millis(2)).await;
    let (leaves, _behind) = (layer.send([100]), layer.send([200]));
    sleep(millis(1)).await;
    let _stays = layer.send([101]);
    sleep(millis(9)).await;
    drop(leaves);
    assert_eq!(backend.end_all().await.concat(), [1, 101, 200]);
}

#[tokio::test(start_paused = true)]
async fn waiting_inputs_go_by_rank_and_ties_by_admission() {
    let (layer, backend) = Setup { ranked: true, batch: 3, ..WIDE }.start();
    let ranks = [9, 5, 1, 5, 0, 1].into_iter().enumerate();
    let replies: Vec<_> =
        ranks.map(|(id, rank)| layer.submit(Input { rank, ..input(id) })).collect();
    assert_eq!(backend.end_all().await, [vec![0], vec![4, 2, 5], vec![1, 3]]);
    assert_eq!(futures::future::try_join_all(replies).await.unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_stalled_key_takes_half_the_room_and_thousands_of_callers_fit() {
    let lanes = || PerKeyLayer::builder(|input: &Input| input.key).direct_calls(false);
    let by_weight = lanes().max_batch_weight(1, |input| input.weight).max_queued_weight(10);
    for (builder, share) in [(lanes(), 32_768), (lanes().max_queued(10), 5), (by_weight, 5)] {
        let stalled =
            service_fn(|_: Batch<usize, Input>| std::future::pending::<io::Result<Vec<usize>>>());
        let layer = builder.build().unwrap().layer(stalled);
        let _hot: Vec<_> = (0..share).map(|_| layer.submit(input(1))).collect();
        assert_eq!(all_heard([1, 100].map(|id| layer.submit(input(id)))), ["Full", "pending"]);
        assert_eq!((layer.stats().queued, layer.stats().refused), (share, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn awaiting_only_the_second_of_two_calls_finishes() {
    for setup in ALL {
        let layer = Setup { batch: 1, ..setup }.echo();
        let [first, second] = layer.send([1, 2]);
        assert_eq!(timeout(millis(1), second).await.unwrap().unwrap(), 2);
        assert_eq!(all_heard([first]), ["1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_direct_call_outlives_its_callers_timeout_and_is_not_overtaken() {
    let journal = Arc::new(tokio::sync::Mutex::new(Vec::new()));
    let shared = journal.clone();
    let inner = service_fn(move |inputs: Vec<Input>| {
        let mut held = shared.clone().try_lock_owned().expect("the earlier call has ended");
        async move {
            sleep(millis(10)).await;
            held.extend(ids(&inputs));
            Ok(ids(&inputs))
        }
    });
    let layer = WIDE.try_wrap(inner).unwrap();
    timeout(millis(1), layer.submit(input(1))).await.unwrap_err();
    assert_eq!(layer.submit(input(2)).await.unwrap(), 2);
    assert_eq!(*journal.try_lock().unwrap(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn lanes_on_a_ferry_mix_keys_with_each_key_in_one_call_at_a_time() {
    let backend = Backend::default();
    let recorder = backend.clone();
    let mixed = service_fn(move |batches: Vec<Batch<usize, Input>>| {
        let outputs: Vec<_> = batches.iter().map(|batch| ids(&batch.inputs)).collect();
        let inputs = batches.into_iter().flat_map(|batch| batch.inputs).collect();
        let call = tower::Service::call(&mut recorder.clone(), inputs);
        async move { call.await.map(|_| outputs) }
    });
    let layer = tower::ServiceBuilder::new()
        .layer(PerKeyLayer::builder(|input: &Input| input.key).build().unwrap())
        .layer(ferry::FerryLayer::builder().build().unwrap())
        .service(mixed);
    let ids = [1, 100, 2, 101, 3, 200];
    let replies = ids.map(|id| layer.submit(input(id)));
    assert_eq!(backend.batches().await, [[1, 100, 200]]);
    assert_eq!(backend.end_all().await, [[1, 100, 200], [2, 3, 101]]);
    assert_eq!(futures::future::try_join_all(replies).await.unwrap(), ids);
}
