//! Keys and ranks whose own code misbehaves.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::io;
use std::sync::{Arc, OnceLock};

use ferry_perkey::{Batch, PerKey, PerKeyLayer};
use tower::service_fn;

use crate::rig::*;

async fn echo<K>(batch: Batch<K, usize>) -> io::Result<Vec<usize>> {
    Ok(batch.inputs)
}

/// Equal to every other, and runs its hook when the last clone goes.
#[derive(Clone)]
struct Session {
    _hook: Arc<Hook>,
}

struct Hook(Box<dyn Fn() + Send + Sync>);

impl Drop for Hook {
    fn drop(&mut self) {
        self.0();
    }
}

impl PartialEq for Session {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Session {}

impl Hash for Session {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[tokio::test(start_paused = true)]
async fn a_key_may_call_the_layer_and_panic_when_it_is_dropped() {
    let own = Arc::new(OnceLock::<PerKey<Session, usize, usize, io::Error>>::new());
    let seen = Arc::downgrade(&own);
    let session = move |_: &usize| {
        let seen = seen.clone();
        let hook = move || {
            seen.upgrade().unwrap().get().unwrap().stats();
            quiet_panic("dropped");
        };
        Session { _hook: Arc::new(Hook(Box::new(hook))) }
    };
    let lanes = PerKeyLayer::builder(session).direct_calls(false).max_queued_per_key(2);
    let layer = own.get_or_init(|| lanes.build().unwrap().layer(service_fn(echo)));

    drop(layer.submit(0));
    let replies = [1, 2, 3].map(|id| layer.submit(id));
    settle().await;
    assert_eq!(all_heard(replies), ["1", "2", "Full"]);
    let evicted = layer.submit(4);
    layer.close();
    assert_eq!(all_heard([evicted, layer.submit(5)]), ["Closed", "Closed"]);
}

/// Zero cannot be compared at all, and nine only with itself.
#[derive(PartialEq, Eq)]
struct Touchy(usize);

impl Ord for Touchy {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.0, other.0) {
            (9, 9) => Ordering::Equal,
            (0 | 9, _) | (_, 0 | 9) => quiet_panic("no order"),
            (ours, theirs) => ours.cmp(&theirs),
        }
    }
}

impl PartialOrd for Touchy {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[tokio::test(start_paused = true)]
async fn a_rank_that_cannot_be_compared_fails_its_own_call() {
    let lanes = PerKeyLayer::builder(|_: &usize| ()).order_by(|id| Touchy(*id)).direct_calls(false);
    let layer = lanes.build().unwrap().layer(service_fn(echo));
    let replies = [0, 2, 9, 1].map(|id| layer.submit(id));
    layer.drain().await;
    let panicked = "InputPanicked(\"no order\")";
    assert_eq!(all_heard(replies), [panicked, "2", panicked, "1"]);
}
