//! Closing, draining, and dropping the last handle.

use std::io;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Handle;
use tower::limit::ConcurrencyLimit;

use crate::rig::*;

async fn assert_let_go(backend: &Backend) {
    settle().await;
    assert_eq!((backend.clones(), backend.running()), (1, vec![]));
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn close_answers_everyone_before_it_returns_and_sends_nothing_more() {
    for setup in ALL {
        let (layer, backend) = Setup { batch: 1, ..setup }.start();
        let replies = layer.send([1, 2, 100]);
        settle().await;
        layer.clone().close();
        assert_eq!(all_heard(replies), ["Interrupted", "Closed", "Closed"]);
        assert_eq!(all_heard(layer.send([3])), ["Closed"]);
        assert!(layer.drain().now_or_never().is_some());
        assert_let_go(&backend).await;
        assert_eq!(backend.batches().await, [[1]]);
        assert_eq!((layer.stats().in_flight, layer.stats().lanes), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn close_ends_the_timer_and_tasks_that_have_not_started() {
    for setup in [LANES, PLAIN, Setup { delay: Duration::from_secs(9), ..PLAIN }] {
        for started in [false, !setup.delay.is_zero()] {
            let (layer, backend) = setup.start();
            let replies = layer.send([1]);
            if started {
                settle().await;
            }
            layer.close();
            assert_eq!(all_heard(replies), ["Closed"]);
            assert_let_go(&backend).await;
            assert!(backend.batches().await.is_empty());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn drain_finishes_what_was_admitted_while_other_handles_live() {
    for setup in ALL {
        let (layer, backend) = Setup { batch: 2, delay: Duration::MAX, ..setup }.start();
        let replies = layer.send([1, 2, 3]);
        let drains = [(); 2].map(|()| tokio::spawn(layer.clone().drain()));
        assert_eq!(all_heard(layer.send([4])), ["Closed"]);
        backend.end(0, End::Outputs).await;
        assert!(!drains.iter().any(|drain| drain.is_finished()));
        backend.end(1, End::Outputs).await;
        assert!(drains.iter().all(|drain| drain.is_finished()));
        assert_eq!(all_heard(replies), ["1", "2", "3"]);
        assert_let_go(&backend).await;
    }
}

#[tokio::test(start_paused = true)]
async fn drain_waits_for_a_call_whose_caller_left_until_close_cuts_it_short() {
    for setup in ALL {
        let (layer, backend) = setup.start();
        let replies = layer.send([1]);
        settle().await;
        drop(replies);
        let mut drain = layer.drain();
        tokio::time::timeout(millis(9), &mut drain).await.unwrap_err();
        layer.close();
        drain.await;
        assert_let_go(&backend).await;
    }
}

#[tokio::test(start_paused = true)]
async fn drain_does_not_wait_for_readiness_that_nobody_needs() {
    for setup in ALIKE {
        let backend = Backend::default();
        let never_ready = ConcurrencyLimit::new(backend.clone(), 0);
        let layer = setup.try_wrap(never_ready).unwrap();
        let replies = layer.send([1]);
        let drain = layer.drain();
        settle().await;
        drop(replies);
        assert!(drain.now_or_never().is_some());
        assert_let_go(&backend).await;
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_strands_no_future_and_leaves_no_task() {
    for (setup, delay) in
        ALL.into_iter().flat_map(|setup| [(setup, Duration::ZERO), (setup, Duration::MAX)])
    {
        let (layer, backend) = Setup { delay, ..setup }.start();
        let replies = layer.send([1, 2, 100]);
        drop(layer);
        backend.end_all().await;
        assert_let_go(&backend).await;
        assert_eq!(all_heard(replies), ["1", "2", "100"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_handle_of_an_idle_layer_lets_go_of_the_inner_service_at_once() {
    for setup in ALL {
        let (layer, backend) = setup.start();
        let _answered = layer.send([1]);
        backend.end_all().await;
        drop(layer);
        assert_eq!(backend.clones(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_may_close_its_own_layer() {
    for setup in ALL {
        let own = std::sync::Arc::new(std::sync::OnceLock::<Subject>::new());
        let shared = own.clone();
        let inner = tower::service_fn(move |inputs: Vec<Input>| {
            shared.get().unwrap().close();
            std::future::ready(Ok::<_, io::Error>(ids(&inputs)))
        });
        let layer = own.get_or_init(|| setup.try_wrap(inner).unwrap());
        assert_eq!(describe(layer.submit(input(1)).await), "Interrupted");
    }
}

/// Work that grew with the square of the calls would take minutes here.
#[tokio::test(start_paused = true)]
async fn closing_with_fifty_thousand_calls_in_flight_takes_linear_time() {
    let (layer, _backend) = Setup { in_flight: usize::MAX, ..LANES }.start();
    let submit = |key| layer.submit(Input { key, ..input(0) });
    let replies: Vec<_> = (0..50_000).map(submit).collect();
    while layer.stats().in_flight < replies.len() {
        settle().await;
    }
    layer.close();
    while layer.stats().in_flight > 0 {
        settle().await;
    }
    assert!(replies.into_iter().all(|mut reply| heard(&mut reply) == "Interrupted"));
}
