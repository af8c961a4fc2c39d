//! A failure or a panic reaches only those it concerns, and the next batch runs.

use std::future::{Ready, ready};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};

use ferry::FerryLayer;
use ferry_perkey::{Batch, PerKeyLayer};
use tower::{Service, service_fn};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_batch_that_goes_wrong_fails_its_own_callers() {
    for setup in ALIKE {
        for end in [End::Failure, End::Panic, End::TooFew, End::TooMany] {
            let (layer, backend) = Setup { batch: 2, ..setup }.start();
            let [first, second, next] = layer.send([1, 2, 3]);
            backend.end(0, end).await;
            backend.end(1, End::Outputs).await;
            assert_eq!(heard(&mut { first }), end.heard(1, &[1, 2]));
            assert!(second.await.unwrap_err().may_have_run());
            assert_eq!(next.await.unwrap(), 3);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    ReadinessFails,
    ReadinessPanics,
    CallPanics,
    ClonePanics,
}

/// Goes wrong once. The clone to which that happened stays broken, as tower allows.
struct Flaky {
    fault: Fault,
    armed: Arc<AtomicBool>,
    broken: bool,
}

impl Flaky {
    fn strikes(&self, fault: Fault) -> bool {
        self.fault == fault && (self.broken || self.armed.swap(false, SeqCst))
    }
}

impl Clone for Flaky {
    fn clone(&self) -> Self {
        if self.strikes(Fault::ClonePanics) {
            quiet_panic("oh");
        }
        Self { armed: self.armed.clone(), ..*self }
    }
}

impl Service<Vec<Input>> for Flaky {
    type Response = Vec<usize>;
    type Error = io::Error;
    type Future = Ready<io::Result<Vec<usize>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.broken = self.strikes(Fault::ReadinessFails) || self.strikes(Fault::ReadinessPanics);
        match self.fault {
            Fault::ReadinessPanics if self.broken => quiet_panic("oh"),
            _ if self.broken => Poll::Ready(Err(io::Error::other("no"))),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn call(&mut self, inputs: Vec<Input>) -> Self::Future {
        if self.strikes(Fault::CallPanics) {
            quiet_panic("oh");
        }
        ready(Ok(ids(&inputs)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_before_the_call_fails_only_the_batch_that_was_next() {
    let panics = [Fault::ReadinessPanics, Fault::CallPanics, Fault::ClonePanics];
    let faults = panics.map(|fault| (fault, "Panicked(\"oh\")"));
    for (fault, error) in faults.into_iter().chain([(Fault::ReadinessFails, "Failed: no")]) {
        for setup in ALL {
            let inner = Flaky { fault, armed: Arc::new(true.into()), broken: false };
            let layer = Setup { batch: 1, ..setup }.try_wrap(inner).unwrap();
            let replies = layer.send([1, 2, 100]);
            layer.drain().await;
            assert_eq!(all_heard(replies), [error, "2", "100"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_key_weight_or_rank_closure_fails_that_call_unsent() {
    let unless = |bad: u8| move |input: &u8| if *input == bad { quiet_panic("oh") } else { 1 };
    let lanes = PerKeyLayer::builder(unless(1)).max_batch_weight(9, unless(2)).order_by(unless(3));
    let lanes = lanes
        .build()
        .unwrap()
        .layer(service_fn(|batch: Batch<usize, u8>| ready(Ok::<_, ()>(batch.inputs))));
    let plain = FerryLayer::builder().max_batch_weight(9, unless(1)).build().unwrap();
    let plain = plain.layer(service_fn(|inputs| ready(Ok::<_, ()>(inputs))));
    let good = [lanes.submit(0), plain.submit(0)];
    for bad in [lanes.submit(1), lanes.submit(2), lanes.submit(3), plain.submit(1)] {
        let error = bad.await.unwrap_err();
        assert_eq!(error, ferry::Error::InputPanicked("oh".into()));
        assert!(error.never_sent());
    }
    assert_eq!(futures::future::try_join_all(good).await, Ok(vec![0, 0]));
    assert_eq!((lanes.stats().inputs, plain.stats().inputs), (1, 1));
}

/// Runs a closure when dropped.
struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl OnDrop {
    fn new(action: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

#[tokio::test(start_paused = true)]
async fn inputs_and_outputs_may_panic_or_use_the_layer_as_they_drop() {
    let layer = FerryLayer::builder().max_queued(3).build().unwrap();
    let layer = layer.layer(service_fn(|inputs: Vec<OnDrop>| async {
        tokio::time::sleep(millis(1)).await;
        Ok::<_, ()>(inputs)
    }));
    let reentrant = || {
        let again = layer.clone();
        layer.submit(OnDrop::new(move || drop(again.submit(OnDrop(None)))))
    };
    let three = || {
        [layer.submit(OnDrop::new(|| quiet_panic("oh"))), reentrant(), layer.submit(OnDrop(None))]
    };

    drop(reentrant());
    let [panics, reenters, stays] = three();
    assert!(matches!(reentrant().await, Err(ferry::Error::Full)));
    settle().await;
    drop((panics, reenters));
    assert!(stays.await.is_ok());

    let evicted = three();
    layer.close();
    for reply in evicted {
        assert!(matches!(reply.await, Err(ferry::Error::Closed)));
    }
}
