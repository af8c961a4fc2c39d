//! The `batch/` rows.

#[cfg(feature = "batch-peers")]
pub(super) mod peers;
pub(super) mod work;

use std::convert::Infallible;
use std::time::Duration;

use ferry::{Builder, Ferry, FerryLayer};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tower::service_fn;

use self::work::{BATCH, Backend, Batcher, Input, Keys, Looping, OpenLoop, SLOTS};
use crate::{Case, Side};

pub(super) const WINDOW: Duration = Duration::from_millis(300);

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let busy =
        || [1, 2].into_iter().flat_map(|threads| [16, 256, 4096].map(|n| looping(n, threads)));
    for work in busy() {
        let case = looping_case("batch/busy", &work);
        #[cfg(feature = "batch-peers")]
        let case = case.against(peers::looping(&work, work.callers));
        cases.push(case);
    }
    for work in busy() {
        let case = looping_case("batch/by-hand", &work);
        let side = Side::new("mpsc + oneshot", move |window| work.run(window, ByHand::spawn));
        cases.push(case.against([side]));
    }
    for work in [looping(1, 1), looping(1, 2)] {
        let case = looping_case("batch/idle", &work);
        #[cfg(feature = "batch-peers")]
        let case = case.against(peers::looping(&work, 256));
        cases.push(case);
    }
    // The peers that do best here hold partial batches for a timer, so Ferry is shown both ways.
    for (setting, delay) in
        [("defaults", Duration::ZERO), ("max_delay=0.7ms", Duration::from_micros(700))]
    {
        for percent in [10, 50, 90] {
            let work = OpenLoop(f64::from(percent) / 100.0);
            let builder = move || FerryLayer::builder().max_in_flight(SLOTS).max_delay(delay);
            let run = move |window| work.run(window, || ours(builder(), Backend::slow()));
            let case =
                Case::new("batch/latency", format!("{setting} load={percent}%"), WINDOW * 2, run);
            #[cfg(feature = "batch-peers")]
            let case = case.against(peers::open_loop(work));
            cases.push(case);
        }
    }
    cases
}

fn looping(callers: usize, threads: usize) -> Looping {
    Looping { callers, threads, keys: Keys::Uniform(1) }
}

fn looping_case(row: &'static str, work: &Looping) -> Case {
    let (name, work) = (format!("threads={} callers={}", work.threads, work.callers), work.clone());
    let make = || ours(FerryLayer::builder(), Backend::Quick);
    Case::new(row, name, WINDOW, move |window| work.run(window, make))
}

fn ours(builder: Builder<Input>, backend: Backend) -> Ferry<Input, u64, Infallible> {
    let layer = builder.max_batch_size(BATCH).build().expect("good settings");
    layer.layer(service_fn(move |inputs| backend.clone().run(inputs).map(Ok)))
}

impl Batcher for Ferry<Input, u64, Infallible> {
    async fn ask(&mut self, input: Input) -> u64 {
        self.submit(input).await.expect("an output")
    }
}

/// The loop that people write for themselves: no limits, no cancellation, one batch at a time.
#[derive(Clone)]
struct ByHand(mpsc::UnboundedSender<(Input, oneshot::Sender<u64>)>);

impl ByHand {
    fn spawn() -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Input, oneshot::Sender<u64>)>();
        tokio::spawn(async move {
            let mut calls = Vec::with_capacity(BATCH);
            while receiver.recv_many(&mut calls, BATCH).await > 0 {
                let outputs = Backend::Quick.run(calls.iter().map(|call| call.0).collect()).await;
                for ((_, caller), output) in calls.drain(..).zip(outputs) {
                    caller.send(output).expect("callers stay");
                }
            }
        });
        Self(sender)
    }
}

impl Batcher for ByHand {
    async fn ask(&mut self, input: Input) -> u64 {
        let (caller, answer) = oneshot::channel();
        self.0.send((input, caller)).expect("the loop runs");
        answer.await.expect("an output")
    }
}
