//! Layers that are built, called or left outside a runtime.

use std::task::{Context, Waker};
use std::thread;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

fn without_timers() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

#[test]
fn a_layer_is_built_and_called_outside_a_runtime_and_zero_delay_needs_no_timers() {
    for setup in ALL {
        let layer = setup.echo();
        let reply = layer.submit(input(1));
        drop(layer);
        assert_eq!(without_timers().block_on(reply).unwrap(), 1);
    }
}

#[test]
fn a_drain_starts_calls_that_were_made_outside_a_runtime() {
    for setup in ALL {
        let layer = setup.echo();
        let replies = layer.send([1, 2]);
        without_timers().block_on(layer.drain());
        assert_eq!(all_heard(replies), ["1", "2"]);
    }
}

#[test]
fn a_layer_serves_one_runtime_after_another_whether_or_not_the_first_lives_on() {
    for (setup, delay) in ALL.into_iter().flat_map(|setup| [(setup, millis(0)), (setup, millis(1))])
    {
        let layer = Setup { delay, ..setup }.echo();
        let undriven = paused_runtime();
        assert_eq!(undriven.block_on(layer.submit(input(1))).unwrap(), 1);
        for id in [2, 3] {
            assert_eq!(paused_runtime().block_on(layer.submit(input(id))).unwrap(), id);
        }
    }
}

#[test]
fn a_plain_thread_is_served_by_the_runtime_that_built_the_layer() {
    let runtime = Builder::new_multi_thread().worker_threads(1).build().unwrap();
    for setup in ALL {
        let mut reply = runtime.block_on(async { (setup.echo(),) }).0.submit(input(1));
        let answer = loop {
            match reply.poll_unpin(&mut Context::from_waker(Waker::noop())) {
                std::task::Poll::Ready(answer) => break answer,
                std::task::Poll::Pending => thread::yield_now(),
            }
        };
        assert_eq!(answer.unwrap(), 1);
    }
}

#[test]
fn with_no_runtime_at_all_the_answer_says_so() {
    for setup in ALL {
        assert_eq!(all_heard(setup.echo().send([1, 2])), ["NoRuntime", "NoRuntime"]);
    }
}

#[test]
fn a_delay_on_a_runtime_without_timers_is_an_error_and_no_hang() {
    let layer = Setup { delay: millis(1), ..PLAIN }.echo();
    assert_eq!(describe(without_timers().block_on(layer.submit(input(1)))), "NoRuntime");
}

#[test]
fn a_runtime_that_shuts_down_answers_everyone_and_the_layer_goes_on() {
    for setup in ALL {
        let (layer, backend) = Setup { batch: 1, ..setup }.start();
        let replies = layer.send([1, 2, 100]);
        paused_runtime().block_on(async {
            layer.flush();
            settle().await;
        });
        assert_eq!(all_heard(replies), ["Interrupted", "NoRuntime", "NoRuntime"]);
        paused_runtime().block_on(async {
            let replies = layer.send([3]);
            assert_eq!(backend.end_all().await, [[1], [3]]);
            assert_eq!(all_heard(replies), ["3"]);
        });
    }
}

#[test]
fn a_runtime_that_shuts_down_before_a_task_starts_answers_everyone() {
    for setup in [PLAIN, LANES, Setup { delay: millis(1), ..PLAIN }] {
        let (layer, runtime) = (setup.echo(), paused_runtime());
        let replies = {
            let _inside = runtime.enter();
            layer.send([1])
        };
        drop(runtime);
        assert_eq!(all_heard(replies), ["NoRuntime"]);
    }
}

#[test]
fn a_task_left_on_an_undriven_runtime_holds_up_no_caller_of_another() {
    for (setup, delay) in ALIKE.into_iter().flat_map(|setup| [0, 20].map(|ms| (setup, millis(ms))))
    {
        for started in [false, true] {
            let (layer, undriven) = (Setup { delay, batch: 2, ..setup }.echo(), paused_runtime());
            undriven.block_on(async {
                let _leaves = layer.send([1]);
                if started && !delay.is_zero() {
                    settle().await;
                }
            });
            paused_runtime().block_on(async {
                let replies = futures::future::try_join_all(layer.send([2, 3, 4]));
                assert_eq!(timeout(millis(50), replies).await.unwrap().unwrap(), [2, 3, 4]);
            });
            assert_eq!(undriven.block_on(layer.submit(input(5))).unwrap(), 5);
        }
    }
}

#[test]
fn a_runtime_that_shuts_down_fails_no_waiting_call_that_another_will_take() {
    for setup in ALIKE {
        let (layer, backend) = Setup { batch: 1, ..setup }.start();
        let (leaves, stays) = (paused_runtime(), paused_runtime());
        // Its worker is summoned, and has not run.
        leaves.block_on(async { drop(layer.send([1])) });
        let replies = stays.block_on(async {
            let replies = layer.send([2, 3]);
            settle().await;
            replies
        });
        drop(leaves);
        stays.block_on(backend.end_all());
        assert_eq!(all_heard(replies), ["2", "3"]);
    }
}

#[test]
fn calls_made_between_two_runtimes_wait_for_the_second() {
    type Step = fn(Subject, &Runtime);
    let steps: [Step; 4] = [
        |layer, next| next.block_on(layer.drain()),
        |layer, _| layer.flush(),
        |layer, _| drop(layer.send([2])),
        |layer, _| drop(layer),
    ];
    for (setup, step) in ALL.into_iter().flat_map(|setup| steps.map(|step| (setup, step))) {
        let (layer,) = paused_runtime().block_on(async { (setup.echo(),) });
        let (reply, next) = (layer.submit(input(1)), paused_runtime());
        step(layer, &next);
        assert_eq!(next.block_on(reply).unwrap(), 1);
    }
}

#[test]
fn deadlines_follow_the_clock_of_the_runtime_at_hand() {
    let layer = Setup { delay: millis(5), ..PLAIN }.echo();
    for hours_ahead in [1, 2, 0] {
        paused_runtime().block_on(async {
            sleep(millis(hours_ahead * 3_600_000)).await;
            let start = Instant::now();
            layer.submit(input(1)).await.unwrap();
            assert_eq!(start.elapsed(), millis(5));
        });
    }
}
