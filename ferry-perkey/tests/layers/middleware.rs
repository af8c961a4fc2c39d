//! Other tower layers, outside and inside.

use std::assert_matches;
use std::cell::Cell;
use std::future::{Ready, ready};
use std::io;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, Request, State};
use ferry::{Ferry, FerryLayer};
use ferry_perkey::{Batch, PerKey, PerKeyLayer};
use futures::{FutureExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimit;
use tower::load_shed::error::Overloaded;
use tower::timeout::error::Elapsed;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::rig::*;

/// Retries at once, whatever the error.
#[derive(Clone)]
struct Retries(u8);

impl<R: Clone, O, E> tower::retry::Policy<R, O, E> for Retries {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut R, result: &mut Result<O, E>) -> Option<Ready<()>> {
        self.0 = self.0.checked_sub(1)?;
        result.is_err().then(|| ready(()))
    }

    fn clone_request(&mut self, request: &R) -> Option<R> {
        Some(request.clone())
    }
}

#[tokio::test(start_paused = true)]
async fn batches_grow_behind_a_concurrency_limit() {
    for setup in ALIKE {
        let backend = Backend::default();
        let layer = Setup { in_flight: 9, ..setup }
            .try_wrap(ConcurrencyLimit::new(backend.clone(), 1))
            .unwrap();
        let mut replies = Vec::new();
        for id in [1, 100, 101, 102] {
            replies.push(layer.submit(input(id)));
            settle().await;
        }
        assert_eq!(backend.end_all().await, [vec![1], vec![100, 101, 102]]);
    }
}

