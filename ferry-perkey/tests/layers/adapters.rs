//! `Lookup` and `Halve`.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use ferry::{Error, FerryLayer, Halve, Lookup};
use ferry_perkey::{Batch, PerKeyLayer};
use futures::future::{join_all, try_join_all};
use tower::{Service, ServiceExt, service_fn};

#[tokio::test]
async fn a_lookup_asks_for_each_key_once_and_matches_rows_in_any_order() {
    let table = service_fn(|keys: Vec<&str>| {
        assert_eq!(keys, ["b", "a", "missing"]);
        ready(Ok::<_, ()>(vec![("a", 0), ("unasked", 9), ("b", 2), ("a", 1)]))
    });
    let layer = FerryLayer::builder().build().unwrap().layer(Lookup::new(table));
    let found =
        try_join_all(["b", "a", "b", "missing", "a", "missing"].map(|key| layer.submit(key)));
    assert_eq!(found.await.unwrap(), [Some(2), Some(1), Some(2), None, Some(1), None]);
}

#[tokio::test]
async fn a_lookup_in_lanes_asks_for_each_input_once_for_each_key() {
    let table = service_fn(|batch: Batch<u8, u8>| {
        assert_eq!(batch.inputs, [batch.key * 10 + 1, batch.key * 10 + 2]);
        ready(Ok::<_, ()>([(batch.inputs[0], batch.key)]))
    });
    let lanes = PerKeyLayer::builder(|input: &u8| input / 10).direct_calls(false);
    let layer = lanes.build().unwrap().layer(Lookup::new(table));
    let found = try_join_all([11, 21, 12, 11, 22].map(|input| layer.submit(input)));
    assert_eq!(found.await.unwrap(), [Some(1), Some(2), None, Some(1), None]);
}

#[tokio::test]
async fn a_failed_lookup_is_an_error_and_not_an_absence() {
    let table = service_fn(|_: Vec<u8>| ready(Err::<Vec<(u8, u8)>, _>("down")));
    let layer = FerryLayer::builder().build().unwrap().layer(Lookup::new(table));
    assert_eq!(layer.submit(1).await, Err(Error::Failed("down".into())));
}

/// Rejects a batch with a negative input. Of the others, one with 0 times out, and one with 99 gets
/// no outputs. It must be readied for each call, which works `lives` times.
#[derive(Clone)]
struct Table {
    calls: Calls,
    lives: usize,
    ready: bool,
}

type Halved = Halve<Table, fn(&&str) -> bool>;
type Calls = Arc<Mutex<Vec<Vec<i32>>>>;

impl Table {
    fn halved(lives: usize) -> (Halved, Calls) {
        let table = Self { calls: Arc::default(), lives, ready: false };
        let calls = table.calls.clone();
        (Halve::new(table, |error: &&str| *error == "rejected"), calls)
    }
}

impl Service<Vec<i32>> for Table {
    type Response = Vec<i32>;
    type Error = &'static str;
    type Future = Ready<Result<Vec<i32>, &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
        self.ready = self.calls.lock().unwrap().len() < self.lives;
        Poll::Ready(if self.ready { Ok(()) } else { Err("gone") })
    }

    fn call(&mut self, inputs: Vec<i32>) -> Self::Future {
        assert!(std::mem::take(&mut self.ready));
        self.calls.lock().unwrap().push(inputs.clone());
        ready(match inputs.iter().min().unwrap() {
            ..0 => Err("rejected"),
            0 => Err("timed out"),
            _ if inputs.contains(&99) => Ok(Vec::new()),
            _ => Ok(inputs),
        })
    }
}

fn failed(error: &'static str) -> Result<i32, Error<&'static str>> {
    Err(Error::Failed(error.into()))
}

#[test]
fn halving_applies_each_good_input_once_and_in_order() {
    let runtime = crate::rig::paused_runtime();
    testkit::seeds::for_each(200, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let inputs: Vec<i32> =
            (1..rng.i32(2..70)).map(|n| if rng.u8(..12) == 0 { -n } else { n }).collect();
        let (halve, calls) = Table::halved(usize::MAX);
        let answers = runtime.block_on(halve.oneshot(inputs.clone())).unwrap();
        assert!(answers.into_iter().eq(inputs.iter().map(|&n| if n < 0 {
            failed("rejected")
        } else {
            Ok(n)
        })));

        let calls = calls.lock().unwrap();
        let applied = calls.iter().filter(|call| call.iter().all(|n| *n > 0)).flatten();
        assert!(applied.eq(inputs.iter().filter(|n| **n > 0)));
        let depth = inputs.len().next_power_of_two().ilog2() as usize;
        assert!(calls.len() <= 1 + 2 * depth * inputs.iter().filter(|n| **n < 0).count());
    });
}

#[tokio::test]
async fn a_call_that_may_have_applied_something_is_never_sent_again() {
    let (halve, calls) = Table::halved(usize::MAX);
    assert_eq!(halve.clone().oneshot(vec![0, 1]).await, Err("timed out"));
    let answers = halve.oneshot(vec![1, 2, 0, 3, 99, 4, -1, 5]).await.unwrap();
    let miscount = Err(Error::WrongOutputCount { inputs: 2, outputs: 0 });
    assert_eq!(answers[..4], [(); 4].map(|()| failed("timed out")));
    assert_eq!(answers[4..], [miscount.clone(), miscount, failed("rejected"), Ok(5)]);
    assert_eq!(calls.lock().unwrap().len(), 8);
}

#[tokio::test]
async fn answers_already_earned_survive_a_readiness_error() {
    let answers = Table::halved(2).0.oneshot(vec![1, 2, -3, 4]).await.unwrap();
    assert_eq!(answers, [Ok(1), Ok(2), failed("gone"), failed("gone")]);
}

#[tokio::test]
async fn halving_works_inside_lanes_and_keeps_the_key() {
    let inner = service_fn(|batch: Batch<char, i32>| {
        ready(if batch.inputs.contains(&-1) {
            Err(())
        } else {
            Ok(vec![batch.key; batch.inputs.len()])
        })
    });
    let layer = PerKeyLayer::builder(|_: &i32| 'k').direct_calls(false).build().unwrap();
    let layer = layer.layer(Halve::new(inner, |(): &()| true));
    let answers = join_all([1, -1, 2].map(|input| layer.submit(input))).await;
    assert_eq!(answers, [Ok(Ok('k')), Ok(Err(Error::Failed(().into()))), Ok(Ok('k'))]);
}