#[tokio::test(start_paused = true)]
async fn readiness_that_finds_its_callers_gone_gives_its_permit_back() {
    for setup in ALIKE {
        let backend = Backend::default();
        let mut shared = ConcurrencyLimit::new(backend.clone(), 1);
        let layer = Setup { in_flight: 9, ..setup }.try_wrap(shared.clone()).unwrap();
        let _running = layer.send([1]);
        settle().await;
        let leaves = layer.send([100]);
        settle().await;
        drop(leaves);
        backend.end_all().await;
        assert!(shared.ready().now_or_never().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn batches_grow_behind_a_rate_limit_inside_a_buffer() {
    let start = Instant::now();
    let layer = ServiceBuilder::new()
        .layer(FerryLayer::builder().max_in_flight(1).build().unwrap())
        .buffer(1)
        .rate_limit(1, millis(100))
        .service_fn(move |ids: Vec<u8>| {
            ready(Ok::<_, io::Error>(vec![(ids.len(), start.elapsed()); ids.len()]))
        });
    let mut replies = Vec::new();
    for id in 0..6 {
        replies.push(layer.submit(id));
        sleep(millis(10)).await;
    }
    let mut batches = futures::future::try_join_all(replies).await.unwrap();
    batches.dedup();
    assert_eq!(batches, [(1, millis(0)), (1, millis(100)), (4, millis(200))]);
}

#[tokio::test(start_paused = true)]
async fn retry_inside_keeps_a_keys_order() {
    let backend = Backend::default();
    let layer = ServiceBuilder::new()
        .layer(PerKeyLayer::builder(|_: &usize| 0).build().unwrap())
        .retry(Retries(2))
        .map_request(|batch: Batch<u8, usize>| batch.inputs.into_iter().map(input).collect())
        .service(backend.clone());
    let replies = [1, 2, 3].map(|id| layer.submit(id));
    for (call, end) in
        [End::Failure, End::Failure, End::Outputs, End::Failure].into_iter().enumerate()
    {
        backend.end(call, end).await;
    }
    assert_eq!(backend.end_all().await.concat(), [1, 1, 1, 2, 3, 2, 3]);
    assert_eq!(all_heard(replies), ["1", "2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn retry_outside_sends_the_input_again() {
    for setup in ALL {
        let (layer, backend) = setup.start();
        let retrying = ServiceBuilder::new().retry(Retries(1)).map_request(input).service(layer);
        let reply = tokio::spawn(retrying.oneshot(1));
        backend.end(0, End::Failure).await;
        assert_eq!(backend.end_all().await, [[1], [1]]);
        assert_eq!(reply.await.unwrap().unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_outside_withdraws_a_waiting_input_and_leaves_a_running_call() {
    for setup in ALL {
        let (layer, backend) = setup.start();
        let timed = ServiceBuilder::new().timeout(millis(5)).service(layer);
        for id in [1, 2] {
            assert!(timed.clone().oneshot(input(id)).await.unwrap_err().is::<Elapsed>());
        }
        assert_eq!(backend.running(), [0]);
        assert_eq!(backend.end_all().await, [[1]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_inside_fails_the_batch_and_frees_its_slot() {
    let backend = Backend::default();
    let layer = FerryLayer::builder().max_in_flight(1).build().unwrap();
    let layer = ServiceBuilder::new().layer(layer).timeout(millis(5)).service(backend.clone());
    for id in [1, 2] {
        let error = layer.submit(input(id)).await.unwrap_err();
        assert_matches!(error, ferry::Error::Failed(error) if error.is::<Elapsed>());
    }
    assert_eq!(backend.batches().await, [[1], [2]]);
}

#[tokio::test(start_paused = true)]
async fn load_shed_sheds_only_while_a_waiting_room_is_full() {
    for setup in ALIKE {
        let (layer, backend) = Setup { room: 1, wait: true, ..setup }.start();
        let mut shedding = ServiceBuilder::new().load_shed().service(layer);
        for id in [1, 3] {
            let admitted = shedding.ready().await.unwrap().call(input(id));
            let shed = shedding.ready().await.unwrap().call(input(id + 1));
            assert!(shed.await.unwrap_err().is::<Overloaded>());
            backend.end_all().await;
            assert_eq!(admitted.await.unwrap(), id);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn call_all_in_the_waiting_mode_keeps_to_the_room_and_the_order() {
    for setup in ALL {
        let layer = Setup { room: 8, share: 4, wait: true, delay: millis(1), ..setup }.echo();
        let watcher = layer.clone();
        let inputs = (0..1000).map(input).inspect(|_| assert!(watcher.stats().queued <= 12));
        let outputs: Vec<_> = layer.call_all(stream::iter(inputs)).try_collect().await.unwrap();
        assert!(outputs.into_iter().eq(0..1000));
    }
}

/// Neither `Clone` nor `Sync`.
struct Awkward(Cell<u8>);

#[tokio::test(start_paused = true)]
async fn both_layers_are_axum_state_with_awkward_inputs_and_outputs() -> Result<(), BoxError> {
    type Both = (Ferry<Awkward, Awkward, BoxError>, PerKey<u8, Awkward, Awkward, io::Error>);
    async fn handle(State((plain, lanes)): State<Both>, Path(number): Path<u8>) -> String {
        let timed =
            ServiceBuilder::new().load_shed().timeout(Duration::from_secs(1)).service(lanes);
        let once = plain.submit(Awkward(number.into())).await.unwrap();
        timed.oneshot(once).await.unwrap().0.get().to_string()
    }
    let plain = FerryLayer::builder().build()?.layer(service_fn(|inputs| ready(Ok(inputs))));
    let lanes = PerKeyLayer::builder(|input: &Awkward| input.0.get()).build()?;
    let lanes = lanes.layer(service_fn(|batch: Batch<u8, Awkward>| ready(Ok(batch.inputs))));
    let app = axum::Router::new()
        .route("/{number}", axum::routing::get(handle))
        .with_state((plain, lanes));
    let response = app.oneshot(Request::get("/7").body(Body::empty())?).await?;
    assert_eq!(to_bytes(response.into_body(), 9).await?, "7");
    Ok(())
}
